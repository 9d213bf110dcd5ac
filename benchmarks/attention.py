#!/usr/bin/env python3
"""Checks and then times attention beside FlashAttention-2, FlexAttention and cuDNN."""

import argparse
import math
from collections.abc import Callable
from concurrent.futures import Future
from dataclasses import dataclass
from functools import partial

import stages
import torch
from attention_cases import CAP, CASES, Case
from compiled import Function
from compiler import build
from report import Outcome, format_failures, format_rows, format_speedup
from timing import (
    check_and_time,
    contract_error,
    count_sets,
    leave_default_stream,
    make_generator,
    peer_error,
    release_memory,
)
from torch.nn.attention import SDPBackend, flex_attention, sdpa_kernel
from tqdm import tqdm

# "mma" is ours without wgmma.
OURS = ("ours", "mma")
PEERS = ("flash", "flex", "cudnn")
Tensors = list[torch.Tensor]


def make_flex(case: Case) -> Callable[[Tensors], torch.Tensor]:
    blocks = None
    if case.causal:
        blocks = flex_attention.create_block_mask(
            lambda b, h, i, j: j <= i, None, None, case.queries, case.keys, "cuda"
        )

    def attend(inputs: Tensors) -> torch.Tensor:
        def change(s: torch.Tensor, *place: torch.Tensor) -> torch.Tensor:
            _, head, i, j = place
            return CAP * torch.tanh(s / CAP) + inputs[3][head] * (j - i)

        return flex_attention.flex_attention(*inputs[:3], change if case.changed else None, blocks)

    torch.compiler.reset()
    compiled: Callable[[Tensors], torch.Tensor] = torch.compile(attend, dynamic=False)
    return compiled


def make_peer(name: str, case: Case) -> Callable[[Tensors], torch.Tensor]:
    if name == "flex":
        return make_flex(case)

    def attend(inputs: Tensors) -> torch.Tensor:
        backend = SDPBackend.FLASH_ATTENTION if name == "flash" else SDPBackend.CUDNN_ATTENTION
        with sdpa_kernel(backend):
            return torch.nn.functional.scaled_dot_product_attention(
                *inputs, is_causal=case.causal, enable_gqa=case.heads != case.key_heads
            )

    return attend


def takes_part(name: str, case: Case) -> bool:
    if case.changed:
        return name in ("ours", "flex")
    return case.queries > 1 or name not in ("mma", "flex")


def compile_flex(case: Case) -> None:
    make_flex(case)(case.make_inputs(make_generator()))


class Bench:
    """The operands of one case. `Bench(case).time(build(case.source))` times ours."""

    def __init__(self, case: Case) -> None:
        leave_default_stream()
        self.case, generator = case, make_generator()
        self.sets = count_sets(2 * sum(map(math.prod, case.shapes)))
        self.inputs = [case.make_inputs(generator) for _ in range(self.sets)]
        self.outputs = [torch.empty_like(inputs[0]) for inputs in self.inputs]
        self.exact, self.bound = case.expect(self.inputs[0])

    def time(self, function: Function) -> float:
        """Microseconds per call. Raises WrongResultError unless it keeps the contract."""

        def call(n: int) -> torch.Tensor:
            function(self.inputs[n], [self.outputs[n]])
            return self.outputs[n]

        def get_error(output: torch.Tensor) -> float:
            if output.isnan().any():
                return math.inf
            return contract_error(self.case.sample(output), self.exact, self.bound)

        self.outputs[0].fill_(math.nan)
        return check_and_time(call, self.sets, get_error)

    def time_peer(self, name: str) -> float:
        peer = make_peer(name, self.case)
        return check_and_time(
            lambda n: peer(self.inputs[n]),
            self.sets,
            lambda output: peer_error(self.case.sample(output), self.exact),
        )


@dataclass
class Result(Outcome):
    case: Case

    def format_speed(self, name: str) -> str:
        if self.case.queries == 1 or name not in self.times:
            return self.format_cell(name)
        return f"{self.case.flops / self.times[name] / 1e6:.0f}"

    def get_misses(self) -> list[str]:
        return [
            f"{ours} at {least:g}x {peer}"
            for ours, peer, least in self.case.targets
            if (self.ratio(peer, ours) or 0) < least
        ]


def measure(case: Case, ours: dict[tuple[Case, str], Future[Function]]) -> Result:
    result, bench = Result(case), Bench(case)

    def time_one(name: str) -> float:
        # The pause also lets the clock recover from the contender before.
        release_memory()
        return bench.time(ours[case, name].result()) if name in OURS else bench.time_peer(name)

    for name in (*OURS, *PEERS):
        if takes_part(name, case):
            result.attempt(name, time_one, name)
    return result


def format_report(gpu: str, results: list[Result]) -> str:
    pairs = [("ours", "flex"), ("ours", "cudnn"), ("mma", "flash")]
    header = ["Batch, heads, length, head size", "Unit", *OURS, *PEERS]
    header += [*(f"{ours} over {peer}" for ours, peer in pairs), "target missed"]
    rows = [
        [
            r.case.name,
            "us" if r.case.queries == 1 else "TFLOP/s",
            *map(r.format_speed, (*OURS, *PEERS)),
            *(format_speedup(r.ratio(peer, ours)) for ours, peer in pairs),
            ", ".join(r.get_misses()),
        ]
        for r in results
    ]
    failures = format_failures((r.case.name, r) for r in results)
    return f"Attention in bf16 on one {gpu}.\n\n{format_rows(header, rows)}{failures}"


def main() -> None:
    args = stages.parse_arguments(argparse.ArgumentParser(description=__doc__))
    cases = [case for case in CASES if args.match in case.name]
    stages.prepare(args, [partial(compile_flex, c) for c in cases if takes_part("flex", c)])
    best = stages.get_compile_flags(args.tuning)
    flags = {"ours": best, "mma": [best[0].removesuffix("a"), *best[1:]]}
    ours = stages.compile_in_threads(
        {
            (case, name): partial(build, case.source, flags[name])
            for case in cases
            for name in OURS
            if takes_part(name, case)
        }
    )

    gpu, results = torch.cuda.get_device_name(), []
    for case in tqdm(cases, "timing"):
        results.append(measure(case, ours))
        stages.save(args.output / "attention.md", format_report(gpu, results), results)
    print(format_report(gpu, results))
    stages.exit_if_failed(results, OURS)


if __name__ == "__main__":
    main()
