"""Rows on the cpu device, beside PyTorch on the same cores."""

import os
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial

import softmax_mlir
import torch
from jobs import Job, Jobs, alone, attempt
from results import Row, WrongResultError

Call = Callable[[], object]

# The time for each figure.
SECONDS = 0.3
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


def list_cases() -> Iterator[Case]:
    for op in ("softmax", "log_softmax"):
        for width in WIDTHS:
            yield from (Case(op, (elements // width, width)) for elements in ELEMENTS)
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
        raise WrongResultError("it differs from PyTorch's in f64")
    del exact
    if case.note.endswith("add_"):
        calls = [partial(lambda first: first().add_(1), call) for call in calls]
    return calls


def compare(section: str, case: str, get_calls: Callable[[], Sequence[Call]]) -> list[Row]:
    """On one thread, and on one for each core. `get_calls` gives ours and PyTorch's."""
    rows = []
    for threads in sorted({1, len(os.sched_getaffinity(0))}):
        torch.set_num_threads(threads)
        rows.append(row := Row(section, case, variant=f"{threads} thread{'s' * (threads > 1)}"))
        if calls := attempt(row, "ours", get_calls):
            with alone():
                ours, theirs = race(calls, SECONDS)
            row.times = {"ours": ours * 1e6, "eager": theirs * 1e6}
    return rows


def list_jobs() -> Jobs:
    for case in list_cases():
        yield Job(str(case)), partial(compare, "cpu-rows", str(case), partial(prepare, case))
