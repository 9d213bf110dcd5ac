"""Softmax on a grid of shapes, beside a copy kernel and the peers."""

import functools
import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import peers
import torch
from cases import Case, get_grid, get_random_widths
from compiler import build, get_compile_flags, softmax_source
from jobs import Job, Jobs, attempt, record
from results import BEST, PEERS, Row, Target, list_targets
from timing import (
    DTYPES,
    carve,
    check_and_time,
    count_sets,
    gpu_alone,
    leave_default_stream,
    make_generator,
    peer_error,
    require_right,
    softmax_error,
)

TYPES = ("bf16", "f32")
OURS = ("ours", "dynamic")
DYNAMIC = Target("ours", 1 / 1.1, of="dynamic")
MEAN = Target(BEST, 1.25, is_mean=True)
# Tuning a shape takes long, so it is done only for those where the default is far from a copy.
AUTOTUNED = {(2670, 50257), (2048, 65536), (16, 21, 262144), (32, 150, 16384)}
MAKERS: dict[str, Callable[[torch.Tensor, int], peers.Runner | None]] = {
    "copy": lambda example, axis: peers.copy,
    "eager": peers.eager,
    "compile": peers.inductor,
    "autotuned": partial(peers.inductor, autotune=True),
    "triton": peers.triton_rows,
    "cudnn": peers.cudnn,
}


@functools.cache
def build_ours(shape: Sequence[int | str], dtype: str, axis: int) -> peers.Runner:
    function = build(softmax_source(shape, dtype, axis), get_compile_flags())

    def run(x: torch.Tensor, y: torch.Tensor) -> torch.Tensor:
        function([x], [y])
        return y

    return run


class Bench:
    """One shape in one type. It holds operands only while it compiles or times."""

    def __init__(self, row: Row, case: Case, dtype: str) -> None:
        leave_default_stream()
        self.row, self.case, self.dtype = row, case, dtype
        self.sets = count_sets(math.prod(case.shape) * DTYPES[dtype].itemsize)
        self.compiled: dict[str, Any] = {}

    def make_operands(self) -> list[list[torch.Tensor]]:
        size = (2, self.sets * math.ceil(math.prod(self.case.shape) / 2048) * 2048)
        pools = torch.randn(
            size, dtype=DTYPES[self.dtype], device="cuda", generator=make_generator()
        )
        return [carve(pool, self.case.shape, self.sets) for pool in pools]

    def prepare(self, names: Sequence[str]) -> None:
        case, (xs, ys) = self.case, self.make_operands()

        def compile_one(name: str) -> Any:
            if name == "jax":
                import xla

                return xla.compile_softmax(case.shape, DTYPES[self.dtype], case.axis, self.sets)
            if name in OURS:
                shape = case.shape if name == "ours" else "?" * len(case.shape)
                runner: peers.Runner | None = build_ours(shape, self.dtype, case.axis)
            else:
                runner = MAKERS[name](xs[0], case.axis)
            if runner:
                runner(xs[0], ys[0])
            return runner

        for name in names:
            if (compiled := attempt(self.row, name, compile_one, name)) is not None:
                self.compiled[name] = compiled

    def time(self) -> None:
        axis, (xs, ys) = self.case.axis, self.make_operands()

        def get_error(name: str, y: torch.Tensor) -> float:
            if name in PEERS:
                return peer_error(y, torch.softmax(xs[0].float(), axis))
            # In parts, since the exact result takes many times the memory.
            parts = zip(*(each.chunk(8, 0 if axis else 1) for each in (xs[0], y)), strict=True)
            return max(softmax_error(a, b, axis) for a, b in parts) if name in OURS else 0

        def time_one(name: str) -> float:
            runner = self.compiled[name]
            if name == "jax":
                import xla

                microseconds, y = xla.time_softmax(runner, xs)
                return require_right(get_error(name, y), microseconds)
            ys[0].fill_(math.nan)
            return check_and_time(
                lambda n: runner(xs[n], ys[n]), self.sets, partial(get_error, name)
            )

        for name in self.compiled:
            record(self.row, name, time_one, name)
        # A copy that was disturbed would flatter everything else, so it gets a second try.
        if first := self.row.times.get("copy"):
            self.row.times["copy"] = min(first, time_one("copy"))


def measure(case: Case, names: Sequence[str], make_row: Callable[[Case, str], Row]) -> list[Row]:
    benches = [Bench(make_row(case, dtype), case, dtype) for dtype in TYPES]
    for bench in benches:
        bench.prepare(names)
        torch.cuda.empty_cache()
    with gpu_alone():
        for bench in benches:
            bench.time()
    return [bench.row for bench in benches]


def list_grid() -> Jobs:
    """JAX keeps the memory that it has once used, so few workers of its own time it."""

    def make_row(case: Case, dtype: str) -> Row:
        targets = list_targets({"copy": case.of_copy, BEST: case.over_peers})
        return Row(f"softmax {dtype}", case.name, [*targets, DYNAMIC, MEAN])

    names = ["copy", *OURS, "eager", "compile", "triton", "cudnn"]
    for case in get_grid():
        yield Job(case.name, 8), partial(measure, case, names, make_row)
        yield Job(f"{case.name}, JAX", 2, peer="jax"), partial(measure, case, ["jax"], make_row)


def list_widths() -> Jobs:
    def make_row(case: Case, dtype: str) -> Row:
        return Row("widths", case.name, [Target("copy", case.of_copy), DYNAMIC], dtype)

    for case in get_random_widths(seed=0):
        yield Job(case.name, 2), partial(measure, case, ["copy", *OURS], make_row)


def list_autotuned() -> Jobs:
    def make_row(case: Case, dtype: str) -> Row:
        return Row("autotuned", case.name, [], dtype)

    for case in get_grid():
        if case.shape in AUTOTUNED or case.axis == 0:
            yield Job(case.name, 15), partial(measure, case, ["ours", "autotuned"], make_row)
