"""Output layers with their losses, and a whole training step, beside the fastest peers."""

import logging
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import softmax_mlir.torch as ours
import torch
from jobs import Job, Jobs, attempt
from results import BEST, PEERS, Row, list_targets
from softmax_mlir.torch._backend import backend
from timing import gpu_alone, require_close, take_turns, time_turn
from torch import Tensor
from torch.nn import functional

# At the power limit the clock swings by 15% for several turns, and contenders differ by 1%.
TURNS = 21
# Tokens, depth and words.
HEADS = (8192, 4096, 128256), (16384, 896, 151936), (8192, 2304, 256000)
STUDENT, TEACHER_DEPTH = (8192, 2048, 151936), 4096
BATCHES = {"causal": (8192,), "packed": (700, 2400, 300, 3777, 915, 100)}
# By the start of a row's name: the least of each contender's time over ours, and our most MiB.
TARGETS: dict[str, tuple[dict[str, float], int]] = {
    "Forward": ({BEST: 1 / 1.03}, 128),
    "Step, policy": ({"compile": 1}, 1536),
    "Step, distillation": ({"compile": 1}, 3500),
    "Step": ({BEST: 1, "cublas": 1 / 1.15}, 0),
    "causal": ({"compile": 1.35, BEST: 1.1}, 6000),
    "packed": ({"compile": 1.5, BEST: 1.1}, 6000),
}
# A call gives something that all contenders must agree on, or None.
Calls = dict[str, Callable[[], Any]]
draw = partial(torch.randn, device="cuda", dtype=torch.bfloat16)
compile_plainly = partial(torch.compile, dynamic=False)
compile_with_ours = partial(compile_plainly, backend=backend)


def make_head(tokens: int, depth: int, words: int) -> tuple[Tensor, Tensor, Tensor]:
    x, w = draw(tokens, depth), draw(words, depth) * (2 / depth**0.5)
    return x.requires_grad_(), w.requires_grad_(), torch.randint(words, (tokens,), device="cuda")


def multiply(x: Tensor, w: Tensor, has_gradients: bool = True) -> None:
    with torch.no_grad():
        logits = x @ w.T
        if has_gradients:
            torch.mm(logits, w), torch.mm(logits.T, x)


def differentiate(loss: Callable[..., Tensor], x: Tensor, w: Tensor, *rest: Tensor) -> Tensor:
    return torch.autograd.grad(loss(x, w, *rest), (x, w))[0]


def run_quack(*head: Tensor) -> Tensor:
    # QuACK asks for this with CuTe DSL 4.7.
    logging.Logger.__quack_semantic_key__ = lambda self: self.name  # type: ignore[attr-defined]
    from quack.linear_cross_entropy import chunked_linear_cross_entropy

    return chunked_linear_cross_entropy(*head, tuned=False)


def run_liger(*head: Tensor) -> Tensor:
    from liger_kernel.ops.cutedsl.ops import fused_linear_cross_entropy_sm90 as module

    loss = module.LigerFusedLinearCrossEntropySM90Function.apply(*head)
    return loss[0] if isinstance(loss, tuple) else loss


def run_recomputing(*head: Tensor) -> Tensor:
    from liger_kernel.ops.cutedsl.ops import fused_scaled_cross_entropy_sm90 as module

    return module.LigerFusedScaledCrossEntropySM90Function.apply(*head).mean()


def cross_entropy(x: Tensor, w: Tensor, labels: Tensor) -> Tensor:
    return functional.cross_entropy((x @ w.T).float(), labels)


def policy(x: Tensor, w: Tensor, labels: Tensor, advantage: Tensor) -> Tensor:
    logs = ((x @ w.T).float() / 0.7).log_softmax(-1)
    entropy = -(logs.exp() * logs).sum(-1)
    return -(logs.gather(1, labels[:, None]) * advantage).mean() - 0.01 * entropy.mean()


def distillation(x: Tensor, w: Tensor, teacher_x: Tensor, teacher_w: Tensor) -> Tensor:
    student = (x @ w.T).float().log_softmax(-1)
    teacher = (teacher_x @ teacher_w.T).float().log_softmax(-1)
    return (teacher.exp() * (teacher - student)).sum(-1).mean()


def prepare_head(*shape: int) -> dict[str, Calls]:
    head, name = make_head(*shape), "x".join(map(str, shape))
    losses = {
        "ours": ours.linear_cross_entropy,
        "compile": compile_plainly(cross_entropy),
        "quack": run_quack,
        "liger": run_liger,
        "recomputing": run_recomputing,
    }
    forward: Calls = {key: partial(torch.no_grad()(loss), *head) for key, loss in losses.items()}
    step: Calls = {key: partial(differentiate, loss, *head) for key, loss in losses.items()}
    return {
        f"Forward, {name}": forward | {"cublas": partial(multiply, *head[:2], False)},
        f"Step, {name}": step | {"cublas": partial(multiply, *head[:2])},
    }


def prepare_formula(loss: Callable[..., Tensor]) -> dict[str, Calls]:
    x, w, labels = make_head(*STUDENT)
    rest = labels, draw(len(x), 1).float()
    if loss is distillation:
        rest = draw(len(x), TEACHER_DEPTH), draw(len(w), TEACHER_DEPTH) / 32

    def products() -> None:
        multiply(x, w)
        if loss is distillation:
            multiply(*rest, False)

    compiled = {"ours": compile_with_ours(loss), "compile": compile_plainly(loss)}
    calls = {key: partial(differentiate, each, x, w, *rest) for key, each in compiled.items()}
    return {f"Step, {loss.__name__}": {**calls, "cublas": products}}


def prepare_model(name: str) -> dict[str, Calls]:
    """Four layers and the head of Qwen2 0.5B."""
    from transformers import Qwen2Config, Qwen2ForCausalLM

    config = Qwen2Config(
        vocab_size=151936,
        hidden_size=896,
        intermediate_size=4864,
        num_hidden_layers=4,
        num_attention_heads=14,
        num_key_value_heads=2,
        use_cache=False,
    )
    with torch.device("cuda"):
        model, ids = Qwen2ForCausalLM(config).bfloat16(), torch.randint(151936, (2, 8192))
    if name == "flex":
        model.set_attn_implementation("flex_attention")
    loss = (compile_with_ours if name == "ours" else compile_plainly)(
        lambda positions: model(input_ids=ids, labels=ids, position_ids=positions).loss
    )

    def step(positions: Tensor) -> Tensor:
        (value := loss(positions)).backward()
        model.zero_grad()
        return value.detach()

    def count(lengths: Sequence[int]) -> Tensor:
        return torch.cat([torch.arange(n, device="cuda") for n in lengths]).repeat(2, 1)

    return {key: {name: partial(step, count(each))} for key, each in BATCHES.items()}


def prepare(section: str, case: str, contenders: Calls, held: int | None) -> tuple[Row, Calls]:
    """Memory is the peak beyond `held` bytes, or if that is None, beyond what precedes a call."""
    least, mebibytes = next(each for key, each in TARGETS.items() if case.startswith(key))
    row = Row(section, case, list_targets(least), most_mebibytes=mebibytes)
    calls: Calls = {}

    def add(name: str, call: Callable[[], Any]) -> None:
        if (found := call()) is not None and "ours" in calls:
            require_close(found, calls["ours"]())
        del found
        torch.cuda.reset_peak_memory_stats()
        before = torch.cuda.memory_allocated() if held is None else held
        call()
        row.mebibytes[name] = (torch.cuda.max_memory_allocated() - before) >> 20
        calls[name] = call

    for name, call in contenders.items():
        attempt(row, name, add, name, call)
        torch.cuda.empty_cache()
    return row, calls


def measure(section: str, make: Callable[[], dict[str, Calls]]) -> list[Row]:
    """A model's memory is its whole peak. That of a loss is what it adds to its operands."""
    torch.manual_seed(0)
    held = torch.cuda.memory_allocated() if section == "model" else None
    ready = [prepare(section, case, contenders, held) for case, contenders in make().items()]
    with gpu_alone():
        for row, calls in ready:
            take_turns(row, calls, TURNS, time_turn)
    for row, _ in ready:
        # A step may take the memory of the leanest peer that is within 1.2x of the bare products.
        near = [row.mebibytes[name] for name in PEERS if (row.ratio(name, "cublas") or 2) <= 1.2]
        row.most_mebibytes = row.most_mebibytes or min(near, default=0)
    return [row for row, _ in ready]


def list_losses() -> Jobs:
    for shape in HEADS:
        job = Job("x".join(map(str, shape)), 90, gibibytes=5)
        yield job, partial(measure, "output-layer", partial(prepare_head, *shape))
    for loss, gibibytes in ((policy, 13), (distillation, 8)):
        job = Job(loss.__name__, 30, gibibytes)
        yield job, partial(measure, "output-layer", partial(prepare_formula, loss))


def list_models() -> Jobs:
    """Each contender compiles for a minute or more, so each is a job."""
    for name, gibibytes in (("ours", 3), ("compile", 8), ("flex", 16)):
        job = Job(f"Qwen2, {name}", 90, gibibytes, peer=name if name in PEERS else "")
        yield job, partial(measure, "model", partial(prepare_model, name))
