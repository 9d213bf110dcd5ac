#!/usr/bin/env python3
"""Checks and then times fused work beside its floor, PyTorch and Liger. Writes a table."""

import argparse
import math
from collections.abc import Callable
from concurrent.futures import Future
from dataclasses import dataclass
from functools import partial

import liger
import peers
import stages
import torch
from compiled import Function
from compiler import build
from report import Outcome, format_failures, format_rows, format_share, format_speedup
from timing import (
    check_and_time,
    contract_error,
    count_sets,
    leave_default_stream,
    make_generator,
    peer_error,
    release_memory,
)
from tqdm import tqdm
from work import WORK, Tensors, Work

# Liger comes last, since it overwrites the logits.
PEERS = ("eager", "compile", "liger")
CEILING_BYTES = 1 << 30


def make_peer(name: str, work: Work, example: Tensors) -> Callable[[Tensors], Tensors]:
    if name == "liger":
        run = liger.cross_entropy(example[0], example[1], work.logits in work.outputs)
        return lambda inputs: run(*inputs)
    if name == "compile":
        return partial(work.run, peers.compile_function(work.forward, autotune=False))
    return partial(work.run, work.forward)


def compile_peer(name: str, work: Work) -> None:
    inputs = work.make_inputs(make_generator())
    make_peer(name, work, inputs)(inputs)


class Bench:
    """The operands of one piece of work. `Bench(work).time(build(work.source))` times ours."""

    def __init__(self, work: Work) -> None:
        leave_default_stream()
        self.work = work
        self.sets, generator = count_sets(work.logits.bytes), make_generator()
        self.inputs = [work.make_inputs(generator) for _ in range(self.sets)]
        self.outputs = [[each.allocate() for each in work.outputs] for _ in range(self.sets)]
        self.expected = work.expect(*self.inputs[0])

    def time(self, function: Function) -> float:
        """Microseconds per call. Raises WrongResultError unless it keeps the contract."""

        def call(n: int) -> Tensors:
            function(self.inputs[n], self.outputs[n])
            return self.outputs[n]

        def get_error(outputs: Tensors) -> float:
            # What is not in the sample must at least have been written.
            if any(each.isnan().any() for each in outputs):
                return math.inf
            pairs = zip(outputs, self.expected, strict=True)
            return max(contract_error(self.work.sample(y), *expected) for y, expected in pairs)

        for each in self.outputs[0]:
            each.fill_(math.nan if each.is_floating_point() else -1)
        return check_and_time(call, self.sets, get_error)

    def time_peer(self, name: str) -> float:
        def get_error(outputs: Tensors) -> float:
            # Indices are left out, since PyTorch breaks ties in any order.
            errors = [
                peer_error(self.work.sample(y) if exact.dim() else y.sum(), exact)
                for y, (exact, _) in zip(outputs, self.expected, strict=True)
                if y.is_floating_point()
            ]
            return max(errors)

        peer = make_peer(name, self.work, self.inputs[0])
        return check_and_time(lambda n: peer(self.inputs[n]), self.sets, get_error)


def measure_ceilings() -> dict[str, float]:
    """Bytes per microsecond of a copy, with both directions counted, and of the best read."""
    leave_default_stream()
    x = torch.randn(CEILING_BYTES // 4, device="cuda", generator=make_generator())
    y = torch.empty_like(x)

    def time_kernel(kernel: peers.Runner) -> float:
        return check_and_time(lambda _: kernel(x, y), 1, lambda _: 0)

    read = min(time_kernel(partial(peers.read, vectors=count)) for count in (4, 8))
    return {"copy": 2 * CEILING_BYTES / time_kernel(peers.copy), "read": CEILING_BYTES / read}


@dataclass
class Result(Outcome):
    """The contenders are "floor", "ours", and the peers."""

    name: str
    of_floor: float
    over_peers: dict[str, float]

    def get_misses(self) -> list[str]:
        """A target whose peer has no time is not met."""
        targets = [("floor", self.of_floor, f"{self.of_floor:.0%} of floor")]
        targets += [(peer, least, f"{least:g}x {peer}") for peer, least in self.over_peers.items()]
        return [text for name, least, text in targets if (self.ratio(name, "ours") or 0) < least]


def measure(work: Work, ours: Future[Function], ceilings: dict[str, float]) -> Result:
    result, bench = Result(work.name, work.of_floor, work.over_peers), Bench(work)
    result.times["floor"] = work.least_bytes / ceilings[work.ceiling]
    result.attempt("ours", lambda: bench.time(ours.result()))
    for name in PEERS:
        if name in work.over_peers:
            result.attempt(name, bench.time_peer, name)
    return result


def format_report(gpu: str, ceilings: dict[str, float], results: list[Result]) -> str:
    timed = ["floor", "ours", *PEERS]
    header = ["Work", *timed, "of floor", *(f"over {peer}" for peer in PEERS), "target missed"]
    rows = [
        [
            r.name,
            *map(r.format_cell, timed),
            format_share(r.ratio("floor", "ours")),
            *(format_speedup(r.ratio(peer, "ours")) for peer in PEERS),
            ", ".join(r.get_misses()),
        ]
        for r in results
    ]
    return f"""\
Microseconds on one {gpu}, with bf16 inputs and f32 arithmetic.

{format_rows(header, rows)}
The floor is the least bytes over the speed of a copy kernel ({ceilings["copy"] / 1e6:.2f} TB/s),
or for work that only reads, of a kernel that only reads ({ceilings["read"] / 1e6:.2f} TB/s).

The targets are 85% of the floor's speed, 1.4x torch.compile's, and to be ahead of Liger. For top-8
the one target is 5x the speed of PyTorch's two calls.

{liger.TERMS}{format_failures((r.name, r) for r in results)}"""


def main() -> None:
    args = stages.parse_arguments(argparse.ArgumentParser(description=__doc__))
    chosen = [work for work in WORK if args.match in work.name]

    # Compiling comes first, so that nothing else runs while the GPU is timed.
    ahead = [(name, work) for work in chosen for name in work.over_peers if name != "eager"]
    stages.prepare(args, [partial(compile_peer, *each) for each in ahead])
    flags = stages.get_compile_flags(args.tuning)
    ours = stages.compile_in_threads({work: partial(build, work.source, flags) for work in chosen})

    release_memory()
    gpu, ceilings = torch.cuda.get_device_name(), measure_ceilings()
    results = []
    for work in tqdm(chosen, "timing"):
        release_memory()
        results.append(measure(work, ours[work], ceilings))
        stages.save(args.output / "fused.md", format_report(gpu, ceilings, results), results)

    print(format_report(gpu, ceilings, results))
    stages.exit_if_failed(results, ["ours"])


if __name__ == "__main__":
    main()
