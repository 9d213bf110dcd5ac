"""Folds the dimensions of a call's operands into as few as their strides allow.

A program is compiled for each rank and axis. After folding, nearly every call is on
`(rows, width)` or on `(outer, width, inner)`, whatever its own rank and order of dimensions.
"""

import enum
from collections.abc import Sequence
from typing import NamedTuple

from torch import Tensor


class Role(enum.Enum):
    """How an operand lies in the domain, which is the shape of a call's first operand."""

    ELEMENT = enum.auto()
    """The domain's shape."""
    BROADCAST = enum.auto()
    """Any shape that broadcasts to the domain's."""
    ROW = enum.auto()
    """The domain's shape without the axes, or with 1 along them, or one value for all rows."""
    SIDE = enum.auto()
    """The domain's shape, with a size of its own along the one axis."""
    WHOLE = enum.auto()
    """Apart from the domain, and so not folded."""


class View(NamedTuple):
    sizes: tuple[int, ...]
    strides: tuple[int, ...]
    static: frozenset[int] = frozenset()
    """The dimensions whose size the program must know."""

    @staticmethod
    def of(tensor: Tensor) -> "View":
        return View(tuple(tensor.shape), tensor.stride())


class Operand(NamedTuple):
    name: str
    role: Role
    view: View


class Dimension(NamedTuple):
    size: int
    is_axis: bool
    strides: tuple[int, ...]
    """One for each operand."""


def _spread(operand: Operand, domain: Sequence[int], axes: Sequence[int]) -> list[int]:
    """The operand's stride along each dimension of the domain, and 0 where it does not span it."""
    name, role, (sizes, strides, _) = operand
    spanned = list(range(len(domain)))
    if role is Role.WHOLE or (role is Role.ROW and not sizes):
        return [0] * len(domain)
    if role is Role.BROADCAST:
        spanned = spanned[max(len(domain) - len(sizes), 0) :]
    elif role is Role.ROW and len(sizes) < len(domain):
        spanned = [d for d in spanned if d not in axes]

    def fits(d: int, size: int) -> bool:
        if d in axes and role is not Role.ELEMENT:
            return role is Role.SIDE or size == 1
        return size == domain[d] or (role is Role.BROADCAST and size == 1)

    if len(spanned) != len(sizes) or not all(map(fits, spanned, sizes)):
        raise ValueError(
            f"{name} has shape {sizes}, which does not fit the logits' {tuple(domain)}"
        )
    found = {d: stride for d, size, stride in zip(spanned, sizes, strides, strict=True) if size > 1}
    return [found.get(d, 0) for d in range(len(domain))]


def merge(dimensions: list[Dimension]) -> list[Dimension]:
    """Joins the dimensions that follow each other in the memory of every operand."""
    merged: list[Dimension] = []
    for each in sorted(dimensions, key=lambda each: -each.strides[0]):
        if merged and merged[-1].strides == tuple(each.size * stride for stride in each.strides):
            each = each._replace(size=merged.pop().size * each.size)
        merged.append(each)
    return merged


def _arrange(dimensions: list[Dimension], count: int, has_axes: bool) -> list[Dimension]:
    """Outer rows, then the axes, then the rows that lie closer in memory than the axes do."""
    rows = [each for each in dimensions if not each.is_axis]
    axes = [each for each in dimensions if each.is_axis]
    # Nothing is read in these two cases, so they can share the commonest program.
    if any(each.size == 0 for each in rows):
        rows = [Dimension(0, False, (0,) * count)]
    if any(each.size == 0 for each in axes):
        axes = [Dimension(0, True, (0,) * count)]
    rows, axes = merge(rows), merge(axes)
    step = axes[-1].strides[0] if axes else 0
    inner = [each for each in rows if 0 < each.strides[0] < step]
    outer = [each for each in rows if not 0 < each.strides[0] < step]
    if has_axes and not axes:
        axes = [Dimension(1, True, (1,) * count)]
    return (outer or [Dimension(1, False, (0,) * count)]) + axes + inner


def fold(operands: Sequence[Operand], axes: Sequence[int]) -> tuple[list[View], list[int]]:
    """Views of the same elements in a folded domain, and the axes of that domain.

    `axes` are not negative. The elements of a row keep their order if there is one axis.
    """
    domain = operands[0].view.sizes
    spread = [_spread(operand, domain, axes) for operand in operands]
    dimensions = [
        Dimension(size, d in axes, tuple(strides[d] for strides in spread))
        for d, size in enumerate(domain)
        if size != 1
    ]
    dimensions = _arrange(dimensions, len(operands), bool(axes))

    def get_view(n: int, operand: Operand) -> View:
        if operand.role is Role.WHOLE:
            return operand.view
        kept = [each for each in dimensions if not (each.is_axis and operand.role is Role.ROW)]
        sizes, strides = [each.size for each in kept], tuple(each.strides[n] for each in kept)
        static: dict[int, int] = {}
        if operand.role is Role.SIDE:
            static = {d: operand.view.sizes[axes[0]] for d, each in enumerate(kept) if each.is_axis}
        elif operand.role is Role.BROADCAST:
            static = {d: 1 for d, size in enumerate(sizes) if size > 1 and strides[d] == 0}
        return View(
            tuple(static.get(*each) for each in enumerate(sizes)), strides, frozenset(static)
        )

    views = [get_view(n, operand) for n, operand in enumerate(operands)]
    return views, [d for d, each in enumerate(dimensions) if each.is_axis]
