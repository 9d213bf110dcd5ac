"""The forms of elementwise ops. Each is one that the compiler has for every device."""

import math
from collections.abc import Callable
from functools import partial, reduce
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
    constant_of,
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


def _promoted(node: Node, args: list[Any], compute: Callable[..., Expr], **facts: Any) -> Form:
    """An op whose arguments are all converted to the type of its result."""

    def converted(b: Builder, *values: Expr) -> Expr:
        return compute(b, *(b.convert(value, dtype_of(node)) for value in values))

    return Form([_argument(arg, node) for arg in args], converted, **facts)


def _require_float(node: Node) -> None:
    if not dtype_of(node).is_floating_point:
        raise Unsupported


def _plain(op: str, node: Node, *args: Any) -> Form:
    if op not in _VARIANTS:
        _require_float(node)
    if op == "math.erf" and dtype_of(node) == torch.float64:
        raise Unsupported
    return _promoted(
        node,
        list(args),
        lambda b, *values: apply(b, op, *values),
        factors=args if op in (MUL, NEG, "math.absf") else args[:1] if op == DIV else (),
        divisors=args[1:] if op == DIV else (),
        is_exp=op == EXP,
        is_log=op == LOG,
    )


for _op, _targets in {
    MUL: (aten.mul.Tensor, aten.mul.Scalar),
    DIV: (aten.div.Tensor, aten.div.Scalar),
    NEG: (aten.neg.default,),
    "arith.maximumf": (aten.maximum.default, aten.clamp_min.default, aten.clamp_min.Tensor),
    "arith.minimumf": (aten.minimum.default, aten.clamp_max.default, aten.clamp_max.Tensor),
    "math.absf": (aten.abs.default,),
    **{
        f"math.{name}": (getattr(aten, name).default,)
        for name in ("exp", "expm1", "log", "log1p", "tanh", "sqrt", "rsqrt", "erf")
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
    return _promoted(node, [x, y], lambda b, x, y: apply(b, op, x, y), terms=(x, y))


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


@describes(aten.pow.Tensor_Scalar)
def _power(node: Node, x: Node, exponent: Any) -> Form:
    _require_float(node)
    if exponent not in (-3, -2, -1, 1, 2, 3):
        raise Unsupported
    count = abs(int(exponent))

    def compute(b: Builder, x: Expr) -> Expr:
        power = reduce(partial(b.apply, MUL), [x] * count)
        return power if exponent > 0 else b.apply(DIV, b.constant(1), power)

    return _promoted(node, [x], compute, **{"factors" if exponent > 0 else "divisors": [x] * count})


@describes(aten.pow.Scalar)
def _exponential(node: Node, base: Any, x: Node) -> Form:
    _require_float(node)
    if isinstance(base, Node) or not 0 < base < math.inf or base == 1:
        raise Unsupported
    return _promoted(
        node, [x, math.log(base)], lambda b, *args: b.apply(EXP, b.apply(MUL, *args)), is_exp=True
    )


describes(aten.exp2.default)(lambda node, x: _exponential(node, 2, x))


def _logarithm(base: float, node: Node, x: Node) -> Form:
    return _promoted(
        node, [x, 1 / math.log(base)], lambda b, x, c: b.apply(MUL, b.apply(LOG, x), c), is_log=True
    )


describes(aten.log2.default)(partial(_logarithm, 2))
describes(aten.log10.default)(partial(_logarithm, 10))


def _compare(predicate: str, node: Node, x: Node, y: Any) -> Form:
    other = y.meta["val"] if isinstance(y, Node) else y
    # Asking about a symbolic number would specialize the graph on its value.
    samples = {torch.SymInt: 0, torch.SymFloat: 0.0, torch.SymBool: False}
    dtype = torch.result_type(x.meta["val"], samples.get(type(other), other))
    # Floats are not rounded here as they are in memory, so `x >= x.topk(k)` could lose its tie.
    if dtype.is_floating_point and constant_of(y) is None:
        raise Unsupported
    if isinstance(y, int) and not (dtype.is_floating_point or dtype == torch.bool):
        limits = torch.iinfo(dtype)
        if not limits.min <= y <= limits.max:
            raise Unsupported

    def compute(b: Builder, x: Expr, y: Expr) -> Expr:
        if dtype == torch.float64 != b.float:
            raise Unsupported
        return b.compare(
            predicate, b.convert(x, dtype) if x.has_exp else b.round(x, dtype), b.round(y, dtype)
        )

    return Form([broadcast(x, node), _argument(y, node)], compute)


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
    return Form([broadcast(x, node)], lambda b, x: b.compare("ne", x, x))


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

    kept = (yes,) if constant_of(no) == 0 else (no,) if constant_of(yes) == 0 else ()
    return Form([_argument(arg, node) for arg in (condition, yes, no)], compute, factors=kept)


@describes(prims.convert_element_type.default)
def _convert(node: Node, x: Node, dtype: torch.dtype) -> Form:
    source = dtype_of(x)
    if source.is_floating_point and not dtype.is_floating_point:
        raise Unsupported
    widens = source.is_floating_point and dtype.itemsize > source.itemsize

    def compute(b: Builder, x: Expr) -> Expr:
        # As in Inductor, a result is rounded where it is stored. A score is rounded as written,
        # and `Region.compute` adds the later roundings that are meant.
        return b.convert(x, dtype) if widens or x.has_exp or x.reductions else b.round(x, dtype)

    return Form([broadcast(x, node)], compute, factors=(x,) if source.is_floating_point else ())


@describes(aten.scalar_tensor.default)
def _fill(node: Node, value: Any, **options: Any) -> Form:
    if is_tensor(value):
        raise Unsupported
    return Form([broadcast(value, node)], lambda b, value: b.round(value, dtype_of(node)))


describes(aten.full.default)(lambda node, size, value, **options: _fill(node, value))
