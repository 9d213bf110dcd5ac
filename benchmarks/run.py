#!/usr/bin/env python3
"""Checks and then times softmax beside a copy kernel and the peers. Writes a table and a plot."""

import argparse
import functools
import importlib.util
import math
import multiprocessing
import os
from collections.abc import Callable, Sequence
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from pathlib import Path

import peers
import torch
from cases import get_grid, get_random_widths
from compiled import Function
from compiler import build, softmax_source
from report import PEERS, Result, format_report, plot
from timing import DTYPES, carve, count_sets, softmax_error, time_calls
from tqdm import tqdm

MAKERS: dict[str, Callable[[torch.Tensor, int], peers.Runner | None]] = {
    "eager": peers.eager,
    "compile": peers.inductor,
    "autotuned": functools.partial(peers.inductor, autotune=True),
    "triton": peers.triton_rows,
    "cudnn": peers.cudnn,
}


def as_runner(function: Function) -> peers.Runner:
    def run(x: torch.Tensor, y: torch.Tensor) -> torch.Tensor:
        function([x], [y])
        return y

    return run


def check(name: str, result: Result, x: torch.Tensor, y: torch.Tensor) -> None:
    """We must keep our contract. A peer need only compute softmax."""
    if name in PEERS:
        exact = torch.softmax(x.float(), result.case.axis)
        right = bool((y - exact).abs().sum() < 0.05 * exact.sum())
    else:
        right = name == "copy" or softmax_error(x, y, result.case.axis) <= 1
    if not right:
        raise SystemExit(f"error: {name} is wrong on {result.case.name} in {result.dtype}")


def measure(result: Result, ours: dict[str, Function], names: list[str]) -> None:
    case, dtype = result.case, DTYPES[result.dtype]
    count = math.prod(case.shape)
    sets = count_sets(count * dtype.itemsize)
    pools = torch.randn((2, sets * math.ceil(count / 2048) * 2048), dtype=dtype, device="cuda")
    xs, ys = (carve(pool, case.shape, sets) for pool in pools)

    def time_runner(name: str, runner: peers.Runner | None) -> None:
        if runner is None:
            return
        check(name, result, xs[0], runner(xs[0], ys[0].fill_(math.nan)))
        # Results stay alive, so that a peer that allocates rotates its outputs too.
        kept = []
        result.times[name] = time_calls(
            lambda n: kept.append(runner(xs[n % sets], ys[n % sets])), max(sets, 4)
        )

    time_runner("copy", peers.copy)
    for name, function in ours.items():
        time_runner(name, as_runner(function))
    for name in names if case.in_grid else []:
        if name == "jax":
            import xla

            result.times[name], y = xla.time_softmax(xs, case.axis)
            check(name, result, xs[0], y)
        else:
            time_runner(name, MAKERS[name](xs[0], case.axis))
    torch.cuda.empty_cache()


def fill_inductor_cache(result: Result) -> None:
    example = torch.zeros(result.case.shape, dtype=DTYPES[result.dtype], device="cuda")
    peers.inductor(example, result.case.axis)(example, example)


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("-o", "--output", type=Path, default=Path("build/benchmark"))
    parser.add_argument("--dtypes", nargs="+", choices=DTYPES, default=["bf16", "f32"])
    usual = [peer for peer in PEERS if peer != "autotuned"]
    parser.add_argument("--peers", nargs="*", choices=usual, default=usual)
    parser.add_argument("--autotune", action="store_true", help="add torch.compile, autotuned")
    parser.add_argument("--match", default="", help="only shapes whose name holds this")
    parser.add_argument("--seed", type=int, default=0, help="for the random widths")
    parser.add_argument("--tuning", help="a tuning file to use in place of the built-in table")
    arguments = parser.parse_args()
    if not torch.cuda.is_available():
        parser.error("the benchmark needs a CUDA GPU, and PyTorch finds none")
    if "jax" in arguments.peers and importlib.util.find_spec("jax") is None:
        parser.error("JAX is not installed; leave it out with --peers")
    return arguments


def main() -> None:
    args = parse_arguments()
    args.output.mkdir(parents=True, exist_ok=True)
    names = args.peers + ["autotuned"] * args.autotune
    cases = [c for c in get_grid() + get_random_widths(args.seed) if args.match in c.name]
    results = [Result(case, dtype) for dtype in args.dtypes for case in cases]
    flags = ["--arch=sm_90" if torch.cuda.get_device_capability()[0] >= 9 else "--arch=sm_80"]
    flags += [f"--tuning={args.tuning}"] if args.tuning else []

    def get_sources(r: Result) -> dict[str, str]:
        shapes: dict[str, Sequence[int | str]] = {
            "ours": r.case.shape,
            "dynamic": "?" * len(r.case.shape),
        }
        return {name: softmax_source(s, r.dtype, r.case.axis) for name, s in shapes.items()}

    # All compiling comes first, so that nothing else runs while the GPU is timed.
    sources = list({source for r in results for source in get_sources(r).values()})
    with ThreadPoolExecutor(os.cpu_count()) as threads:
        built = threads.map(lambda source: build(source, flags), sources)
        functions = dict(zip(sources, tqdm(built, "compiling", len(sources)), strict=True))
    if "compile" in names:
        grid = [r for r in results if r.case.in_grid]
        with ProcessPoolExecutor(8, multiprocessing.get_context("spawn")) as processes:
            list(tqdm(processes.map(fill_inductor_cache, grid), "torch.compile", len(grid)))

    with torch.cuda.stream(torch.cuda.Stream()):
        for result in tqdm(results, "timing", mininterval=1):
            measure(result, {n: functions[s] for n, s in get_sources(result).items()}, names)

    gpu = torch.cuda.get_device_name()
    report = format_report(gpu, results)
    print(report)
    (args.output / "softmax.md").write_text(report)
    if any(r.case.in_grid for r in results):
        plot(gpu, results, args.output / "softmax.png")


if __name__ == "__main__":
    main()
