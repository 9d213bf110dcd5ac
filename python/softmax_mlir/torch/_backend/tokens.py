"""Follows the tokens of an output layer through the ops of a graph, to compute them in chunks.

Views may count the tokens by several *factors*, such as a batch and a length. A chunk is a range
of each factor, and so a range of each dimension that runs along some of them.
"""

import math
from collections.abc import Hashable, Mapping, Sequence
from typing import Any, NamedTuple

import sympy
import torch
from torch import Tensor
from torch.fx import Node
from torch.fx.experimental.symbolic_shapes import guard_or_false
from torch.utils._pytree import tree_leaves

from .carriers import list_tensors
from .domain import Shape, Size, shape_of, to_size
from .forms import CAST, PRODUCTS, RESHAPES, Unsupported, aten, prims


class Axis(NamedTuple):
    """A range of one factor."""

    factor: int
    start: Size
    length: Size


# For each dimension, the axes that it is the product of. Most have none.
Layout = tuple[tuple[Axis, ...], ...]
# For each dimension, a name that it shares with those of other tensors, or None if it stays whole.
_Labels = Sequence[Hashable | None]

SLICES = (aten.slice.Tensor, aten.slice_scatter.default)
# These may also reduce along the tokens.
REDUCTIONS = {
    **dict.fromkeys((aten.sum.default, aten.sum.dim_IntList), "sum"),
    **dict.fromkeys((aten.mean.default, aten.mean.dim), "mean"),
    **dict.fromkeys((aten.max.default, aten.amax.default), "amax"),
    **dict.fromkeys((aten.min.default, aten.amin.default), "amin"),
}
_ELEMENTWISE = (
    CAST,
    prims.fma.default,
    aten.alias.default,
    aten.detach.default,
    aten.clone.default,
    aten.expand.default,
    aten.full.default,
)
# They treat all dimensions alike, other than their `dim`.
_ALONG = (
    *REDUCTIONS,
    *SLICES,
    aten.any.dim,
    aten.argmax.default,
    aten.argmin.default,
    aten.cat.default,
    aten.cumsum.default,
    aten.gather.default,
    aten.max.dim,
    aten.min.dim,
    aten.scatter.src,
    aten.scatter.value,
    aten.scatter_add.default,
    aten.select.int,
    aten.select_scatter.default,
    aten.sort.default,
    aten.sort.stable,
    aten.split.Tensor,
    aten.split_with_sizes.default,
    aten.topk.default,
    aten.var.correction,
)


class Split(Exception):
    """A view makes two factors of one."""

    def __init__(self, factor: int, outer: Size, inner: Size) -> None:
        self.factor, self.sizes = factor, (outer, inner)


class Placement(NamedTuple):
    """How a call is computed for a chunk."""

    layouts: tuple[Layout, ...]
    """Of its operands, and then of its results."""
    is_partial: bool = False
    """Whether it reduces along the tokens."""


def read_arguments(call: Node) -> dict[str, Any]:
    schema = call.target._schema.arguments
    given = dict(zip((each.name for each in schema), call.args, strict=False)) | call.kwargs
    return {**{each.name: each.default_value for each in schema}, **given}


def list_results(call: Node) -> list[Tensor]:
    return list(tree_leaves(call.meta.get("val")))


def list_dims(call: Node) -> list[int]:
    """Those that an op of `_ALONG` works along."""
    dims, rank = read_arguments(call).get("dim"), len(shape_of(list_tensors(call)[0]))
    dims = [dims] if isinstance(dims, int) else dims or range(rank)
    return [dim % max(rank, 1) for dim in dims]


def _divide(size: Size, part: Size) -> Size | None:
    quotient = sympy.cancel(sympy.sympify(size) / part)
    if sympy.fraction(sympy.together(quotient))[1] != 1:
        return None
    return int(quotient) if quotient.is_Integer else sympy.factor(quotient)


def _reshape(layout: Layout, old: Shape, new: Shape, factors: Shape) -> Layout:
    # The axes, and the product of the sizes between each two.
    parts: list[Any] = []
    for axes, size in zip(layout, old, strict=True):
        if axes:
            parts += axes
        elif parts and not isinstance(parts[-1], Axis):
            parts[-1] *= size
        elif size != 1:
            parts.append(size)
    result = []
    for size in new:
        taken, left = list[Axis](), size
        while left != 1:
            part = parts.pop(0) if parts else None
            if isinstance(part, Axis) and (rest := _divide(left, part.length)) is not None:
                taken.append(part)
                left = rest
                continue
            if isinstance(part, Axis):
                inner = _divide(part.length, left)
                if inner is None or part != (part.factor, 0, factors[part.factor]):
                    raise Unsupported
                raise Split(part.factor, left, inner)
            if part is None or taken or (rest := _divide(part, left)) is None:
                raise Unsupported
            parts[:0], left = [rest] * (rest != 1), 1
        if [axis.factor for axis in taken] != sorted(axis.factor for axis in taken):
            raise Unsupported
        result.append(tuple(taken))
    return tuple(result)


def _broadcast(shape: Shape, rank: int) -> _Labels:
    return [None if size == 1 else dim for dim, size in enumerate(shape, rank - len(shape))]


def _label_along(call: Node, shapes: Sequence[Shape]) -> list[_Labels]:
    dims, first = list_dims(call), shapes[0]
    others = [dim for dim in range(len(first)) if dim not in dims]
    owns = [range(len(first)) if len(shape) == len(first) else others for shape in shapes]
    if any(len(own) != len(shape) for own, shape in zip(owns, shapes, strict=True)):
        raise Unsupported
    pairs = [pair for each in zip(owns, shapes, strict=True) for pair in zip(*each, strict=True)]
    whole = {*dims, *(dim for dim, size in pairs if size != first[dim])}
    labels: list[_Labels] = [[None if dim in whole else dim for dim in own] for own in owns]
    return [range(len(first)), *labels[1:]] if call.target in REDUCTIONS else labels


def _label(call: Node, shapes: Sequence[Shape]) -> list[_Labels]:
    target, rank = call.target, len(shapes[-1])
    tags = getattr(target, "tags", ())
    if target in _ELEMENTWISE or (torch.Tag.pointwise in tags and not call.is_impure()):
        return [_broadcast(shape, rank) for shape in shapes]
    if target is aten.permute.default:
        return [range(rank), [dim % rank for dim in call.args[1]]]
    if target in PRODUCTS:
        *batch, rows, columns = range(rank)
        biases = [_broadcast(shape, rank) for shape in shapes[:-3]]
        depth = None if biases else "depth"
        return [*biases, [*batch, rows, depth], [*batch, depth, columns], range(rank)]
    if target in _ALONG:
        return _label_along(call, shapes)
    raise Unsupported


def _follow(labels: Sequence[_Labels], known: int, layout: Layout) -> Placement:
    bound = {label: axes for label, axes in zip(labels[known], layout, strict=True) if axes}
    if None in bound:
        raise Unsupported
    layouts = tuple(tuple(bound.get(label, ()) for label in own) for own in labels)
    return Placement(layouts, any(label not in labels[-1] for label in bound))


class Tokens:
    """`programs` has the compiler's description of each call of a row program."""

    def __init__(self, factors: Sequence[Any], programs: Mapping[Node, Any]) -> None:
        self.factors, self.programs = tuple(factors), programs

    def list_operands(self, call: Node) -> list[Node]:
        """A program has an argument once for each way in which it reads that."""
        if call not in self.programs:
            return list_tensors(call)
        sources = self.programs[call]["callee"]["sources"]
        return [call.args[1][number] for number in sources if number is not None]

    def place(self, call: Node, known: int, layout: Layout) -> Placement:
        """From the layout of one of its operands and results."""
        results = list_results(call)
        if call.op != "call_function" or not all(isinstance(x, Tensor) for x in results):
            raise Unsupported
        if any(isinstance(x.meta.get("val"), torch.SymFloat) for x in call.all_input_nodes):
            raise Unsupported
        if call in self.programs:
            return self._place_program(self.programs[call]["callee"], known, layout)
        shapes = [shape_of(x) for x in (*list_tensors(call), *results)]
        if call.target in RESHAPES:
            other = _reshape(layout, shapes[known], shapes[1 - known], self.factors)
            return Placement((other, layout) if known else (layout, other))
        if call.target in SLICES and layout[list_dims(call)[0]]:
            return self._place_slice(call, shapes, known, layout)
        placement = _follow(_label(call, shapes), known, layout)
        is_sum = placement.is_partial and call.target in PRODUCTS
        if is_sum and (any(placement.layouts[-1]) or math.prod(shapes[-1][:-2]) != 1):
            raise Unsupported
        return placement

    def _place_program(self, callee: Mapping[str, Any], known: int, layout: Layout) -> Placement:
        whole, first = callee["axes"] + callee["side"], -len(callee["results"])
        pairs = zip(callee["maps"], callee["sources"], strict=True)
        maps = [own for own, source in pairs if source is not None] + callee["maps"][first:]
        return _follow([[None if d in whole else d for d in own] for own in maps], known, layout)

    def _place_slice(
        self, call: Node, shapes: Sequence[Shape], known: int, layout: Layout
    ) -> Placement:
        """The second tensor is the slice, and the others are what it is cut from."""
        (dim,), args = list_dims(call), read_arguments(call)
        start = args["start"] or 0
        start = start.meta["val"] if isinstance(start, Node) else start
        if len(layout[dim]) != 1 or args["step"] != 1 or shapes[1][dim] in (0, 1):
            raise Unsupported
        start = to_size(start) + (shapes[0][dim] if guard_or_false(start < 0) else 0)
        (axis,) = layout[dim]
        first = sympy.expand(axis.start - (start if known == 1 else 0))
        spare = sympy.expand(self.factors[axis.factor] - first - shapes[0][dim])
        # A negative start may lie before the tensor, and the chunks must cover all of that.
        env = call.meta["val"].fake_mode.shape_env
        for holds in (sympy.Ge(size, 0) for size in (start, first, spare)):
            if holds is sympy.false or not (
                holds is sympy.true or env.evaluate_expr(holds, None, fallback_value=False)
            ):
                raise Unsupported
        axes = [
            Axis(axis.factor, sympy.expand(first + (start if number == 1 else 0)), shape[dim])
            for number, shape in enumerate(shapes)
        ]
        return Placement(tuple((*layout[:dim], (own,), *layout[dim + 1 :]) for own in axes))
