"""Sizes and layouts, and the index space of a row program."""

from collections.abc import Sequence
from typing import Any, NamedTuple, TypeVar

import torch
from torch.fx import Node

# An int, or a SymPy expression. Sizes are compared as expressions, which adds no guard.
Size = Any
Shape = tuple[Size, ...]

_T = TypeVar("_T")


def to_size(size: int | torch.SymInt) -> Size:
    if isinstance(size, int):
        return size
    expression = size.node.expr
    return int(expression) if expression.is_number else expression


def shape_of(x: Node | torch.Tensor) -> Shape:
    return tuple(to_size(size) for size in (x.meta["val"] if isinstance(x, Node) else x).shape)


def dtype_of(node: Node) -> torch.dtype:
    return node.meta["val"].dtype


def flatten(groups: Sequence[Sequence[_T]]) -> tuple[_T, ...]:
    return tuple(item for group in groups for item in group)


def _sample(node: Node) -> tuple[list[int], list[int]]:
    """Sizes and strides that a tensor could have."""

    def sample(size: Size) -> int:
        if isinstance(size, int):
            return size
        return int(size.subs(dict.fromkeys(size.free_symbols, 5040)))

    strides = [sample(to_size(stride)) for stride in node.meta["val"].stride()]
    return [sample(size) for size in shape_of(node)], strides


def memory_order(node: Node) -> list[int]:
    """The dimensions of a tensor, outermost first. Those that take no memory keep their place."""
    sizes, strides = _sample(node)
    stored = [dim for dim, size in enumerate(sizes) if size != 1 and strides[dim] != 0]
    ordered = iter(sorted(stored, key=lambda dim: -strides[dim]))
    return [next(ordered) if dim in stored else dim for dim in range(len(sizes))]


def is_dense(node: Node) -> bool:
    """Whether a tensor has no gaps and no overlaps."""
    sizes, strides = _sample(node)
    step = 1
    for dim in reversed(memory_order(node)):
        if sizes[dim] != 1 and strides[dim] != step:
            return False
        step *= sizes[dim]
    return True


class Domain(NamedTuple):
    """A program computes in `dtype`, which is float32 or float64."""

    sizes: Shape
    axes: tuple[int, ...]
    dtype: torch.dtype
    # The depth and the features of attention.
    side: tuple[int, ...] = ()
