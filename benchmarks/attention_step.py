"""Attention as PyTorch users call it, beside the fastest peers: forward, and a whole step."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial
from itertools import pairwise
from typing import Any

import results
import softmax_mlir.torch as ours
import torch
from jobs import Job, Jobs, attempt
from results import Row, Target, list_targets
from softmax_mlir.torch._backend import backend
from timing import gpu_alone, require_close, take_turns, time_turn
from torch import Tensor
from torch.nn.attention import SDPBackend, flex_attention, sdpa_kernel

CAP, DROPOUT, TURNS = 30.0, 0.1, 7
DOCUMENTS = (0, 700, 3100, 3400, 7777, 9000, 9100, 13000, 16384)
Call = Callable[[], Sequence[Tensor]]
# For each peer, the least of its time over ours. "plain" is ours without the tensor mask.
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
        heads = f"{self.heads}" + f" over {self.key_heads}" * (self.key_heads != self.heads)
        return f"{self.batch}, {heads}, {self.length}, {self.size}, {self.kind}"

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
# For each phase, a target for the geometric mean, and its cases.
MEANS = {
    "forward": (Target(results.BEST, 1, is_mean=True), CASES[:6]),
    "step": (Target("cudnn", 1, is_mean=True), CASES[:4]),
}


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


def prepare(bench: Bench, phase: str, targets: Targets) -> tuple[Row, dict[str, Call]]:
    """The peers must agree with us, unless they draw another dropout."""
    case, calls = bench.case, dict[str, Call]()
    mean, cases = MEANS[phase]
    row = Row(phase, case.name, list_targets(targets) + [mean] * (case in cases))

    def add(name: str) -> None:
        call = bench.make_call(name, phase)
        if (found := call()) and "ours" in calls and case.kind != "dropout":
            for pair in zip(found, calls["ours"](), strict=True):
                require_close(*pair)
        calls[name] = call

    for name in ("ours", *targets):
        attempt(row, name, add, name)
        torch.cuda.empty_cache()
    return row, calls


def measure(case: Case) -> list[Row]:
    bench, phases = Bench(case), {"forward": case.forward, "step": case.step}
    ready = [prepare(bench, phase, targets) for phase, targets in phases.items() if targets]
    with gpu_alone():
        for row, calls in ready:
            take_turns(row, calls, TURNS, time_turn)
    return [row for row, _ in ready]


def list_jobs() -> Jobs:
    for case in CASES:
        seconds = 8 + 15 * sum(name in ("fa4", "flex") for name in (*case.forward, *case.step))
        yield Job(case.name, seconds), partial(measure, case)
