"""Where training with our attention is at least as fast as PyTorch's choice.

The benchmark table `rule` measures this, and docs/performance.md has it.
"""

import enum
from collections.abc import Mapping
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.fx import Node

from .._arguments import has_fast_kernels


class Rival(enum.Enum):
    """What PyTorch would run."""

    MATMULS = enum.auto()
    FUSED = enum.auto()
    FUSED_WITH_BIAS_GRADIENT = enum.auto()


class Case(NamedTuple):
    """A dynamic size counts as its first value."""

    rival: Rival
    device: torch.device
    dtype: torch.dtype
    head_size: int
    keys: int
    # The types of the other tensors that run along the keys.
    masks: tuple[torch.dtype, ...]
    has_dropout: bool = False


def _guess(size: Any) -> int:
    """A size that depends on the data has no first value, and counts as 1."""
    hint = size.node.hint if isinstance(size, torch.SymInt) else size
    return 1 if hint is None else int(hint)


def describe_program(rival: Rival, call: Node, callee: Mapping[str, Any]) -> Case:
    inputs = [node.meta["val"] for node in call.args[1]]
    sizes = [
        n if isinstance(n, int) else _guess(inputs[n[0]].shape[n[1]]) for n in callee["domain"]
    ]
    (key,), side = callee["axes"], callee["side"]
    spans = list(zip(inputs, map(set, callee["maps"]), strict=False))
    query = next(x for x, dims in spans if side[0] in dims)
    masks = tuple(x.dtype for x, dims in spans if key in dims and dims.isdisjoint(side))
    head_size = max(sizes[dim] for dim in side)
    return Case(rival, query.device, query.dtype, head_size, sizes[key], masks)


def describe_dropout(
    rival: Rival, query: Tensor, value: Tensor, mask: Tensor | None, dtype: torch.dtype
) -> Case:
    depth, (keys, features) = _guess(query.shape[-1]), map(_guess, value.shape[-2:])
    masks = () if mask is None else (mask.dtype,)
    return Case(rival, query.device, dtype, max(depth, features), keys, masks, has_dropout=True)


def is_faster(case: Case) -> bool:
    if case.head_size > 128:
        return False
    if case.device.type == "cpu":
        return case.rival is Rival.MATMULS and case.dtype == torch.float32 and case.keys >= 1024
    if not has_fast_kernels(case.device) or case.dtype.itemsize != 2 or case.head_size % 8:
        return False
    if case.rival is Rival.MATMULS:
        # In f16, a mask after the exponential rules the tensor cores out.
        return case.keys >= 128 and not (case.dtype == torch.float16 and torch.bool in case.masks)
    if case.rival is Rival.FUSED_WITH_BIAS_GRADIENT or (case.has_dropout and not case.masks):
        return case.keys >= 512
    # The masks that models pass hide or show whole tiles. One of noise is slower.
    least = 1024 if case.masks else 4096
    return case.dtype == torch.bfloat16 and not case.has_dropout and case.keys >= least
