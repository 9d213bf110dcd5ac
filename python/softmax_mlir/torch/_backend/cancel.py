"""Cancels the factors that autograd divides by and then multiplies by again.

The gradient of `log(p)` is `g / p`, and that of the exponential in `p` multiplies by it. Both
are 0 where `p` has underflowed. Their quotient is not for the compiler to simplify, since it
keeps the meaning of what it is given; here it is known to be a derivative.
"""

from dataclasses import dataclass, field
from functools import partial, reduce

from .scalars import DIV, MUL, NEG, SELECT, SUM, Builder, Expr

# A condition, and the value that it has where the product is not 0.
Mask = tuple[Expr, bool]

_MAX_FACTORS = 32


@dataclass
class _Product:
    """`prod(above) / prod(below)` where all masks hold, and otherwise 0."""

    above: list[Expr] = field(default_factory=list)
    below: list[Expr] = field(default_factory=list)
    masks: list[Mask] = field(default_factory=list)


def _as_mask(x: Expr) -> tuple[Mask, Expr] | None:
    if x.op != SELECT:
        return None
    condition, yes, no = x.args
    if no.is_constant(0):
        return (condition, True), yes
    return ((condition, False), no) if yes.is_constant(0) else None


def _hit_position(b: Builder, mask: Mask) -> Expr | None:
    """The one position of the row at which `mask` holds, if it is of that kind."""
    condition, holds = mask
    if not (holds and condition.op == "arith.cmpi" and condition.attr == "eq"):
        return None
    here, there = condition.args
    if there is b.position(b.domain.axes):
        here, there = there, here
    return there if here is b.position(b.domain.axes) and not there.varies_in_row else None


def _factorize(b: Builder, x: Expr) -> _Product:
    product = _Product()

    def take(x: Expr, divides: bool) -> None:
        masked = _as_mask(x)
        if not x.has_exp or len(product.above) + len(product.below) > _MAX_FACTORS:
            (product.below if divides else product.above).append(x)
        elif x.op in (MUL, DIV):
            take(x.args[0], divides)
            take(x.args[1], divides != (x.op == DIV))
        elif x.op == NEG:
            product.above.append(b.constant(-1))
            take(x.args[0], divides)
        elif masked and (not divides or masked[0] in product.masks):
            if masked[0] not in product.masks:
                product.masks.append(masked[0])
            take(masked[1], divides)
        else:
            (product.below if divides else product.above).append(x)

    take(x, False)
    # A divisor may be under a mask that was found after it.
    divisors, product.below = product.below, []
    for divisor in divisors:
        take(divisor, True)

    positions = [position for mask in product.masks if (position := _hit_position(b, mask))]
    for factor in [each for each in product.above if each.has_exp]:
        alike = [factor, *(b.gather(factor, there) for there in positions if factor.varies_in_row)]
        if twin := next((each for each in alike if each in product.below), None):
            product.above.remove(factor)
            product.below.remove(twin)
    return product


def _multiply(b: Builder, product: _Product) -> Expr:
    """Weights come first, so that one of 0 is seen to silence its exponential."""
    above = sorted(product.above, key=lambda x: x.has_exp)
    result = reduce(partial(b.apply, MUL), above) if above else b.constant(1)
    if product.below:
        result = b.apply(DIV, result, reduce(partial(b.apply, MUL), product.below))
    for condition, holds in product.masks:
        result = b.select(condition, *((result, b.constant(0))[:: 1 if holds else -1]))
    return result


def cancel(b: Builder, x: Expr) -> Expr:
    """Simplifies a product or a quotient, or the sum of one along the row."""
    if x.op != SUM:
        return _multiply(b, _factorize(b, x))
    term, inside, outside = _factorize(b, x.args[0]), _Product(), _Product()
    for factor in term.above:
        (inside if factor.varies_in_row else outside).above.append(factor)
    for factor in term.below:
        (inside if factor.varies_in_row else outside).below.append(factor)
    for mask in term.masks:
        (inside if mask[0].varies_in_row else outside).masks.append(mask)
    outside.above.append(b.apply(SUM, _multiply(b, inside)))
    return _multiply(b, outside)
