#!/usr/bin/env python3
"""Times the cpu device beside PyTorch on the same cores, and prints a table.

    benchmarks/cpu.py [--threads 1 8] [--seconds 0.5] [--all]

Needs the package softmax_mlir. Exits with 1 if a result is wrong.
"""

import argparse
import os
import sys
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TypeVar

import softmax_mlir
import torch

Call = Callable[[], object]
AnyCase = TypeVar("AnyCase")

WIDTHS = (16, 1024, 50257)
# In the second-level cache, in the third, and in memory.
ELEMENTS = (1 << 17, 1 << 21, 1 << 25)
RELATIVE = {torch.float64: 1e-12, torch.float32: 2e-5, torch.bfloat16: 1e-2, torch.float16: 2e-3}


@dataclass
class Case:
    op: str
    shape: tuple[int, ...]
    dtype: torch.dtype = torch.float32
    axis: int = -1
    note: str = ""

    def __str__(self) -> str:
        words = [self.op, " x ".join(map(str, self.shape)), str(self.dtype).removeprefix("torch.")]
        words += [f"axis {self.axis}"] * (self.axis != -1) + [self.note] * bool(self.note)
        return ", ".join(words)


def list_cases(everything: bool) -> Iterator[Case]:
    for op in ("softmax", "log_softmax"):
        for width in WIDTHS:
            yield from (Case(op, (elements // width, width)) for elements in ELEMENTS)
    if not everything:
        return
    yield from (Case("softmax", ((1 << 20) // width, width)) for width in (4, 64, 80, 256, 4096))
    yield from (Case("softmax", (1, width)) for width in (*WIDTHS, 1 << 22))
    for dtype in (torch.bfloat16, torch.float16, torch.float64):
        yield from (Case("softmax", ((1 << 20) // width, width), dtype) for width in (16, 1024))
    yield Case("logsumexp", (1024, 1024))
    yield Case("softmax", (8, 21, 8192), axis=1)
    yield Case("softmax", (1024, 1024), axis=0)
    yield Case("softmax", (1024, 1024), note="transposed")
    yield Case("softmax", (1024, 1024), note="then PyTorch's add_")


def race(calls: Sequence[Call], seconds: float) -> list[float]:
    """The least time of each call. They take turns, so that a disturbance hits all alike."""
    best = [float("inf")] * len(calls)
    end, rounds = time.perf_counter() + seconds, 0
    while rounds < 3 or time.perf_counter() < end:
        rounds += 1
        for number, call in enumerate(calls):
            for _ in range(3):
                start = time.perf_counter()
                call()
                best[number] = min(best[number], time.perf_counter() - start)
    return best


def prepare(case: Case) -> Sequence[Call]:
    """Ours, then PyTorch's. Each call allocates its result."""
    x = (torch.randn(case.shape, generator=torch.Generator().manual_seed(0)) * 3).to(case.dtype)
    x = x.T if case.note == "transposed" else x
    calls = [partial(getattr(each, case.op), x, case.axis) for each in (softmax_mlir, torch)]
    exact = getattr(torch, case.op)(x.double(), case.axis)
    relative = RELATIVE[case.dtype]
    absolute = torch.finfo(case.dtype).tiny if case.op == "softmax" else relative
    if not torch.allclose(calls[0]().double(), exact, relative, absolute):
        sys.exit(f"{case}: the result is wrong")
    del exact
    if case.note.endswith("add_"):
        calls = [partial(lambda first: first().add_(1), call) for call in calls]
    return calls


def get_cpu_name() -> str:
    lines = Path("/proc/cpuinfo").read_text().splitlines()
    return next((line.split(": ")[1] for line in lines if line.startswith("model name")), "CPU")


def compare(
    parser: argparse.ArgumentParser,
    get_cases: Callable[[argparse.Namespace], Iterable[AnyCase]],
    get_calls: Callable[[AnyCase], Sequence[Call]],
) -> None:
    """Prints the table. `get_cases` takes the flags, and `get_calls` a case."""
    cores = len(os.sched_getaffinity(0))
    parser.add_argument("--threads", type=int, nargs="+", default=sorted({1, cores}))
    parser.add_argument("--seconds", type=float, default=0.3, help="for each figure")
    flags = parser.parse_args()
    if "SOFTMAX_NUM_THREADS" in os.environ:
        parser.error("unset SOFTMAX_NUM_THREADS, so that both sides follow --threads")

    capability = torch.backends.cpu.get_cpu_capability()
    print(f"{get_cpu_name()}, {cores} cores, PyTorch {torch.__version__} with {capability}\n")
    columns = "".join(f" {n} thr: ours, us | PyTorch | Speed-up |" for n in flags.threads)
    print(f"| Case |{columns}\n|---|{'--:|' * 3 * len(flags.threads)}")
    for case in get_cases(flags):
        line = f"| {case} |"
        for threads in flags.threads:
            torch.set_num_threads(threads)
            ours, theirs = race(get_calls(case), flags.seconds)
            line += f" {ours * 1e6:.1f} | {theirs * 1e6:.1f} | {theirs / ours:.2f} |"
        print(line, flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--all", action="store_true", help="add other shapes, types and layouts")
    compare(parser, lambda flags: list_cases(flags.all), prepare)


if __name__ == "__main__":
    main()
