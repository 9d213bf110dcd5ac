#!/usr/bin/env python3
"""Times a training step of attention under torch.compile: taken by our backend, and by Inductor.

The backend's rule, in `_backend/rule.py`, must take no case in which we are slower.
"""

import argparse
import multiprocessing
import re
import statistics
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from functools import partial
from typing import Any

import stages
import torch
from report import Outcome, format_failures, format_rows, format_speedup
from softmax_mlir.torch._backend import rule, training
from torch import Tensor
from torch.nn import functional

TURNS, CALLS = 5, 3
# The tokens of a batch, and the heads times their size.
EXTENTS = {"cuda": (16384, 2048), "cpu": (2048, 256)}


@dataclass(frozen=True)
class Case:
    length: int
    size: int
    options: str
    dtype: str = "bfloat16"

    @property
    def name(self) -> str:
        return f"{self.length}, {self.size}, {self.dtype}, {self.options}"

    def attend(self, q: Tensor, k: Tensor, v: Tensor, mask: Tensor | None) -> Tensor:
        dropout, is_causal = 0.1 * ("dropout" in self.options), "causal" in self.options
        if "written" not in self.options:
            return functional.scaled_dot_product_attention(
                q, k, v, mask, dropout, is_causal, enable_gqa="grouped" in self.options
            )
        p = (q @ k.mT * self.size**-0.5).softmax(-1)
        return functional.dropout(p, dropout) @ v


CASES = {
    "cuda": [
        *(Case(n, d, kind) for n in (512, 4096) for d in (64, 128) for kind in ("full", "causal")),
        *(Case(16384, d, "causal") for d in (64, 128)),
        *(Case(4096, d, "causal") for d in (32, 96, 256)),
        Case(4096, 128, "causal", "float16"),
        Case(1024, 64, "causal", "float32"),
        *(Case(4096, d, "causal grouped") for d in (64, 128)),
        *(Case(2048, d, kind) for d in (64, 128) for kind in ("mask", "bias", "causal dropout")),
        *(Case(n, d, "triangle mask") for n in (1024, 4096) for d in (64, 128)),
        Case(512, 64, "dropout"),
        *(Case(n, 64, "written") for n in (128, 512, 2048)),
        Case(1024, 256, "written"),
        Case(1024, 64, "written dropout"),
        *(Case(1024, 64, "written", dtype) for dtype in ("float16", "float32")),
    ],
    "cpu": [
        *(Case(1024, 64, kind, "float32") for kind in ("full", "causal", "dropout", "written")),
        Case(128, 64, "written", "float32"),
        *(Case(1024, 64, kind) for kind in ("causal", "written")),
    ],
}


@dataclass
class Result(Outcome):
    case: Case
    is_taken: bool = False


def make_inputs(case: Case, device: str) -> list[Any]:
    tokens, width = EXTENTS[device]
    draw = partial(torch.randn, device=device, dtype=getattr(torch, case.dtype))
    batch, heads = tokens // case.length, width // case.size
    groups = heads // 4 if "grouped" in case.options else heads
    inputs = [
        draw(batch, case.length, n, case.size).transpose(1, 2).requires_grad_()
        for n in (heads, groups, groups)
    ]
    if "bias" in case.options:
        return [*inputs, draw(1, heads, case.length, case.length).requires_grad_()]
    if "mask" not in case.options:
        return [*inputs, None]
    noise = draw(batch, 1, case.length, case.length)
    return [*inputs, noise.isfinite().tril() if "triangle" in case.options else noise > -1]


def time_turn(step: Callable[[], Any], device: str) -> float:
    synchronize = getattr(torch, device).synchronize
    step()
    synchronize()
    start = time.perf_counter()
    for _ in range(CALLS):
        step()
    synchronize()
    return (time.perf_counter() - start) * 1e6 / CALLS


def measure(device: str, turn: Any, case: Case) -> Result:
    result, steps = Result(case), dict[str, Callable[[], Any]]()

    def take_all(described: rule.Case) -> bool:
        result.is_taken = rule.is_faster(described)
        return True

    def prepare(backend: str) -> None:
        attend = torch.compile(case.attend, backend=backend, dynamic=False)
        attend(*inputs)
        steps[backend] = lambda: torch.autograd.grad(attend(*inputs), leaves, grad)
        steps[backend]()

    vars(training)["is_faster"] = take_all
    torch.compiler.reset()
    inputs = make_inputs(case, device)
    leaves, grad = (
        [x for x in inputs if x is not None and x.requires_grad],
        torch.randn_like(inputs[0]),
    )
    for backend in ("softmax_mlir", "inductor"):
        result.attempt(backend, prepare, backend)
    torch.cuda.empty_cache()
    turn[0].wait()
    with turn[1]:
        turns = [[time_turn(step, device) for step in steps.values()] for _ in range(TURNS)]
        torch.cuda.empty_cache()
    turn[0].wait()
    result.times = dict(zip(steps, map(statistics.median, zip(*turns, strict=True)), strict=True))
    return result


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    stages.add_output(parser)
    parser.add_argument("--device", choices=list(CASES), default="cuda")
    parser.add_argument("--jobs", type=int, default=1, help="how many cases compile side by side")
    parser.add_argument("--match", default="", help="only cases whose name matches this pattern")
    arguments = parser.parse_args()
    cases, results, context = (
        [case for case in CASES[arguments.device] if re.search(arguments.match, case.name)],
        list[Result](),
        multiprocessing.get_context("spawn"),
    )
    with context.Manager() as manager, ProcessPoolExecutor(arguments.jobs, context) as pool:
        for first in range(0, len(cases), arguments.jobs):
            some = cases[first : first + arguments.jobs]
            turn = manager.Barrier(len(some)), manager.Lock()
            results += pool.map(partial(measure, arguments.device, turn), some)
    rows = [
        [
            r.case.name,
            *map(r.format_cell, ("softmax_mlir", "inductor")),
            format_speedup(r.ratio("inductor", "softmax_mlir")),
            "yes" if r.is_taken else "no",
        ]
        for r in results
    ]
    report = f"Microseconds for a step, on {stages.name_device(arguments.device)}.\n\n"
    report += format_rows(["Length, head size", "ours", "Inductor", "over Inductor", "taken"], rows)
    report += format_failures((r.case.name, r) for r in results)
    print(report)
    stages.save(arguments.output / "attention_rule.md", report, results)
    stages.exit_if_failed(results, ["softmax_mlir"])


if __name__ == "__main__":
    main()
