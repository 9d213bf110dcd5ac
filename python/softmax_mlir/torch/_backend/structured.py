"""The forms of ops that move elements: copies, reductions, and one element of each row."""

import contextlib
import operator
import sys
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import torch
from torch.fx import Node

from .domain import dtype_of, shape_of
from .elementwise import apply
from .forms import (
    ALONG_ROW,
    Argument,
    Extent,
    Form,
    Operand,
    Position,
    Unsupported,
    aten,
    broadcast,
    constant_of,
    describes,
    follow,
    literal_of,
    prims,
)
from .scalars import ADD, CHECK, DIV, GATHER, MAX, MUL, NEG, SUB, SUM, Builder, Expr


@describes(aten.clone.default, aten.expand.default)
def _clone(node: Node, x: Node, *size: Any, **options: Any) -> Form:
    return Form([broadcast(x, node)], lambda b, x: x)


@describes(aten.copy.default)
def _copy(node: Node, _: Node, source: Node, non_blocking: bool = False) -> Form:
    if dtype_of(source) != dtype_of(node):
        raise Unsupported
    return _clone(node, source)


@describes(aten.repeat.default)
def _repeat(node: Node, x: Node, counts: Any) -> Form:
    """Only dimensions of size 1 can be repeated."""
    return _clone(node, x)


@describes(prims.iota.default)
def _iota(node: Node, length: Any, *, start: Any, step: Any, **options: Any) -> Form:
    def compute(b: Builder, position: Expr, start: Expr, step: Expr) -> Expr:
        if not step.is_constant(1):
            position = apply(b, MUL, position, b.convert(step, torch.int64))
        if not start.is_constant(0):
            position = apply(b, ADD, position, b.convert(start, torch.int64))
        return b.convert(position, dtype_of(node))

    return Form([Position(0), start, step], compute)


def _without(x: Node, removed: Sequence[int], keepdim: bool) -> Operand:
    """`x`, with the dimensions in `removed` along the row."""
    rank = len(shape_of(x))
    kept = [dim for dim in range(rank) if keepdim or dim not in removed]
    return follow(x, [ALONG_ROW if dim in removed else kept.index(dim) for dim in range(rank)])


def _reduce(
    combine: Callable[[Builder, Expr], Expr],
    node: Node,
    x: Node,
    dim: int | Sequence[int] | None = None,
    keepdim: bool = False,
    dtype: torch.dtype | None = None,
) -> Form:
    if dtype_of(node).is_floating_point == (combine is _any):
        raise Unsupported
    rank = len(shape_of(x))
    dims = [dim] if isinstance(dim, int) else dim or range(rank)
    dims = [each % max(rank, 1) for each in dims]
    if combine is _sum and x.target is aten.slice.Tensor and len(dims) == 1:
        with contextlib.suppress(Unsupported):
            return _sum_of_part(node, dims[0], keepdim, *x.args, **x.kwargs)
    return Form([_without(x, dims, keepdim)], lambda b, x: combine(b, b.convert(x, dtype_of(node))))


def _bounds(start: Any, end: Any, step: Any) -> list[Argument]:
    if step != 1:
        raise Unsupported
    return [0 if start is None else start, sys.maxsize if end is None else end]


def _is_within(b: Builder, here: Expr, size: Expr, start: Expr, end: Expr) -> Expr:
    after, before = (
        b.compare("ge", here, _wrap(b, start, size)),
        b.compare("lt", here, _wrap(b, end, size)),
    )
    return b.apply("arith.andi", after, before)


def _sum_of_part(
    node: Node,
    reduced: int,
    keepdim: bool,
    x: Node,
    dim: int = 0,
    start: Any = None,
    end: Any = None,
    step: Any = 1,
) -> Form:
    """The sum of a slice of the row is that of the whole row under a mask."""
    if _normalize(dim, x) != reduced or shape_of(x)[reduced] == 1:
        raise Unsupported

    def compute(b: Builder, x: Expr, *bounds: Expr) -> Expr:
        within = _is_within(b, b.position(b.domain.axes), b.count(b.domain.axes), *bounds)
        return _sum(b, b.select(within, b.convert(x, b.float), b.constant(0)))

    args = [_without(x, [reduced], keepdim), *_bounds(start, end, step)]
    return Form(args, compute)


def _sum(b: Builder, x: Expr) -> Expr:
    return b.apply(SUM, x)


def _mean(b: Builder, x: Expr) -> Expr:
    return b.apply(DIV, _sum(b, x), b.convert(b.count(b.domain.axes), b.float))


def _max(b: Builder, x: Expr) -> Expr:
    return b.apply(MAX, x)


def _min(b: Builder, x: Expr) -> Expr:
    return b.apply(NEG, _max(b, b.apply(NEG, x)))


def _any(b: Builder, x: Expr) -> Expr:
    return b.convert(_sum(b, b.convert(x, b.float)), torch.bool)


describes(aten.sum.default, aten.sum.dim_IntList)(partial(_reduce, _sum))
describes(aten.mean.default, aten.mean.dim)(partial(_reduce, _mean))
describes(aten.amax.default, aten.max.default)(partial(_reduce, _max))
describes(aten.amin.default, aten.min.default)(partial(_reduce, _min))
describes(aten.any.default, aten.any.dim)(partial(_reduce, _any))


@describes(operator.getitem)
def _values_of_max(node: Node, pair: Node, number: int) -> Form:
    if pair.target is not aten.max.dim or number != 0:
        raise Unsupported
    return _reduce(_max, node, *pair.args, **pair.kwargs)


def _wrap(b: Builder, position: Expr, size: Expr) -> Expr:
    """A negative position counts from the end."""
    position, zero = b.convert(position, torch.int64), b.constant(0, torch.int64)
    if position.op == "constant" and position.attr >= 0:
        return position
    return b.select(b.compare("lt", position, zero), apply(b, ADD, position, size), position)


def _locate(b: Builder, given: Argument, position: Expr, size: Expr, wraps: bool) -> Expr:
    """The element that `position` names, with a check unless tracing has made one."""
    position, zero = b.convert(position, torch.int64), b.constant(0, torch.int64)
    if isinstance(given, Operand | Node):
        position = b.apply(CHECK, position, apply(b, SUB, zero, size) if wraps else zero, size)
    return _wrap(b, position, size) if wraps else position


def _pick(node: Node, x: Operand, position: Argument, wraps: bool = False) -> Form:
    """One element of each row of `x`."""
    if not dtype_of(node).is_floating_point or ALONG_ROW not in x.dims:
        raise Unsupported

    def compute(b: Builder, x: Expr, there: Expr) -> Expr:
        return b.make(
            GATHER, x.dtype, x, _locate(b, position, there, b.count(b.domain.axes), wraps)
        )

    return Form([x, position], compute)


def _put(
    node: Node, x: Node, dim: int, position: Argument, value: Argument, *, wraps: bool, adds: bool
) -> Form:
    """`x` with one element along `dim` replaced or added to: the gradient of a pick."""
    if not dtype_of(node).is_floating_point:
        raise Unsupported

    def compute(b: Builder, x: Expr, here: Expr, size: Expr, there: Expr, value: Expr) -> Expr:
        hit = b.compare("eq", here, _locate(b, position, there, size, wraps))
        value = b.round(value, dtype_of(node)) if value.op == "constant" else value
        if adds and not x.is_constant(0):
            value = b.apply(ADD, x, value)
        return b.select(hit, value, x)

    return Form([broadcast(x, node), Position(dim), Extent(dim), position, value], compute)


def _per_row(index: Node, x: Node, dim: int) -> Operand:
    """An index or a source that has the shape of `x`, but for a size of 1 along `dim`."""
    shape = shape_of(x)
    if shape_of(index) != (*shape[:dim], 1, *shape[dim + 1 :]):
        raise Unsupported
    return follow(index, range(len(shape)))


def _normalize(dim: int, x: Node) -> int:
    if not shape_of(x):
        raise Unsupported
    return dim % len(shape_of(x))


@describes(aten.gather.default)
def _gather(node: Node, x: Node, dim: int, index: Node, **options: Any) -> Form:
    dim = _normalize(dim, x)
    return _pick(node, _without(x, [dim], keepdim=True), _per_row(index, x, dim))


@describes(aten.scatter.value, aten.scatter.src, aten.scatter_add.default)
def _scatter(node: Node, x: Node, dim: int, index: Node, source: Any) -> Form:
    dim = _normalize(dim, x)
    if node.target is not aten.scatter.value:
        source = _per_row(source, x, dim)
    elif constant_of(source) is None:
        raise Unsupported
    adds = node.target is aten.scatter_add.default
    return _put(node, x, dim, _per_row(index, x, dim), source, wraps=False, adds=adds)


@describes(aten.select.int)
def _select(node: Node, x: Node, dim: int, index: Any) -> Form:
    return _pick(node, _without(x, [_normalize(dim, x)], keepdim=False), index, wraps=True)


@describes(aten.select_scatter.default)
def _select_scatter(node: Node, x: Node, source: Node, dim: int, index: Any) -> Form:
    dim = _normalize(dim, x)
    value = follow(source, [each for each in range(len(shape_of(x))) if each != dim])
    return _put(node, x, dim, index, value, wraps=True, adds=False)


def _only_position(part: Node, x: Node, dim: int, start: Any) -> int:
    """Where a slice of one element starts."""
    _per_row(part, x, dim)
    start = start or 0
    if not isinstance(start, int) or (start < -1 and not isinstance(shape_of(x)[dim], int)):
        raise Unsupported
    return max(start, -shape_of(x)[dim]) if start < -1 else start


@describes(aten.slice.Tensor)
def _slice(node: Node, x: Node, dim: int = 0, start: Any = None, *rest: Any) -> Form:
    dim = _normalize(dim, x)
    position = _only_position(node, x, dim, start)
    return _pick(node, _without(x, [dim], keepdim=True), position, wraps=True)


@describes(aten.slice_scatter.default)
def _slice_scatter(
    node: Node,
    x: Node,
    source: Node,
    dim: int = 0,
    start: Any = None,
    end: Any = None,
    step: Any = 1,
) -> Form:
    if shape_of(source) == shape_of(x):
        return _clone(node, source)
    dim = _normalize(dim, x)
    if shape_of(source)[dim] == 1:
        position = _only_position(source, x, dim, start)
        return _put(node, x, dim, position, broadcast(source, node), wraps=True, adds=False)
    # The gradient of the sum of a slice has one value for all of it.
    if source.target is not aten.expand.default:
        raise Unsupported
    value = source.args[0]

    def compute(b: Builder, x: Expr, value: Expr, *where: Expr) -> Expr:
        return b.select(_is_within(b, *where), b.convert(value, dtype_of(node)), x)

    args = [broadcast(x, node), broadcast(value, node), Position(dim), Extent(dim)]
    return Form([*args, *_bounds(start, end, step)], compute)


def _split_square(x: Node, offset: int, dim1: int, dim2: int) -> tuple[int, int, list[int]]:
    """The two dimensions of a main diagonal, and the others."""
    shape, dim1, dim2 = shape_of(x), _normalize(dim1, x), _normalize(dim2, x)
    if offset != 0 or shape[dim1] != shape[dim2]:
        raise Unsupported
    return dim1, dim2, [dim for dim in range(len(shape)) if dim not in (dim1, dim2)]


@describes(aten.diagonal.default)
def _diagonal(node: Node, x: Node, offset: int = 0, dim1: int = 0, dim2: int = 1) -> Form:
    row, column, others = _split_square(x, offset, dim1, dim2)
    order = [*others, row]
    dims = [ALONG_ROW if dim == column else order.index(dim) for dim in range(len(order) + 1)]
    return _pick(node, follow(x, dims), Position(len(others)))


@describes(aten.diagonal_scatter.default)
def _diagonal_scatter(
    node: Node, x: Node, source: Node, offset: int = 0, dim1: int = 0, dim2: int = 1
) -> Form:
    row, column, others = _split_square(x, offset, dim1, dim2)
    value = follow(source, [*others, row])
    return _put(node, x, column, Position(row), value, wraps=False, adds=False)


def _counts_rows(index: Node) -> bool:
    """Whether `index` is `arange(n)`, or the constant that `range(n)` becomes."""
    if index.target is prims.iota.default:
        return (index.kwargs["start"], index.kwargs["step"]) == (0, 1)
    numbers = literal_of(index)
    return isinstance(numbers, list) and numbers == list(range(len(numbers)))


def _labels(x: Node, indices: Sequence[Node | None]) -> Node:
    """The labels in `x[arange(n), labels]`."""
    shape = shape_of(x)
    if len(shape) != 2 or len(indices) != 2:
        raise Unsupported
    rows, labels = indices
    if not (rows and labels and shape_of(rows) == shape_of(labels) == shape[:1]):
        raise Unsupported
    if not _counts_rows(rows) or torch.bool in (dtype_of(rows), dtype_of(labels)):
        raise Unsupported
    return labels


@describes(aten.index.Tensor)
def _index(node: Node, x: Node, indices: Sequence[Node | None]) -> Form:
    labels = follow(_labels(x, indices), [0])
    return _pick(node, _without(x, [1], keepdim=False), labels, wraps=True)


@describes(aten.index_put.default)
def _index_put(
    node: Node, x: Node, indices: Sequence[Node | None], source: Node, accumulate: bool = False
) -> Form:
    labels = follow(_labels(x, indices), [0])
    value = follow(source, [0] if shape_of(source) else []) if len(shape_of(source)) < 2 else None
    if value is None:
        raise Unsupported
    return _put(node, x, 1, labels, value, wraps=True, adds=accumulate)
