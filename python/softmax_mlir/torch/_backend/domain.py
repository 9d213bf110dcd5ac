"""The index space of a row program, and where a tensor lies in it."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import sympy
import torch
from torch.fx import Node

# An int, or a SymPy expression. Sizes are compared as expressions, which adds no guard.
Size = Any
Shape = tuple[Size, ...]
# For each dimension of a tensor, the dimensions of the domain that it is the product of.
Placement = tuple[tuple[int, ...], ...]


def to_size(size: int | torch.SymInt) -> Size:
    if isinstance(size, int):
        return size
    expression = size.node.expr
    return int(expression) if expression.is_number else expression


def shape_of(node: Node) -> Shape:
    return tuple(to_size(size) for size in node.meta["val"].shape)


def dtype_of(node: Node) -> torch.dtype:
    return node.meta["val"].dtype


def flatten(placement: Sequence[tuple[int, ...]]) -> tuple[int, ...]:
    return tuple(dim for dims in placement for dim in dims)


def memory_order(node: Node) -> list[int] | None:
    """The dimensions of a dense tensor, outermost first. None if it has gaps or overlaps."""

    def sample(size: Size) -> int:
        if isinstance(size, int):
            return size
        return int(size.subs(dict.fromkeys(size.free_symbols, 5040)))

    sizes = [sample(size) for size in shape_of(node)]
    strides = [sample(to_size(stride)) for stride in node.meta["val"].stride()]
    order = sorted(range(len(sizes)), key=lambda dim: (-strides[dim], sizes[dim] == 1))
    step = 1
    for dim in reversed(order):
        if sizes[dim] != 1 and strides[dim] != step:
            return None
        step *= sizes[dim]
    return order


class Domain(NamedTuple):
    """No size is 1. Programs compute in `dtype`, which is float32 or float64."""

    sizes: Shape
    axes: tuple[int, ...]
    dtype: torch.dtype
    device: torch.device
    # The depth and the features of attention. These and its axis may have size 1.
    side: tuple[int, ...] = ()

    def group(self, dims: Sequence[int], shape: Shape) -> Placement | None:
        """Deals all of `dims` out, in order, to the dimensions of `shape`."""
        groups, start = [], 0
        for size in shape:
            end = start
            while sympy.expand(math.prod(self.sizes[dim] for dim in dims[start:end]) - size) != 0:
                if end == len(dims):
                    return None
                end += 1
            groups.append(tuple(dims[start:end]))
            start = end
        return tuple(groups) if start == len(dims) else None

    def is_whole(self, placement: Placement) -> bool:
        return len(flatten(placement)) == len(self.sizes) - len(self.side)

    def is_per_row(self, placement: Placement) -> bool:
        return set(flatten(placement)) == set(range(len(self.sizes))) - {*self.axes, *self.side}

    def is_askew(self, placement: Placement) -> bool:
        """Whether a tensor is transposed, or lies along the axes alone."""
        dims = flatten(placement)
        return list(dims) != sorted(dims) or (bool(dims) and set(dims) <= set(self.axes))
