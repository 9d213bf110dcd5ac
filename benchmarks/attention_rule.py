"""A training step of attention under torch.compile: taken by our backend, and by Inductor.

The backend's rule, in `_backend/rule.py`, must take no case in which we are slower.
"""

import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any
from unittest import mock

import torch
from jobs import Job, Jobs, alone, attempt
from results import Row, Target
from softmax_mlir.torch._backend import backend, rule, training
from timing import gpu_alone, require_close, take_turns
from torch import Tensor
from torch.nn import functional

TURNS, CALLS = 5, 3
# The tokens of a batch, and the heads times their size.
EXTENTS = {"cuda": (16384, 2048), "cpu": (2048, 256)}


@dataclass(frozen=True)
class Case:
    length: int
    size: int
    options: str
    dtype: str = "bfloat16"

    @property
    def name(self) -> str:
        return f"{self.length}, {self.size}, {self.dtype}, {self.options}"

    def attend(self, q: Tensor, k: Tensor, v: Tensor, mask: Tensor | None) -> Tensor:
        dropout, is_causal = 0.1 * ("dropout" in self.options), "causal" in self.options
        if "written" not in self.options:
            return functional.scaled_dot_product_attention(
                q, k, v, mask, dropout, is_causal, enable_gqa="grouped" in self.options
            )
        p = (q @ k.mT * self.size**-0.5).softmax(-1)
        return functional.dropout(p, dropout) @ v


CASES = {
    "cuda": [
        *(Case(n, d, kind) for n in (512, 4096) for d in (64, 128) for kind in ("full", "causal")),
        *(Case(16384, d, "causal") for d in (64, 128)),
        *(Case(4096, d, "causal") for d in (32, 96, 256)),
        Case(4096, 128, "causal", "float16"),
        Case(1024, 64, "causal", "float32"),
        *(Case(4096, d, "causal grouped") for d in (64, 128)),
        *(Case(2048, d, kind) for d in (64, 128) for kind in ("mask", "bias", "causal dropout")),
        *(Case(n, d, "triangle mask") for n in (1024, 4096) for d in (64, 128)),
        Case(512, 64, "dropout"),
        *(Case(n, 64, "written") for n in (128, 512, 2048)),
        Case(1024, 256, "written"),
        Case(1024, 64, "written dropout"),
        *(Case(1024, 64, "written", dtype) for dtype in ("float16", "float32")),
    ],
    "cpu": [
        *(Case(1024, 64, kind, "float32") for kind in ("full", "causal", "dropout", "written")),
        Case(128, 64, "written", "float32"),
        *(Case(1024, 64, kind) for kind in ("causal", "written")),
    ],
}


def make_inputs(case: Case, device: str) -> list[Any]:
    tokens, width = EXTENTS[device]
    draw = partial(torch.randn, device=device, dtype=getattr(torch, case.dtype))
    batch, heads = tokens // case.length, width // case.size
    groups = heads // 4 if "grouped" in case.options else heads
    inputs = [
        draw(batch, case.length, n, case.size).transpose(1, 2).requires_grad_()
        for n in (heads, groups, groups)
    ]
    if "bias" in case.options:
        return [*inputs, draw(1, heads, case.length, case.length).requires_grad_()]
    if "mask" not in case.options:
        return [*inputs, None]
    noise = draw(batch, 1, case.length, case.length)
    return [*inputs, noise.isfinite().tril() if "triangle" in case.options else noise > -1]


def time_turn(step: Callable[[], Any], device: str) -> float:
    synchronize = getattr(torch, device).synchronize
    step()
    synchronize()
    start = time.perf_counter()
    for _ in range(CALLS):
        step()
    synchronize()
    return (time.perf_counter() - start) * 1e6 / CALLS


def measure(device: str, case: Case) -> list[Row]:
    """Inductor must agree with us, unless it draws another dropout."""
    row, steps = Row(f"rule {device}", case.name), dict[str, Callable[[], Any]]()
    row.notes["taken"] = "no"
    inputs = make_inputs(case, device)
    leaves = [x for x in inputs if x is not None and x.requires_grad]
    grad = torch.randn_like(inputs[0])

    def take_all(described: rule.Case) -> bool:
        if rule.is_faster(described):
            row.notes["taken"], row.targets = "yes", [Target("compile", 1)]
        return True

    def prepare(name: str, chosen: Any) -> None:
        attend = torch.compile(case.attend, backend=chosen, dynamic=False)
        attend(*inputs)

        def step() -> Any:
            return torch.autograd.grad(attend(*inputs), leaves, grad)

        if (found := step()) and "ours" in steps and "dropout" not in case.options:
            for pair in zip(found, steps["ours"](), strict=True):
                require_close(*(each.float() for each in pair))
        steps[name] = step

    with mock.patch.object(training, "is_faster", take_all):
        for name, chosen in (("ours", backend), ("compile", "inductor")):
            attempt(row, name, prepare, name, chosen)
            torch.cuda.empty_cache()
    with gpu_alone() if device == "cuda" else alone():
        take_turns(row, steps, TURNS, partial(time_turn, device=device))
    return [row]


def list_jobs(device: str) -> Jobs:
    for case in CASES[device]:
        # These hold all their scores, or the gradients of all.
        has_scores = "written" in case.options or "bias" in case.options
        gibibytes = has_scores * case.length / 512 * getattr(torch, case.dtype).itemsize
        yield Job(case.name, 8, gibibytes), partial(measure, device, case)


list_gpu, list_cpu = partial(list_jobs, "cuda"), partial(list_jobs, "cpu")
