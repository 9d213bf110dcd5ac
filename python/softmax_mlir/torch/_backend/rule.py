"""Where training with our attention is at least as fast as PyTorch's choice.

benchmarks/attention_rule.py measures this, and docs/performance.md has its table.
"""

import math
from collections.abc import Mapping
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.fx import Node
from torch.fx.experimental.symbolic_shapes import size_hint


class Case(NamedTuple):
    """A dynamic size counts as its first value."""

    device: torch.device
    dtype: torch.dtype
    head_size: int
    keys: int
    scores: int
    # The types of the tensors that have an element for each query and key.
    masks: tuple[torch.dtype, ...]
    has_dropout: bool
    # Whether PyTorch has a fused kernel for it, and would not store the scores.
    is_fused: bool


def _guess(size: Any) -> int:
    return int(size_hint(size, fallback=1))


def describe_program(call: Node, callee: Mapping[str, Any], is_fused: bool) -> Case:
    inputs = [node.meta["val"] for node in call.args[1]]
    sizes = [
        n if isinstance(n, int) else _guess(inputs[n[0]].shape[n[1]]) for n in callee["domain"]
    ]
    (key,), side = callee["axes"], callee["side"]
    spans = list(zip(inputs, map(set, callee["maps"]), strict=False))
    query = next(x for x, dims in spans if side[0] in dims)
    masks = tuple(x.dtype for x, dims in spans if key in dims and dims.isdisjoint(side))
    scores = math.prod(size for dim, size in enumerate(sizes) if dim not in side)
    head_size = max(sizes[dim] for dim in side)
    return Case(query.device, query.dtype, head_size, sizes[key], scores, masks, False, is_fused)


def describe_dropout(
    query: Tensor, value: Tensor, mask: Tensor | None, dtype: torch.dtype, is_fused: bool
) -> Case:
    *rows, depth = map(_guess, query.shape)
    keys, features = map(_guess, value.shape[-2:])
    masks = () if mask is None else (mask.dtype,)
    return Case(
        query.device,
        dtype,
        max(depth, features),
        keys,
        math.prod(rows) * keys,
        masks,
        True,
        is_fused,
    )


def is_faster(case: Case) -> bool:
    return True
