"""The forms of elementwise ops. Each is one that the compiler has for every device."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch._inductor import inductor_prims
from torch.fx import Node

from .domain import dtype_of
from .forms import (
    Argument,
    Form,
    Unsupported,
    aten,
    broadcast,
    describes,
    is_tensor,
    literal_of,
    prims,
)
from .scalars import ADD, DIV, EXP, LOG, MUL, NEG, SUB, Builder, Expr

# An op on floats, on integers and on booleans.
_VARIANTS = {
    ADD: ("arith.addi", "arith.ori"),
    SUB: ("arith.subi", "arith.xori"),
    MUL: ("arith.muli", "arith.andi"),
    "arith.maximumf": ("arith.maxsi", "arith.ori"),
    "arith.minimumf": ("arith.minsi", "arith.andi"),
    "math.absf": ("math.absi", "math.absi"),
}


def apply(b: Builder, op: str, *args: Expr) -> Expr:
    """`op` is named as for floats."""
    dtype = args[0].dtype
    return b.apply(op if dtype.is_floating_point else _VARIANTS[op][dtype == torch.bool], *args)


def _argument(arg: Any, node: Node) -> Argument:
    """`torch.tensor(0.0)` counts as its number, also where it is on another device."""
    number = literal_of(arg)
    return number if isinstance(number, int | float) else broadcast(arg, node)


def _promoted(node: Node, args: list[Any], compute: Callable[..., Expr]) -> Form:
    """An op whose arguments are all converted to the type of its result."""

    def converted(b: Builder, *values: Expr) -> Expr:
        return compute(b, *(b.convert(value, dtype_of(node)) for value in values))

    return Form([_argument(arg, node) for arg in args], converted)


def _require_float(node: Node) -> None:
    if not dtype_of(node).is_floating_point:
        raise Unsupported


def _plain(op: str, node: Node, *args: Any) -> Form:
    if op not in _VARIANTS:
        _require_float(node)
    if op == "math.erf" and dtype_of(node) == torch.float64:
        raise Unsupported
    return _promoted(node, list(args), lambda b, *values: apply(b, op, *values))


for _op, _targets in {
    MUL: (aten.mul.Tensor, aten.mul.Scalar),
    DIV: (aten.div.Tensor, aten.div.Scalar),
    NEG: (aten.neg.default,),
    "arith.maximumf": (aten.maximum.default, aten.clamp_min.default, aten.clamp_min.Tensor),
    "arith.minimumf": (aten.minimum.default, aten.clamp_max.default, aten.clamp_max.Tensor),
    "math.absf": (aten.abs.default,),
    **{
        f"math.{name}": (getattr(aten, name).default,)
        for name in [
            "exp",
            "exp2",
            "expm1",
            "log",
            "log2",
            "log10",
            "log1p",
            "tanh",
            "sqrt",
            "rsqrt",
            "erf",
        ]
    },
}.items():
    describes(*_targets)(partial(_plain, _op))


@describes(aten.add.Tensor, aten.add.Scalar, aten.sub.Tensor, aten.sub.Scalar)
def _add(node: Node, x: Any, y: Any, alpha: Any = 1) -> Form:
    op = ADD if node.target in (aten.add.Tensor, aten.add.Scalar) else SUB
    if isinstance(alpha, Node) or alpha != 1:
        return _promoted(
            node, [x, y, alpha], lambda b, x, y, c: apply(b, op, x, apply(b, MUL, y, c))
        )
    return _promoted(node, [x, y], lambda b, x, y: apply(b, op, x, y))


@describes(inductor_prims.fma)
def _fma(node: Node, *args: Any) -> Form:
    return _promoted(node, list(args), lambda b, x, y, z: apply(b, ADD, apply(b, MUL, x, y), z))


@describes(aten.reciprocal.default)
def _reciprocal(node: Node, x: Node) -> Form:
    return _plain(DIV, node, 1, x)


@describes(aten.relu.default)
def _relu(node: Node, x: Node) -> Form:
    return _plain("arith.maximumf", node, x, 0)


@describes(aten.sigmoid.default)
def _sigmoid(node: Node, x: Node) -> Form:
    def compute(b: Builder, x: Expr) -> Expr:
        one = b.constant(1)
        return b.apply(DIV, one, b.apply(ADD, one, b.apply(EXP, b.apply(NEG, x))))

    return _promoted(node, [x], compute)


@describes(aten.cosh.default, aten.sinh.default)
def _hyperbolic(node: Node, x: Node) -> Form:
    op, join = (EXP, ADD) if node.target is aten.cosh.default else ("math.expm1", SUB)

    def compute(b: Builder, x: Expr) -> Expr:
        both = b.apply(join, b.apply(op, x), b.apply(op, b.apply(NEG, x)))
        return b.apply(MUL, both, b.constant(0.5))

    _require_float(node)
    return _promoted(node, [x], compute)


def _whole_power(count: int, b: Builder, x: Expr) -> Expr:
    if count < 0:
        return b.apply(DIV, b.constant(1), _whole_power(-count, b, x))
    if count < 2:
        return x if count else b.constant(1)
    half = _whole_power(count // 2, b, x)
    square = b.apply(MUL, half, half)
    return b.apply(MUL, square, x) if count % 2 else square


@describes(aten.pow.Tensor_Scalar, aten.pow.Tensor_Tensor)
def _power(node: Node, x: Node, exponent: Any) -> Form:
    _require_float(node)
    is_number = isinstance(exponent, int | float) and math.isfinite(exponent)
    if is_number and exponent == int(exponent):
        return _promoted(node, [x], partial(_whole_power, int(exponent)))
    if is_number and abs(exponent) == 0.5:
        return _plain("math.sqrt" if exponent > 0 else "math.rsqrt", node, x)
    if dtype_of(node) != torch.float64:
        return _plain("math.powf", node, x, exponent)
    # A GPU has no powf in f64.
    if not is_number:
        raise Unsupported
    return _promoted(
        node, [x, exponent], lambda b, x, c: b.apply(EXP, b.apply(MUL, b.apply(LOG, x), c))
    )


@describes(aten.pow.Scalar)
def _exponential(node: Node, base: Any, x: Node) -> Form:
    _require_float(node)
    if isinstance(base, Node) or not 0 < base < math.inf or base == 1:
        raise Unsupported
    return _promoted(node, [x, math.log(base)], lambda b, *args: b.apply(EXP, b.apply(MUL, *args)))


def _compare(predicate: str, node: Node, x: Node, y: Any) -> Form:
    other = y.meta["val"] if isinstance(y, Node) else y
    # Asking about a symbolic number would specialize the graph on its value.
    samples = {torch.SymInt: 0, torch.SymFloat: 0.0, torch.SymBool: False}
    dtype = torch.result_type(x.meta["val"], samples.get(type(other), other))
    if isinstance(y, int) and not (dtype.is_floating_point or dtype == torch.bool):
        limits = torch.iinfo(dtype)
        if not limits.min <= y <= limits.max:
            raise Unsupported

    def compute(b: Builder, x: Expr, y: Expr) -> Expr:
        def prepare(side: Expr) -> Expr:
            is_exact = b.is_late and side.op != "constant"
            return b.convert(side, dtype) if is_exact else b.round(side, dtype)

        return b.compare(predicate, prepare(x), prepare(y))

    return Form([broadcast(x, node), _argument(y, node)], compute, dtype)


for _name in ("eq", "ne", "lt", "le", "gt", "ge"):
    describes(getattr(aten, _name).Tensor, getattr(aten, _name).Scalar)(partial(_compare, _name))


@describes(aten.sign.default)
def _sign(node: Node, x: Node) -> Form:
    def compute(b: Builder, x: Expr) -> Expr:
        sides = (b.compare(way, x, b.constant(0)) for way in ("gt", "lt"))
        return b.apply(SUB, *(b.convert(side, b.float) for side in sides))

    _require_float(node)
    return _promoted(node, [x], compute)


@describes(aten.isnan.default)
def _is_nan(node: Node, x: Node) -> Form:
    return Form([broadcast(x, node)], lambda b, x: b.compare("ne", x, x), dtype_of(x))


@describes(aten.isinf.default)
def _is_infinite(node: Node, x: Node) -> Form:
    def compute(b: Builder, x: Expr) -> Expr:
        return b.compare("eq", b.apply("math.absf", x), b.constant(math.inf))

    _require_float(x)
    return Form([broadcast(x, node)], compute, dtype_of(x))


def _bitwise(op: str, node: Node, x: Node, y: Node) -> Form:
    return _promoted(node, [x, y], lambda b, x, y: b.apply(op, x, y))


for _name in ("and", "or", "xor"):
    describes(getattr(aten, f"logical_{_name}").default, getattr(aten, f"bitwise_{_name}").Tensor)(
        partial(_bitwise, f"arith.{_name}i")
    )


@describes(aten.logical_not.default, aten.bitwise_not.default)
def _not(node: Node, x: Node) -> Form:
    return _promoted(node, [x], Builder.invert)


@describes(aten.where.self)
def _where(node: Node, condition: Node, yes: Node, no: Node) -> Form:
    def compute(b: Builder, condition: Expr, *values: Expr) -> Expr:
        return b.select(condition, *(b.convert(value, dtype_of(node)) for value in values))

    return Form([_argument(arg, node) for arg in (condition, yes, no)], compute)


@describes(prims.convert_element_type.default)
def _convert(node: Node, x: Node, dtype: torch.dtype) -> Form:
    source = dtype_of(x)
    if source.is_floating_point and not dtype.is_floating_point and dtype != torch.bool:
        raise Unsupported
    widens = source.is_floating_point and dtype.itemsize > source.itemsize

    def compute(b: Builder, x: Expr) -> Expr:
        # As in Inductor, a result is rounded where it is stored. A score is rounded as written.
        is_exact = widens or (b.is_late and not b.is_deliberate)
        return b.convert(x, dtype) if is_exact else b.round(x, dtype)

    return Form([broadcast(x, node)], compute, torch.promote_types(source, dtype))


@describes(aten.scalar_tensor.default)
def _fill(node: Node, value: Any, **options: Any) -> Form:
    if is_tensor(value):
        raise Unsupported
    return Form([broadcast(value, node)], lambda b, value: b.round(value, dtype_of(node)))


describes(aten.full.default)(lambda node, size, value, **options: _fill(node, value))
