#!/usr/bin/env python3
"""Checks and then times softmax beside a copy kernel and the peers. Writes a table and a plot."""

import argparse
import contextlib
import importlib.util
import math
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from functools import partial
from typing import Any

import peers
import stages
import torch
from cases import get_grid, get_random_widths
from compiled import Function
from compiler import build, softmax_source
from report import PEERS, Result, format_report, plot
from timing import (
    DTYPES,
    carve,
    check_and_time,
    count_sets,
    leave_default_stream,
    make_generator,
    peer_error,
    release_memory,
    require_right,
    softmax_error,
)
from tqdm import tqdm

OURS = ("ours", "dynamic")
MAKERS: dict[str, Callable[[torch.Tensor, int], peers.Runner | None]] = {
    "copy": lambda example, axis: peers.copy,
    "eager": peers.eager,
    "compile": peers.inductor,
    "autotuned": partial(peers.inductor, autotune=True),
    "triton": peers.triton_rows,
    "cudnn": peers.cudnn,
}


def get_source(result: Result, name: str) -> str:
    shape: Sequence[int | str] = result.case.shape
    return softmax_source(
        shape if name == "ours" else "?" * len(shape), result.dtype, result.case.axis
    )


def get_sets(result: Result) -> int:
    return count_sets(math.prod(result.case.shape) * DTYPES[result.dtype].itemsize)


def make_example(result: Result) -> torch.Tensor:
    return torch.zeros(result.case.shape, dtype=DTYPES[result.dtype], device="cuda")


def as_runner(function: Function) -> peers.Runner:
    def run(x: torch.Tensor, y: torch.Tensor) -> torch.Tensor:
        function([x], [y])
        return y

    return run


def compile_peer(name: str, result: Result) -> None:
    x = make_example(result)
    if runner := MAKERS[name](x, result.case.axis):
        runner(x, torch.empty_like(x))
    del x
    torch.cuda.empty_cache()


def compile_ours(source: str, flags: list[str], users: list[Result]) -> Function:
    function = build(source, flags)
    # The driver compiles a kernel on its first launch, so let that overlap too. A call that
    # fails does so again when it is timed, and is then put down to its own case.
    for x in map(make_example, users):
        with contextlib.suppress(RuntimeError):
            function([x], [torch.empty_like(x)])
    return function


def compile_jax(result: Result) -> Any:
    import xla

    case = result.case
    return xla.compile_softmax(case.shape, DTYPES[result.dtype], case.axis, get_sets(result))


def compile_all(results: list[Result], flags: list[str], jax: bool) -> dict[Any, Future[Any]]:
    """Our functions by their source, and JAX's by their case and type."""
    users: dict[str, list[Result]] = {}
    # Those with dynamic shapes take longest, so they start first.
    for name in reversed(OURS):
        for result in results:
            users.setdefault(get_source(result, name), []).append(result)
    tasks: dict[Any, stages.Task] = {s: partial(compile_ours, s, flags, users[s]) for s in users}
    if jax:
        tasks |= {(r.case, r.dtype): partial(compile_jax, r) for r in results if r.case.in_grid}
    return stages.compile_in_threads(tasks)


def measure(result: Result, compiled: dict[Any, Future[Any]], names: list[str]) -> None:
    case, sets = result.case, get_sets(result)
    size = (2, sets * math.ceil(math.prod(case.shape) / 2048) * 2048)
    pools = torch.randn(size, dtype=DTYPES[result.dtype], device="cuda", generator=make_generator())
    xs, ys = (carve(pool, case.shape, sets) for pool in pools)

    def get_error(name: str, y: torch.Tensor) -> float:
        if name in PEERS:
            return peer_error(y, torch.softmax(xs[0].float(), case.axis))
        return softmax_error(xs[0], y, case.axis) if name in OURS else 0

    def time_one(name: str) -> float | None:
        if name == "jax":
            import xla

            microseconds, y = xla.time_softmax(compiled[case, result.dtype].result(), xs)
            return require_right(get_error(name, y), microseconds)
        if name in OURS:
            runner: peers.Runner | None = as_runner(compiled[get_source(result, name)].result())
        else:
            runner = MAKERS[name](xs[0], case.axis)
        if runner is None:
            return None
        ys[0].fill_(math.nan)
        return check_and_time(lambda n: runner(xs[n], ys[n]), sets, partial(get_error, name))

    for name in ["copy", *OURS, *(names if case.in_grid else [])]:
        result.attempt(name, time_one, name)
    # A copy that was disturbed would flatter everything else, so it gets a second try.
    if first := result.times.get("copy"):
        result.times["copy"] = min(first, time_one("copy") or first)


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--dtypes", nargs="+", choices=DTYPES, default=["bf16", "f32"])
    usual = [peer for peer in PEERS if peer != "autotuned"]
    parser.add_argument("--peers", nargs="*", choices=usual, default=usual)
    parser.add_argument("--autotune", action="store_true", help="add torch.compile, autotuned")
    parser.add_argument("--seed", type=int, default=0, help="for the random widths")
    arguments = stages.parse_arguments(parser)
    if "jax" in arguments.peers and importlib.util.find_spec("jax") is None:
        parser.error("JAX is not installed; leave it out with --peers")
    return arguments


def main() -> None:
    args = parse_arguments()
    names = args.peers + ["autotuned"] * args.autotune
    results = [
        Result(case, dtype)
        for cases in (get_grid(), get_random_widths(args.seed))
        for dtype in args.dtypes
        for case in cases
        if args.match in case.name
    ]
    grid = [r for r in results if r.case.in_grid]

    # Compiling comes first, so that nothing else runs while the GPU is timed. Autotuning is
    # timing too, so it is left for later.
    ahead = [name for name in ("triton", "compile") if name in names]
    stages.prepare(args, [partial(compile_peer, name, r) for name in ahead for r in grid])
    compiled = compile_all(results, stages.get_compile_flags(args.tuning), "jax" in names)

    gpu = torch.cuda.get_device_name()
    leave_default_stream()
    for count, result in enumerate(tqdm(results, "timing", mininterval=1), 1):
        release_memory()
        measure(result, compiled, names)
        done = results[:count]
        stages.save(args.output / "softmax.md", format_report(gpu, done), done)

    print(format_report(gpu, results))
    if grid:
        plot(gpu, results, args.output / "softmax.png")
    stages.exit_if_failed(results, ["copy", *OURS])


if __name__ == "__main__":
    main()
