"""Softmax, log-softmax and logsumexp on the tensors of any library."""

import operator
from collections.abc import Sequence
from typing import Any, SupportsIndex, TypeVar

from . import _native
from ._function import Function, define, name_argument

Tensor = TypeVar("Tensor")
Axis = SupportsIndex | Sequence[SupportsIndex] | None

_ELEMENTS = {"float16": "f16", "bfloat16": "bf16", "float32": "f32", "float64": "f64"}
_known: dict[tuple[object, ...], Function] = {}


def read_axes(axis: Any, rank: int) -> list[int]:
    """Sorted and counted from the start. A tensor of rank 0 counts as one row of one element."""
    count = max(rank, 1)
    if axis is None:
        return list(range(count))
    given = axis if isinstance(axis, tuple | list) else [axis]
    try:
        numbers = [operator.index(each) for each in given if not isinstance(each, bool)]
    except TypeError:
        numbers = []
    if len(numbers) != len(given):
        raise TypeError(f"axis: expected an integer, a tuple of them or None, but found {axis!r}")
    if not all(-count <= number < count for number in numbers):
        raise ValueError(f"axis: expected values in [{-count}, {count}), but found {axis!r}")
    axes = sorted({number % count for number in numbers})
    if not axes or len(axes) != len(numbers):
        raise ValueError(f"axis: expected at least one axis and none twice, but found {axis!r}")
    return axes


def _define(op: str, x: object, axis: Axis) -> Function:
    """All sizes are dynamic, so that a new shape needs no new function."""
    try:
        element, rank = _native.describe(x)
    except Exception as error:
        raise name_argument("x", error) from None
    if element not in _ELEMENTS:
        raise TypeError(f"x: expected one of {', '.join(_ELEMENTS)}, but found {element}")
    axes = read_axes(axis, rank)
    kept = rank - len(axes) if op == "logsumexp" else rank
    given, result = (f"tensor<{'?x' * dims}{_ELEMENTS[element]}>" for dims in (rank, kept))
    text = f"""func.func @{op}(%x: {given}) -> {result} {{
  %y = softmax.{op} %x axes {axes} : {given} -> {result}
  return %y : {result}
}}"""
    return define(text, names=["x"])


def _apply(op: str, x: Any, axis: Axis) -> Any:
    try:
        # An axis of 1.0 or True equals 1, but is a mistake.
        key = (op, x.dtype, x.ndim, axis if type(axis) is int else repr(axis))
        function = _known.get(key)
    except (AttributeError, TypeError):
        # DLPack promises neither attribute.
        return _define(op, x, axis)(x)
    if function is None:
        function = _known[key] = _define(op, x, axis)
    return function(x)


def softmax(x: Tensor, axis: Axis = -1) -> Tensor:
    """`exp(x) / sum(exp(x))` along `axis`, in the shape, type, library and device of `x`."""
    result: Tensor = _apply("softmax", x, axis)
    return result


def log_softmax(x: Tensor, axis: Axis = -1) -> Tensor:
    """`x - log(sum(exp(x)))` along `axis`, in the shape, type, library and device of `x`."""
    result: Tensor = _apply("log_softmax", x, axis)
    return result


def logsumexp(x: Tensor, axis: Axis = -1) -> Tensor:
    """`log(sum(exp(x)))` along `axis`, which the result lacks. Otherwise as `softmax`."""
    result: Tensor = _apply("logsumexp", x, axis)
    return result
