"""A training step of GPT-2 with our loss, PyTorch's and torch.compile's."""

import time
from collections.abc import Callable

import softmax_mlir.torch
import torch
from jobs import Job, Jobs, attempt
from results import Row, WrongResultError, list_targets
from timing import gpu_alone, require_close, take_turns
from torch import Tensor, nn
from torch.nn import functional

WORDS, CONTEXT, WIDTH, LAYERS, HEAD_SIZE, BATCH = 50257, 1024, 768, 12, 64, 8
WARM_STEPS, STEPS = 3, 15
# A function of the logits and the labels.
Loss = Callable[[Tensor, Tensor], Tensor]


class Block(nn.Module):  # type: ignore[misc]
    def __init__(self, width: int) -> None:
        super().__init__()
        self.project = nn.Sequential(nn.LayerNorm(width), nn.Linear(width, 3 * width))
        self.mix = nn.Linear(width, width)
        self.feed = nn.Sequential(
            nn.LayerNorm(width),
            nn.Linear(width, 4 * width),
            nn.GELU("tanh"),
            nn.Linear(4 * width, width),
        )

    def forward(self, x: Tensor) -> Tensor:
        q, k, v = self.project(x).unflatten(-1, (3, -1, HEAD_SIZE)).permute(2, 0, 3, 1, 4).unbind()
        attended = functional.scaled_dot_product_attention(q, k, v, is_causal=True)
        x = x + self.mix(attended.transpose(1, 2).flatten(2))
        return x + self.feed(x)


class Model(nn.Module):  # type: ignore[misc]
    """GPT-2 with random weights and no dropout. It gives a row of logits for each token."""

    def __init__(self, vocabulary: int, context: int, width: int, layers: int) -> None:
        super().__init__()
        self.words = nn.Parameter(0.02 * torch.randn(vocabulary, width))
        self.positions = nn.Parameter(0.01 * torch.randn(context, width))
        self.blocks = nn.Sequential(*[Block(width) for _ in range(layers)], nn.LayerNorm(width))

    def forward(self, tokens: Tensor) -> Tensor:
        x = self.blocks(functional.embedding(tokens, self.words) + self.positions)
        return functional.linear(x.flatten(0, 1), self.words)


class Trainer:
    """All contenders train one model, so only their own memory tells them apart."""

    def __init__(self) -> None:
        torch.manual_seed(0)
        with torch.device("cuda"):
            self.model = Model(WORDS, CONTEXT, WIDTH, LAYERS)
            self.tokens = torch.randint(WORDS, (BATCH, CONTEXT))
        self.labels = self.tokens.roll(-1, 1).flatten()
        self.labels[CONTEXT - 1 :: CONTEXT] = -100
        self.optimizer = torch.optim.AdamW(self.model.parameters(), 1e-4, fused=True)

    def differentiate(self, loss: Loss) -> Tensor:
        self.optimizer.zero_grad()
        with torch.autocast("cuda", torch.bfloat16):
            value = loss(self.model(self.tokens), self.labels)
        value.backward()
        return value.detach()

    def check(self, loss: Loss, bound: float) -> None:
        """Holds a loss and its gradients to those of cross-entropy in f32."""

        def run(each: Loss) -> tuple[float, Tensor]:
            value = float(self.differentiate(each))
            return value, torch.cat([x.grad.flatten() for x in self.model.parameters()])

        exact, gradients = run(lambda x, y: functional.cross_entropy(x.float(), y))
        value, found = run(loss)
        if not abs(value / exact - 1) <= bound:
            raise WrongResultError(f"the loss is {value}, not {exact}")
        require_close(found, gradients)

    def time_step(self, loss: Loss) -> float:
        self.optimizer.zero_grad()
        torch.cuda.synchronize()
        start = time.perf_counter()
        self.differentiate(loss)
        self.optimizer.step()
        torch.cuda.synchronize()
        return (time.perf_counter() - start) * 1e6

    def measure_peak(self, loss: Loss) -> int:
        """In MiB, after some steps."""
        for _ in range(WARM_STEPS):
            self.optimizer.zero_grad()
            torch.cuda.reset_peak_memory_stats()
            self.time_step(loss)
        return int(torch.cuda.max_memory_allocated() >> 20)


def measure() -> list[Row]:
    case = f"{LAYERS} layers of width {WIDTH}, {WORDS} words, {BATCH} x {CONTEXT} tokens"
    row, trainer = Row("gpt2", case, list_targets({"eager": 1, "compile": 1})), Trainer()
    losses: dict[str, Loss] = {
        "eager": functional.cross_entropy,
        "compile": torch.compile(lambda x, y: functional.cross_entropy(x, y), fullgraph=True),
        "ours": softmax_mlir.torch.cross_entropy,
    }
    for name, loss in losses.items():
        # PyTorch may round the log-probabilities to bf16.
        attempt(row, name, trainer.check, loss, 1e-5 if name == "ours" else 1e-2)
    for name, loss in losses.items():
        if peak := attempt(row, name, trainer.measure_peak, loss):
            row.mebibytes[name] = peak
    row.most_mebibytes = row.mebibytes.get("eager", 0)
    with gpu_alone():
        take_turns(row, losses, STEPS, trainer.time_step)
    return [row]


def list_jobs() -> Jobs:
    yield Job("GPT-2", 20, gibibytes=11), measure
