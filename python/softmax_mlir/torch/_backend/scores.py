"""Lowers what surrounds the two products of attention, over a domain that contracts."""

import math
from collections.abc import Sequence
from typing import Any

import sympy
import torch
from torch.fx import Node

from .domain import Domain, Placement, Size, dtype_of, flatten, shape_of
from .forms import CAST, Argument, Form, Unsupported, aten, constant_of, is_tensor
from .regions import Home, Region, Regions
from .scalars import ADD, DIV, DOT, EXP, MAX, MUL, SUB, SUM, Expr, Load, Number

_COPIES = (aten.clone.default, aten.repeat.default)
_SCALINGS = {aten.mul.Tensor: 1, aten.mul.Scalar: 1, aten.div.Tensor: -1, aten.div.Scalar: -1}


class Split(Exception):
    """A reshape asks to start again, with a dimension of the domain as two."""

    def __init__(self, dim: int, outer: Size, inner: Size) -> None:
        self.dim, self.sizes = dim, [outer, inner]


def _divide(x: Size, y: Size) -> Size | None:
    quotient = sympy.sympify(x) / y
    if not quotient.is_integer:
        return None
    return int(quotient) if quotient.is_number else quotient


def _number_of(arg: Any) -> Number | None:
    """Also sees a symbolic scale that has become a constant with the head size."""
    value = arg.meta.get("val") if isinstance(arg, Node) else None
    if isinstance(value, torch.SymFloat | torch.SymInt) and value.node.expr.is_number:
        return float(value.node.expr) if isinstance(value, torch.SymFloat) else int(value)
    return constant_of(arg)


def _may_move(factor: float, dtype: torch.dtype) -> bool:
    """Whether a dot product stays in range without this factor of an operand."""
    return math.isfinite(factor) and (dtype == torch.float16 or 2**-8 <= abs(factor) <= 2**8)


def _unpad(node: Node) -> Node | None:
    """The mask that PyTorch has padded and cut again, to align its rows."""
    if node.target is not aten.slice.Tensor or node.args[2:3] != (0,):
        return None
    padded = node.args[0]
    if padded.target is not aten.constant_pad_nd.default or list(padded.args[1][::2]) != [0]:
        return None
    is_whole = shape_of(padded.args[0]) == shape_of(node) and node.args[4:] in ((), (1,))
    return padded.args[0] if is_whole else None


class Scores(Region):
    """The domain is the dimensions of the rows, then the key, the depth and the features.

    `product` is the matmul that gives the scores, if the graph has one, and `between` holds the
    nodes from that to the second matmul.
    """

    def __init__(
        self, domain: Domain, regions: Regions, product: Node | None, between: frozenset[Node]
    ) -> None:
        super().__init__(domain, regions)
        self._product, self._between = product, between
        self.key, (self.depth, self.features) = domain.axes, ((dim,) for dim in domain.side)

    def read(self, node: Node, placement: Placement) -> Expr:
        return self._read(node, placement, reuses=False, depth=0)

    def read_broadcast(self, node: Node, placement: Placement) -> Expr:
        """A tensor that broadcasts to scores that lie at `placement`."""
        shape = shape_of(node)
        own = zip(shape, placement[len(placement) - len(shape) :], strict=True)
        value = self.read(node, tuple(() if size == 1 else dims for size, dims in own))
        return self.b.convert(value, self.b.float)

    def dot(self, query: Load, key: Load, scale: float) -> Expr:
        (q, of_query), (k, of_key) = (self._trace(each, scales=True) for each in (query, key))
        product = self.b.make(DOT, self.b.float, q, k)
        scale *= of_query * of_key
        return product if scale == 1 else self.b.apply(MUL, product, self.b.constant(scale))

    def match_softmax(self, p: Expr) -> tuple[Expr, bool]:
        """The score under `p`, and whether a row of -inf gives zeros in place of NaN."""
        b, guard = self.b, None
        if p.op == "arith.select" and p.args[1].is_constant(0):
            guard, _, p = p.args
        if p.op != DIV or p.args[0].op != EXP or p.args[1] is not b.apply(SUM, p.args[0]):
            raise Unsupported
        score = p.args[0].args[0]
        if score.op == SUB and score.args[1] is b.apply(MAX, score.args[0]):
            score = score.args[0]
        # What `aten._safe_softmax` decomposes into.
        is_seen = b.convert(b.invert(b.compare("eq", score, b.constant(-math.inf))), b.float)
        is_blind = b.invert(b.convert(b.apply(SUM, is_seen), torch.bool))
        if score.reductions or guard not in (None, is_blind):
            raise Unsupported
        return score, guard is not None

    def divide_first(self, weights: Expr, product: Load, quotient: Node) -> tuple[Expr, Load]:
        """Turns `(weights @ v) / total` into `(weights / total) @ v`, with the same result."""
        node, placement = product
        while node is not quotient.args[0]:
            if len(node.users) != 1:
                raise Unsupported
            (node,) = node.users
            operand = self._magnitudes.forms[node][0].operands[0]
            if (found := operand.place_result(self.domain, placement, node)) is None:
                self._ask_for_split(flatten(placement), shape_of(node))
                raise Unsupported
            placement = found
        if shape_of(node) != shape_of(quotient):
            raise Unsupported
        total = self.read_broadcast(quotient.args[1], placement)
        return self.b.apply(DIV, weights, total), Load(quotient, placement)

    def attend(self, score: Expr, value: Load, result: Load, is_safe: bool) -> tuple[Node, Home]:
        """The last node that only moves or rounds the result, which is written in its layout."""
        b = self.b
        node, placement = self._follow(result)
        # Tensor cores round the probabilities to the values' type.
        v, _ = self._trace(value, scales=False, least_bytes=dtype_of(node).itemsize)
        e = b.apply(EXP, score)
        total = b.apply(SUM, e)
        mean = b.apply(SUM, b.apply(MUL, b.apply(DIV, e, total), b.convert(v, b.float)))
        if is_safe:
            mean = b.select(b.compare("eq", total, b.constant(0)), b.constant(0), mean)
        return node, Home(self, placement, mean)

    def _moves(self, node: Node) -> bool:
        forms = self._magnitudes.forms.get(node)
        return bool(forms and (forms[0].is_view or node.target in _COPIES))

    def _trace(self, load: Load, scales: bool, least_bytes: int = 0) -> tuple[Expr, float]:
        """The tensor behind views, copies and widening, and the constant it is multiplied by."""
        (node, placement), factor = load, 1.0
        needed = set(flatten(placement)) & {*self.key, *self.domain.side}
        while node in self._magnitudes.forms:
            source, step = node.args[0], 1.0
            if not is_tensor(source) or not dtype_of(source).is_floating_point:
                break
            if node.target in _SCALINGS and scales:
                number = _number_of(node.args[1])
                if not number or not _may_move(number, dtype_of(source)):
                    break
                step = number ** _SCALINGS[node.target]
            elif node.target is CAST:
                if not least_bytes <= dtype_of(source).itemsize < dtype_of(node).itemsize:
                    break
            elif not self._moves(node):
                break
            chosen = self._choose_form(node, placement)
            if not chosen or not needed <= set(flatten(chosen[1][0])):
                break
            node, placement, factor = source, chosen[1][0], factor * step
        return self.b.make("load", dtype_of(node), attr=Load(node, placement)), factor

    def _follow(self, result: Load) -> Load:
        node, placement = result
        while len(node.users) == 1:
            (user,) = node.users
            rounds = user.target is CAST and user in self._magnitudes.forms
            rounds = rounds and dtype_of(user).itemsize < dtype_of(node).itemsize
            if not (rounds or self._moves(user)) or self._magnitudes.is_backward(user):
                break
            operand = self._magnitudes.forms[user][0].operands[0]
            found = operand.place_result(self.domain, placement, user)
            if found is None or set(flatten(found)) != set(flatten(placement)):
                break
            node, placement = user, found
            if not self._magnitudes.forms[user][0].is_view:
                result = Load(node, placement)
        return result

    def _choose_form(self, node: Node, placement: Placement) -> tuple[Form, list[Any]] | None:
        chosen = super()._choose_form(node, placement)
        for form in () if chosen else self._magnitudes.forms.get(node, ()):
            for operand in form.operands:
                if operand.dims is None:
                    self._ask_for_split(flatten(placement), shape_of(operand.node))
        return chosen

    def _ask_for_split(self, dims: Sequence[int], shape: Sequence[Size]) -> None:
        """Finds the first dimension of the rows that straddles two of `shape`."""
        rest = list(dims)
        for size in shape:
            while size != 1 and rest:
                dim = rest.pop(0)
                if (quotient := _divide(size, self.domain.sizes[dim])) is None:
                    inner = _divide(self.domain.sizes[dim], size)
                    if inner is not None and dim < self.key[0]:
                        raise Split(dim, size, inner)
                    return
                size = quotient

    def _read_number(self, arg: Argument, placement: Placement) -> Expr:
        number = _number_of(arg) if isinstance(arg, Node) else None
        return super()._read_number(arg if number is None else number, placement)

    def _inline(self, node: Node, placement: Placement, reuses: bool, depth: int) -> Expr | None:
        if node is self._product:
            return self._multiply(node, placement)
        if (mask := _unpad(node)) is not None:
            return self._read(mask, placement, reuses, depth)
        if node in self._regions.homes or node not in self._magnitudes.forms:
            return None
        value = self.compute(node, placement, reuses, depth)
        if not value or node in self._between:
            return value
        is_cheap = not (value.reductions or value.has_exp) and self._pays(node, placement, value)
        return value if is_cheap else None

    def _multiply(self, node: Node, placement: Placement) -> Expr:
        """A matmul, which may add its first argument."""
        *addends, left, right = node.args
        *batch, rows, columns = placement
        alpha, beta = node.kwargs.get("alpha", 1), node.kwargs.get("beta", 1)
        if self.key not in (rows, columns) or isinstance(alpha, Node) or isinstance(beta, Node):
            raise Unsupported
        loads = Load(left, (*batch, rows, self.depth)), Load(right, (*batch, self.depth, columns))
        query, key = loads if columns == self.key else reversed(loads)
        score = self.dot(query, key, alpha)
        if not addends or beta == 0:
            return score
        bias = self.read_broadcast(addends[0], placement)
        if beta != 1:
            bias = self.b.apply(MUL, bias, self.b.constant(beta))
        return self.b.apply(ADD, score, bias)
