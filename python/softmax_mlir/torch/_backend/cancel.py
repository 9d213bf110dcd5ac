"""Cancels the factors that autograd divides by and then multiplies by again.

The gradient of `log(p)` is `g / p`, and that of the exponential in `p` multiplies by it. Both
are 0 where `p` has underflowed. Their quotient is not for the compiler to simplify, since it
keeps the meaning of what it is given; here it is known to be a derivative.
"""

from collections.abc import Container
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


class _Canceller:
    def __init__(self, b: Builder, ratios: Container[Expr]) -> None:
        self._b, self._ratios = b, ratios

    def factorize(self, x: Expr) -> _Product:
        product = _Product()
        self._take(product, x, divides=False)
        self._strike(product)
        # A probability is safe as a factor, so it stays whole unless a part of it cancels.
        for ratio in [each for each in product.above if each in self._ratios]:
            if ratio in product.above:
                trial = _Product([*product.above], [*product.below], [*product.masks])
                trial.above.remove(ratio)
                self._take(trial, ratio, divides=False, opens=True)
                product = trial if self._strike(trial) else product
        return product

    def _take(self, product: _Product, x: Expr, divides: bool, opens: bool = False) -> None:
        masked = _as_mask(x)
        is_whole = not x.has_exp or (x in self._ratios and not (divides or opens))
        if is_whole or len(product.above) + len(product.below) > _MAX_FACTORS:
            (product.below if divides else product.above).append(x)
        elif x.op in (MUL, DIV):
            self._take(product, x.args[0], divides, opens)
            self._take(product, x.args[1], divides != (x.op == DIV), opens)
        elif x.op == NEG:
            product.above.append(self._b.constant(-1))
            self._take(product, x.args[0], divides, opens)
        elif masked and (not divides or masked[0] in product.masks):
            if masked[0] not in product.masks:
                product.masks.append(masked[0])
            self._take(product, masked[1], divides, opens)
        else:
            (product.below if divides else product.above).append(x)

    def _strike(self, product: _Product) -> bool:
        """Removes the factors that are both above and below, and tells whether there were any."""
        # A divisor may be under a mask that was found after it.
        divisors, product.below = product.below, []
        for divisor in divisors:
            self._take(product, divisor, divides=True)

        count = len(product.below)
        positions = [there for mask in product.masks if (there := _hit_position(self._b, mask))]
        for factor in [each for each in product.above if each.has_exp]:
            picked = [self._b.gather(factor, there) for there in positions if factor.varies_in_row]
            if twin := next((each for each in (factor, *picked) if each in product.below), None):
                product.above.remove(factor)
                product.below.remove(twin)
        return len(product.below) < count


def _multiply(b: Builder, product: _Product) -> Expr:
    """Weights come first, so that one of 0 is seen to silence its exponential."""
    above = sorted(product.above, key=lambda x: x.has_exp)
    result = reduce(partial(b.apply, MUL), above) if above else b.constant(1)
    if product.below:
        result = b.apply(DIV, result, reduce(partial(b.apply, MUL), product.below))
    for condition, holds in product.masks:
        result = b.select(condition, *((result, b.constant(0))[:: 1 if holds else -1]))
    return result


def cancel(b: Builder, x: Expr, ratios: Container[Expr]) -> Expr:
    """Simplifies a product or a quotient, or the sum of one along the row.

    `ratios` are the values in which exponentials balance, such as probabilities.
    """
    factorize = _Canceller(b, ratios).factorize
    if x.op != SUM:
        return _multiply(b, factorize(x))
    term, inside, outside = factorize(x.args[0]), _Product(), _Product()
    for factor in term.above:
        (inside if factor.varies_in_row else outside).above.append(factor)
    for factor in term.below:
        (inside if factor.varies_in_row else outside).below.append(factor)
    for mask in term.masks:
        (inside if mask[0].varies_in_row else outside).masks.append(mask)
    outside.above.append(b.apply(SUM, _multiply(b, inside)))
    return _multiply(b, outside)
