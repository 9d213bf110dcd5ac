#!/usr/bin/env python3
"""Times a training step of GPT-2 with our loss, PyTorch's and torch.compile's. Writes a table."""

import argparse
import statistics
import time
from collections.abc import Callable
from dataclasses import dataclass

import softmax_mlir.torch
import stages
import torch
from report import Outcome, format_rows
from timing import WrongResultError, peer_error
from torch import Tensor, nn
from torch.nn import functional

HEAD_SIZE = 64
WARM_STEPS = 3
# A loss for the tokens and their labels.
Forward = Callable[[Tensor, Tensor], Tensor]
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


@dataclass
class Result(Outcome):
    """Microseconds of a step, and its peak bytes, by contender."""

    peaks: dict[str, int]


class Trainer:
    """All contenders train one model, so only their own memory tells them apart."""

    def __init__(self, args: argparse.Namespace) -> None:
        torch.manual_seed(0)
        with torch.device(args.device):
            self.model = Model(args.vocabulary, args.context, args.width, args.layers)
            self.tokens = torch.randint(args.vocabulary, (args.batch, args.context))
        self.labels = self.tokens.roll(-1, 1).flatten()
        self.labels[args.context - 1 :: args.context] = -100
        self.optimizer = torch.optim.AdamW(self.model.parameters(), 1e-4, fused=True)
        self.on_gpu = args.device == "cuda"

    def with_loss(self, loss: Loss) -> Forward:
        return lambda tokens, labels: loss(self.model(tokens), labels)

    def differentiate(self, forward: Forward) -> Tensor:
        self.optimizer.zero_grad()
        with torch.autocast(self.tokens.device.type, torch.bfloat16):
            loss = forward(self.tokens, self.labels)
        loss.backward()
        return loss.detach()

    def check(self, contenders: dict[str, Forward]) -> None:
        """Holds each loss and its gradients to those of cross-entropy in f32."""

        def run(forward: Forward) -> tuple[float, Tensor]:
            loss = float(self.differentiate(forward))
            return loss, torch.cat([each.grad.flatten() for each in self.model.parameters()])

        exact, gradients = run(self.with_loss(lambda x, y: functional.cross_entropy(x.float(), y)))
        for name, forward in contenders.items():
            loss, found = run(forward)
            # PyTorch may round the log-probabilities to bf16, and a compiled model rounds less.
            bound = 1e-5 if name == "ours" else 1e-2
            if not (abs(loss / exact - 1) <= bound and peer_error(found, gradients) <= 1):
                raise WrongResultError(f"{name}: loss {loss}, not {exact}, or other gradients")

    def step(self, forward: Forward) -> tuple[float, int]:
        """Microseconds, and on a GPU the peak of allocated bytes."""
        self.optimizer.zero_grad()
        if self.on_gpu:
            torch.cuda.synchronize()
            torch.cuda.reset_peak_memory_stats()
        start = time.perf_counter()
        self.differentiate(forward)
        self.optimizer.step()
        if self.on_gpu:
            torch.cuda.synchronize()
        elapsed = (time.perf_counter() - start) * 1e6
        return elapsed, torch.cuda.max_memory_allocated() if self.on_gpu else 0


def format_report(args: argparse.Namespace, result: Result) -> str:
    times, peaks = result.times, result.peaks
    rows = [
        [name, f"{times[name] / 1000:.2f}", f"{peaks[name] / 2**20:.0f}" if peaks[name] else ""]
        for name in times
    ]
    targets = {
        "faster than eager": times["ours"] < times["eager"],
        "less memory than eager": peaks["ours"] < peaks["eager"] or not peaks["eager"],
        "no slower than torch.compile": times["ours"] <= times["compile"],
    }
    missed = ", ".join(text for text, is_met in targets.items() if not is_met)
    return f"""\
A training step with AdamW under bf16 autocast on {stages.name_device(args.device)}: {args.layers} \
layers of width {args.width}, {args.vocabulary} words, {args.batch} x {args.context} tokens. \
The median of {args.steps} steps.

{format_rows(["Loss", "Milliseconds", "Peak MiB"], rows)}
Targets missed: {missed or "none"}.
"""


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    stages.add_output(parser)
    parser.add_argument("--device", choices=["cuda", "cpu"], default="cuda")
    sizes = {"layers": 12, "width": 768, "vocabulary": 50257, "context": 1024, "batch": 8}
    for name, default in (sizes | {"steps": 30}).items():
        parser.add_argument(f"--{name}", type=int, default=default)
    parser.add_argument(
        "--whole-model", action="store_true", help="also compile the model, which takes minutes"
    )
    args = parser.parse_args()

    trainer = Trainer(args)
    contenders = {
        "eager": trainer.with_loss(functional.cross_entropy),
        "compile": trainer.with_loss(
            torch.compile(lambda x, y: functional.cross_entropy(x, y), fullgraph=True)
        ),
        "ours": trainer.with_loss(softmax_mlir.torch.cross_entropy),
    }
    if args.whole_model:
        for name in ("eager", "ours"):
            whole = torch.compile(contenders[name], fullgraph=True)
            contenders[f"{name}, in a compiled model"] = whole
    trainer.check(contenders)

    # Contenders take turns, so that a drift of the clocks meets all alike.
    rounds = [
        {name: trainer.step(forward) for name, forward in contenders.items()}
        for _ in range(WARM_STEPS + args.steps)
    ][WARM_STEPS:]
    result = Result(
        {name: max(each[name][1] for each in rounds) for name in contenders},
        times={name: statistics.median(each[name][0] for each in rounds) for name in contenders},
    )
    report = format_report(args, result)
    stages.save(args.output / "training.md", report, [result])
    print(report)


if __name__ == "__main__":
    main()
