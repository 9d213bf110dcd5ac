#!/usr/bin/env python3
"""Times attention forward and backward, as PyTorch users call it, beside the fastest peers.

Each case has a process, so that the peers compile side by side. Then they take turns on the GPU.
"""

import argparse
import multiprocessing
import statistics
from collections.abc import Callable, Sequence
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from functools import partial
from typing import Any

import softmax_mlir.torch as ours
import stages
import torch
from report import Outcome, format_failures, format_rows, format_speedup
from timing import peer_error, release_memory, require_right
from torch import Tensor
from torch.nn.attention import SDPBackend, flex_attention, sdpa_kernel

# "fa4" is FlashAttention-4's deterministic mode, where that is installed.
PEERS = ("cudnn", "fa4", "flex")
CAP, DROPOUT, TURNS, CALLS = 30.0, 0.1, 5, 4
Step = Callable[[], Sequence[Tensor]]


@dataclass(frozen=True)
class Case:
    batch: int
    heads: int
    key_heads: int
    length: int
    size: int
    kind: str
    # For each peer, the least of its time over ours.
    targets: tuple[tuple[str, float], ...]

    @property
    def name(self) -> str:
        return (
            f"{self.batch}, {self.heads}/{self.key_heads}, {self.length}, {self.size}, {self.kind}"
        )

    @property
    def is_causal(self) -> bool:
        return self.kind in ("causal", "capped")


NEAR = 1 / 1.1
CASES = [
    Case(4, 16, 16, 4096, 128, "full", (("fa4", NEAR), ("cudnn", 0))),
    Case(4, 16, 16, 4096, 128, "causal", (("fa4", NEAR), ("cudnn", 0))),
    Case(4, 32, 32, 4096, 64, "causal", (("fa4", NEAR), ("cudnn", 0))),
    Case(2, 32, 8, 8192, 128, "causal", (("fa4", NEAR), ("cudnn", 0))),
    Case(2, 16, 16, 4096, 256, "causal", (("fa4", NEAR), ("cudnn", 0))),
    Case(32, 12, 12, 512, 64, "full", (("fa4", NEAR), ("cudnn", 1))),
    Case(4, 16, 16, 4096, 128, "capped", (("fa4", NEAR), ("flex", 1.3))),
    Case(8, 16, 16, 2048, 64, "bias", (("flex", 1.15),)),
    Case(8, 16, 16, 2048, 64, "dropout", (("cudnn", NEAR),)),
]
# Together, these are to be as fast as cuDNN.
LONG_CASES = CASES[:4]


class Bench:
    def __init__(self, case: Case) -> None:
        torch.manual_seed(0)
        draw = partial(torch.randn, device="cuda", dtype=torch.bfloat16)
        self.case = case
        self.inputs = [
            draw(case.batch, case.length, heads, case.size).transpose(1, 2).requires_grad_()
            for heads in (case.heads, case.key_heads, case.key_heads)
        ]
        if case.kind == "bias":
            self.inputs.append(draw(1, case.heads, case.length, case.length).requires_grad_())
        self.grad = torch.randn_like(self.inputs[0])
        self.options: dict[str, Any] = {
            "is_causal": case.is_causal,
            "enable_gqa": case.heads != case.key_heads,
            "dropout_p": DROPOUT if case.kind == "dropout" else 0.0,
        }
        self.cap = CAP if case.kind == "capped" else None

    def attend_cudnn(self) -> Tensor:
        with sdpa_kernel(SDPBackend.CUDNN_ATTENTION):
            return torch.nn.functional.scaled_dot_product_attention(*self.inputs, **self.options)

    def attend_fa4(self) -> Tensor:
        from flash_attn.cute.interface import flash_attn_func

        inputs = (each.transpose(1, 2) for each in self.inputs)
        options = {"causal": self.case.is_causal, "softcap": self.cap or 0.0, "deterministic": True}
        return flash_attn_func(*inputs, **options)[0].transpose(1, 2)

    def make_flex(self) -> Callable[[], Tensor]:
        def change(s: Tensor, _: Tensor, head: Tensor, i: Tensor, j: Tensor) -> Tensor:
            return CAP * torch.tanh(s / CAP) if self.cap else s + self.inputs[3][0, head, i, j]

        blocks, length = None, self.case.length
        if self.case.is_causal:
            blocks = flex_attention.create_block_mask(
                lambda b, h, i, j: j <= i, None, None, length, length
            )
        compiled = torch.compile(flex_attention.flex_attention, dynamic=False)
        return partial(compiled, *self.inputs[:3], change, blocks)

    def make_step(self, name: str) -> Step:
        attend: Callable[[], Tensor]
        if name == "ours":
            attend = partial(
                ours.scaled_dot_product_attention, *self.inputs, softcap=self.cap, **self.options
            )
        else:
            attend = self.make_flex() if name == "flex" else getattr(self, f"attend_{name}")
        return lambda: torch.autograd.grad(attend(), self.inputs, self.grad)


@dataclass
class Result(Outcome):
    case: Case


def time_turn(step: Step) -> float:
    start, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))
    step()
    start.record()
    for _ in range(CALLS):
        step()
    end.record()
    end.synchronize()
    return float(start.elapsed_time(end)) * 1000 / CALLS


def measure(case: Case, everyone: Any, gpu: Any) -> Result:
    """The peers must agree with our gradients, unless they draw another dropout."""
    result, steps = Result(case), dict[str, Step]()

    def prepare(name: str) -> None:
        step = bench.make_step(name)
        if (found := step()) and name != "ours" and case.kind != "dropout":
            require_right(max(map(peer_error, found, steps["ours"]())), 0)
        steps[name] = step

    try:
        bench = Bench(case)
        for name in ("ours", *dict(case.targets)):
            result.attempt(name, prepare, name)
        release_memory()
    finally:
        everyone.wait()
    with gpu:
        turns = [[time_turn(step) for step in steps.values()] for _ in range(TURNS)]
    result.times = dict(zip(steps, map(statistics.median, zip(*turns, strict=True)), strict=True))
    return result


def format_report(results: Sequence[Result]) -> str:
    header = ["Batch, heads, length, head size", "ours", *PEERS]
    header += [*(f"over {peer}" for peer in PEERS), "target missed"]
    rows = [
        [
            r.case.name,
            *(r.format_cell(name) for name in ("ours", *PEERS)),
            *(format_speedup(r.ratio(peer, "ours")) for peer in PEERS),
            ", ".join(
                peer for peer, least in r.case.targets if (r.ratio(peer, "ours") or 0) < least
            ),
        ]
        for r in results
    ]
    text = (
        f"Microseconds for a step, on {stages.name_device('cuda')}.\n\n{format_rows(header, rows)}"
    )
    ratios = [
        ratio for r in results if r.case in LONG_CASES and (ratio := r.ratio("cudnn", "ours"))
    ]
    if len(ratios) == len(LONG_CASES):
        text += f"\nThe first four over cuDNN: {statistics.geometric_mean(ratios):.3f}x.\n"
    return text + format_failures((r.case.name, r) for r in results)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    stages.add_output(parser)
    parser.add_argument("--match", default="", help="only cases whose name holds this")
    arguments = parser.parse_args()
    cases = [case for case in CASES if arguments.match in case.name]
    if not cases or not torch.cuda.is_available():
        parser.error("the benchmark needs a CUDA GPU" if cases else "no case matches")
    context = multiprocessing.get_context("spawn")
    with context.Manager() as manager, ProcessPoolExecutor(len(cases), context) as pool:
        shared = manager.Barrier(len(cases)), manager.Lock()
        results = [
            each.result() for each in [pool.submit(measure, case, *shared) for case in cases]
        ]
    report = format_report(results)
    print(report)
    stages.save(arguments.output / "attention_step.md", report, results)
    stages.exit_if_failed(results, ["ours"])


if __name__ == "__main__":
    main()
