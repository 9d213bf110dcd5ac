#!/usr/bin/env python3
"""Times output layers with their losses, and a whole training step, beside the fastest peers.

Each job has a process, so that all compile side by side. Then they take turns on the GPU.
"""

import argparse
import logging
import random
import statistics
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import softmax_mlir.torch as ours
import stages
import torch
from attention_step import time_turn
from report import Outcome, format_failures, format_rows
from softmax_mlir.torch._backend import backend
from timing import peer_error, release_memory, require_right
from torch import Tensor
from torch.nn import functional

TURNS = 5
# Tokens, depth and words.
HEADS = (8192, 4096, 128256), (16384, 896, 151936), (8192, 2304, 256000)
STUDENT, TEACHER_DEPTH = (8192, 2048, 151936), 4096
BATCHES = {"causal": (8192,), "packed": (700, 2400, 300, 3777, 915, 100)}
# "cublas" is the bare products. "liger" is its kernel for sm_90, and "recomputing" its other one.
PEERS = "cublas", "compile", "flex", "quack", "liger", "recomputing"
# A call gives something that all contenders must agree on, or None.
Calls = dict[str, Callable[[], Any]]
draw = partial(torch.randn, device="cuda", dtype=torch.bfloat16)
compile_plainly = partial(torch.compile, dynamic=False)
compile_with_ours = partial(compile_plainly, backend=backend)


@dataclass
class Result(Outcome):
    case: str
    mebibytes: dict[str, int] = field(default_factory=dict)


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
    """Four layers and the head of Qwen2 0.5B. Its process has only this contender."""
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

    return {f"Model, {key}": {name: partial(step, count(each))} for key, each in BATCHES.items()}


JOBS = {
    **{f"head {n}": partial(prepare_head, *shape) for n, shape in enumerate(HEADS)},
    **{loss.__name__: partial(prepare_formula, loss) for loss in (policy, distillation)},
    **{f"model {name}": partial(prepare_model, name) for name in ("ours", "compile", "flex")},
}
# Each limit on our time is a peer, or the best, with the least of its time over ours.
TARGETS = {
    "Forward": {"best": 1 / 1.03},
    "Step, policy": {"compile": 1},
    "Step, distillation": {"compile": 1},
    "Step": {"best": 1, "cublas": 1 / 1.15},
    "Model, causal": {"compile": 1.35, "best": 1.1},
    "Model, packed": {"compile": 1.5, "best": 1.1},
}
MEBIBYTES = {"Forward": 128, "Step, policy": 1536, "Step, distillation": 3500, "Model": 6000}


def time_all(result: Result, calls: Calls) -> None:
    """A model's memory is its whole peak. That of a loss is what it adds to its operands."""
    for name, call in calls.items():
        torch.cuda.reset_peak_memory_stats()
        before = 0 if result.case.startswith("Model") else torch.cuda.memory_allocated()
        call()
        result.mebibytes[name] = (torch.cuda.max_memory_allocated() - before) >> 20
    # At the power limit, a contender gains from a lighter one before it. So the order changes.
    order, times = random.Random(0), {name: list[float]() for name in calls}
    for _ in range(TURNS):
        for name in order.sample(list(calls), len(calls)):
            times[name].append(time_turn(calls[name]))
    result.times = {name: statistics.median(each) for name, each in times.items()}


def measure(job: str, without: Sequence[str], everyone: Any, gpu: Any) -> list[Result]:
    ready: list[tuple[Result, Calls]] = []

    def prepare(name: str, call: Callable[[], Any], calls: Calls) -> None:
        if (found := call()) is not None and "ours" in calls:
            require_right(peer_error(found, calls["ours"]()), 0)
        calls[name] = call
        torch.cuda.empty_cache()

    try:
        torch.manual_seed(0)
        for case, contenders in JOBS[job]().items():
            ready.append((Result(case), {}))
            for name in (name for name in contenders if name not in without):
                ready[-1][0].attempt(name, prepare, name, contenders[name], ready[-1][1])
        release_memory()
    finally:
        everyone.wait()
    with gpu:
        for result, calls in ready:
            time_all(result, calls)
        release_memory()
    return [result for result, _ in ready]


def list_misses(r: Result) -> list[str]:
    def look_up(table: dict[str, Any]) -> Any:
        return next((each for key, each in table.items() if r.case.startswith(key)), None)

    peers = [name for name in r.times if name not in ("ours", "cublas")]
    best = min(peers, key=r.times.__getitem__, default=None)
    misses = [
        name
        for name, least in look_up(TARGETS).items()
        if (r.ratio(best if name == "best" else name, "ours") or 0) < least
    ]
    # A step may take the memory of the leanest peer that is within 1.2x of the bare products.
    near = [r.mebibytes[name] for name in peers if (r.ratio(name, "cublas") or 2) <= 1.2]
    most = look_up(MEBIBYTES) or min(near, default=r.mebibytes.get("ours", 0))
    return misses + ["memory"] * (r.mebibytes.get("ours", 0) > most)


def format_report(results: Sequence[Result]) -> str:
    def format_cell(r: Result, name: str) -> str:
        if name not in r.times:
            return r.format_cell(name)
        return f"{r.times[name] / 1000:.2f} ({r.mebibytes[name]})"

    names = "ours", *PEERS
    rows = [
        [r.case, *(format_cell(r, n) for n in names), ", ".join(list_misses(r))] for r in results
    ]
    return (
        f"Milliseconds (MiB), on {stages.name_device('cuda')}.\n\n"
        + format_rows(["Tokens, depth, words", *names, "target missed"], rows)
        + format_failures((r.case, r) for r in results)
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    stages.add_output(parser)
    parser.add_argument("--match", default="", help="only jobs whose name holds this")
    parser.add_argument(
        "--without", nargs="*", default=[], choices=PEERS, help="peers to leave out"
    )
    arguments = parser.parse_args()
    jobs = [
        job for job in JOBS if arguments.match in job and job.split()[-1] not in arguments.without
    ]
    if not jobs or not torch.cuda.is_available():
        parser.error("the benchmark needs a CUDA GPU" if jobs else "no job matches")
    results: dict[str, Result] = {}
    for r in stages.take_turns(measure, jobs, arguments.without):
        joint = results.setdefault(r.case, r)
        joint.times |= r.times
        joint.mebibytes |= r.mebibytes
        joint.failures |= r.failures
    report = format_report(list(results.values()))
    print(report)
    stages.save(arguments.output / "output_layer.md", report, list(results.values()))
    stages.exit_if_failed(list(results.values()), ["ours"])


if __name__ == "__main__":
    main()
