#!/usr/bin/env python3
"""Times attention as PyTorch users call it, beside the fastest peers: forward, and a whole step.

Each case has a process, so that the peers compile side by side. Then they take turns on the GPU.
"""

import argparse
import statistics
import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial
from itertools import pairwise
from typing import Any

import softmax_mlir.torch as ours
import stages
import torch
from report import Outcome, format_failures, format_rows
from softmax_mlir.torch._backend import backend
from timing import peer_error, release_memory, require_right
from torch import Tensor
from torch.nn.attention import SDPBackend, flex_attention, sdpa_kernel

# For a step, "fa4" is FlashAttention-4's deterministic mode. "plain" is ours without a tensor mask.
PEERS = ("cudnn", "fa4", "flex", "flash", "plain")
CAP, DROPOUT, TURNS, CALLS = 30.0, 0.1, 7, 4
DOCUMENTS = (0, 700, 3100, 3400, 7777, 9000, 9100, 13000, 16384)
Call = Callable[[], Sequence[Tensor]]
# For each peer, the least of its time over ours.
Targets = dict[str, float]


@dataclass(frozen=True)
class Case:
    batch: int
    heads: int
    key_heads: int
    length: int
    size: int
    kind: str
    forward: Targets = field(default_factory=dict)
    step: Targets = field(default_factory=dict)

    @property
    def name(self) -> str:
        return (
            f"{self.batch}, {self.heads}/{self.key_heads}, {self.length}, {self.size}, {self.kind}"
        )

    @property
    def is_causal(self) -> bool:
        return self.kind not in ("full", "bias", "dropout")


LEVEL, NEAR = 1 / 1.03, 1 / 1.1
BEST, TRAINS = {"fa4": LEVEL, "cudnn": LEVEL}, {"fa4": NEAR, "cudnn": 0}
CASES = [
    Case(4, 16, 16, 4096, 128, "full", BEST, TRAINS),
    Case(4, 16, 16, 4096, 128, "causal", BEST, TRAINS),
    Case(4, 32, 32, 4096, 64, "causal", BEST, TRAINS),
    Case(2, 32, 8, 8192, 128, "causal", BEST, TRAINS),
    Case(2, 16, 16, 4096, 256, "causal", BEST, TRAINS),
    Case(32, 12, 12, 512, 64, "full", BEST, {"fa4": NEAR, "cudnn": 1}),
    Case(4, 16, 16, 4096, 128, "capped", {}, {"fa4": NEAR, "flex": 1.3}),
    Case(4, 16, 16, 4096, 128, "capped formula", {"fa4": LEVEL}),
    Case(8, 16, 16, 2048, 64, "bias", {}, {"flex": 1.15}),
    Case(8, 16, 16, 2048, 64, "dropout", {}, {"cudnn": NEAR}),
    Case(1, 32, 8, 16384, 128, "documents", {"fa4": 1 / 1.05}, {"fa4": NEAR}),
    Case(
        1,
        32,
        8,
        16384,
        128,
        "documents tensor",
        {"fa4": 1 / 1.3, "flex": 1},
        {"fa4": 1 / 1.15, "flex": 1},
    ),
    Case(4, 16, 16, 4096, 128, "causal tensor", {"plain": 1 / 1.15}, {"plain": 0}),
    *(Case(4, 16, 16, 4096, n, "full", {"cudnn": LEVEL}, {"cudnn": 0}) for n in (72, 80)),
    Case(4, 16, 16, 4096, 100, "full", {"flash": LEVEL}, {"flash": 0}),
]
# In the geometric mean, these are to be ahead forward, and as fast as cuDNN for a step.
PLAIN_CASES, LONG_CASES = CASES[:6], CASES[:4]


def attend_as_written(q: Tensor, k: Tensor, v: Tensor) -> Tensor:
    i = torch.arange(q.shape[-2], device=q.device)
    s = CAP * torch.tanh((q @ k.mT).float() * q.shape[-1] ** -0.5 / CAP)
    return s.masked_fill(i[:, None] < i, -torch.inf).softmax(-1).to(v.dtype) @ v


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
        self.cap = CAP if "capped" in case.kind else None
        self.is_packed = "documents" in case.kind
        self.starts = torch.tensor(DOCUMENTS, dtype=torch.int32, device="cuda")
        self.places = torch.arange(case.length, device="cuda")
        self.documents = torch.bucketize(self.places, self.starts, right=True)

    def see(self, i: Tensor, j: Tensor) -> Tensor:
        return (j <= i) & (self.documents[i] == self.documents[j]) if self.is_packed else j <= i

    def attend_packed(self, attend: Callable[..., Tensor]) -> Tensor:
        tokens = (each.squeeze(0).transpose(0, 1) for each in self.inputs)
        longest = max(b - a for a, b in pairwise(DOCUMENTS))
        return attend(*tokens, self.starts, self.starts, longest, longest).transpose(0, 1)[None]

    def attend_torch(self, kernel: SDPBackend) -> Tensor:
        with sdpa_kernel(kernel):
            return torch.nn.functional.scaled_dot_product_attention(*self.inputs, **self.options)

    def attend_fa4(self) -> Tensor:
        from flash_attn.cute.interface import flash_attn_func, flash_attn_varlen_func

        options = {"causal": self.case.is_causal, "softcap": self.cap or 0.0, "deterministic": True}
        if not self.is_packed:
            inputs = (each.transpose(1, 2) for each in self.inputs)
            return flash_attn_func(*inputs, **options)[0].transpose(1, 2)
        names = "cu_seqlens_q", "cu_seqlens_k", "max_seqlen_q", "max_seqlen_k"
        return self.attend_packed(
            lambda *x: flash_attn_varlen_func(
                *x[:3], **dict(zip(names, x[3:], strict=True)), **options
            )[0]
        )

    def make_flex(self) -> Callable[[], Tensor]:
        def change(s: Tensor, _: Tensor, head: Tensor, i: Tensor, j: Tensor) -> Tensor:
            return CAP * torch.tanh(s / CAP) if self.cap else s + self.inputs[3][0, head, i, j]

        blocks, length = None, self.case.length
        if self.case.is_causal:
            blocks = flex_attention.create_block_mask(
                lambda b, h, i, j: self.see(i, j), None, None, length, length
            )
        return partial(
            torch.compile(flex_attention.flex_attention, dynamic=False),
            *self.inputs[:3],
            None if self.is_packed else change,
            blocks,
            enable_gqa=self.options["enable_gqa"],
        )

    def make_attend(self, name: str) -> Callable[[], Tensor]:
        kind, options = self.case.kind, self.options
        if name in ("cudnn", "flash"):
            return partial(self.attend_torch, getattr(SDPBackend, f"{name.upper()}_ATTENTION"))
        if name in ("fa4", "flex"):
            return self.attend_fa4 if name == "fa4" else self.make_flex()
        if kind == "capped formula":
            return partial(torch.compile(attend_as_written, backend=backend), *self.inputs)
        if kind == "documents":
            return partial(self.attend_packed, partial(ours.varlen_attn, window_size=(-1, 0)))
        if "tensor" in kind and name == "ours":
            mask = self.see(self.places[:, None], self.places)
            options = options | {"attn_mask": mask, "is_causal": False}
        return partial(ours.scaled_dot_product_attention, *self.inputs, softcap=self.cap, **options)

    def make_call(self, name: str, phase: str) -> Call:
        attend = self.make_attend(name)
        if phase == "step":
            return lambda: torch.autograd.grad(attend(), self.inputs, self.grad)
        call: Call = torch.no_grad()(lambda: [attend()])
        return call


@dataclass
class Result(Outcome):
    case: Case
    phase: str

    @property
    def targets(self) -> Targets:
        return self.case.step if self.phase == "step" else self.case.forward


def time_turn(call: Call) -> float:
    start, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))
    call()
    start.record()
    for _ in range(CALLS):
        call()
    end.record()
    end.synchronize()
    return float(start.elapsed_time(end)) * 1000 / CALLS


def measure(case: Case, without: Sequence[str], everyone: Any, gpu: Any) -> list[Result]:
    """The peers must agree with us, unless they draw another dropout."""
    results = [r for phase in ("forward", "step") if (r := Result(case, phase)).targets]
    calls: dict[str, dict[str, Call]] = {r.phase: {} for r in results}

    def prepare(name: str, phase: str) -> None:
        call = bench.make_call(name, phase)
        if (found := call()) and name != "ours" and case.kind != "dropout":
            require_right(max(map(peer_error, found, calls[phase]["ours"]())), 0)
        calls[phase][name] = call

    try:
        bench = Bench(case)
        for r in results:
            for name in ("ours", *(peer for peer in r.targets if peer not in without)):
                r.attempt(name, prepare, name, r.phase)
        release_memory()
        print(f"{case.name} is compiled", file=sys.stderr)
    finally:
        everyone.wait()
    with gpu:
        for r in results:
            turns = [[time_turn(call) for call in calls[r.phase].values()] for _ in range(TURNS)]
            times = map(statistics.median, zip(*turns, strict=True))
            r.times = dict(zip(calls[r.phase], times, strict=True))
    return results


def format_table(results: Sequence[Result], group: Sequence[Case], peers: Sequence[str]) -> str:
    """Ends with the geometric mean, for `group`, of the best of `peers` over ours."""
    rows = [
        [
            r.case.name,
            *(r.format_cell(name) for name in ("ours", *PEERS)),
            ", ".join(p for p, least in r.targets.items() if (r.ratio(p, "ours") or 0) < least),
        ]
        for r in results
    ]
    text = format_rows(["Batch, heads, length, head size", "ours", *PEERS, "target missed"], rows)
    ratios = [min(r.ratio(p, "ours") or 0 for p in peers) for r in results if r.case in group]
    if len(ratios) == len(group) and all(ratios):
        mean = statistics.geometric_mean(ratios)
        text += f"\nThe first {len(group)} over the best of {', '.join(peers)}: {mean:.3f}x.\n"
    return text + format_failures((r.case.name, r) for r in results)


def format_report(results: Sequence[Result]) -> str:
    forward, step = ([r for r in results if r.phase == phase] for phase in ("forward", "step"))
    return (
        f"Microseconds, on {stages.name_device('cuda')}.\n\n"
        f"Forward:\n\n{format_table(forward, PLAIN_CASES, ['fa4', 'cudnn'])}\n"
        f"A step:\n\n{format_table(step, LONG_CASES, ['cudnn'])}"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    stages.add_output(parser)
    parser.add_argument("--match", default="", help="only cases whose name holds this")
    parser.add_argument(
        "--without", nargs="*", default=[], choices=PEERS, help="peers to leave out"
    )
    arguments = parser.parse_args()
    cases = [case for case in CASES if arguments.match in case.name]
    if not cases or not torch.cuda.is_available():
        parser.error("the benchmark needs a CUDA GPU" if cases else "no case matches")
    results = stages.take_turns(measure, cases, arguments.without)
    report = format_report(results)
    print(report)
    stages.save(arguments.output / "attention_step.md", report, results)
    stages.exit_if_failed(results, ["ours"])


if __name__ == "__main__":
    main()
