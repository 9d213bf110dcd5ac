"""The body of a row program, as expressions for one element."""

import ctypes
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import torch
from torch.fx import Node

from .domain import Domain, Placement, flatten

Number = bool | int | float

ADD, SUB, MUL, DIV, NEG = (f"arith.{name}f" for name in ("add", "sub", "mul", "div", "neg"))
SELECT, EXP, LOG = "arith.select", "math.exp", "math.log"
SUM, MAX, GATHER, DOT = "softmax.sum", "softmax.max", "softmax.gather", "softmax.dot"
# Of an index and its bounds. It stands for the index, so whatever uses that keeps the check.
CHECK = "softmax.check_index"


class Load(NamedTuple):
    """An input of a program. The node gives a tensor, or a symbolic number."""

    node: Node
    placement: Placement


class Expr:
    """An MLIR op, or one of "constant", "load", "cast", "index" and "size".

    A builder makes each expression once, so equal ones are the same object.
    """

    def __init__(
        self, op: str, dtype: torch.dtype, args: tuple["Expr", ...], attr: Any, axes: Sequence[int]
    ) -> None:
        self.op, self.dtype, self.args, self.attr = op, dtype, args, attr
        reduces = op in (SUM, MAX, GATHER)
        own = flatten(attr.placement) if op == "load" else [attr] if op == "index" else []
        self.varies_in_row: bool = not reduces and (
            any(dim in axes for dim in own) or any(arg.varies_in_row for arg in args)
        )
        self.height: int = 1 + max((arg.height for arg in args), default=0)
        self.has_exp: bool = op == EXP or any(arg.has_exp for arg in args)
        self.loads: frozenset[Load] = frozenset([attr] if op == "load" else []).union(
            *(arg.loads for arg in args)
        )
        self.reductions: frozenset[Expr] = frozenset([self] if reduces else []).union(
            *(arg.reductions for arg in args)
        )

    def is_constant(self, value: Number) -> bool:
        return self.op == "constant" and self.attr == value


def walk(roots: Sequence[Expr]) -> Iterator[Expr]:
    """Each expression under `roots` once, after its arguments."""
    seen: set[Expr] = set()
    stack = [(root, False) for root in reversed(roots)]
    while stack:
        expr, is_ready = stack.pop()
        if is_ready:
            yield expr
        elif expr not in seen:
            seen.add(expr)
            stack.append((expr, True))
            stack.extend((arg, False) for arg in reversed(expr.args))


class Builder:
    """Makes the expressions of one domain. All floats are computed in the domain's type."""

    def __init__(self, domain: Domain) -> None:
        self.domain, self.float = domain, domain.dtype
        self._made: dict[tuple[Any, ...], Expr] = {}

    def make(self, op: str, dtype: torch.dtype, *args: Expr, attr: Any = None) -> Expr:
        # As numbers, -0 would equal 0 and a NaN would not equal itself.
        key = (op, dtype, args, repr(attr) if op == "constant" else attr)
        if key not in self._made:
            self._made[key] = Expr(op, dtype, args, attr, self.domain.axes)
        return self._made[key]

    def apply(self, op: str, *args: Expr) -> Expr:
        """An op whose result has the type of its operands."""
        if op == LOG and args[0].op == EXP:
            return args[0].args[0]
        return self.make(op, args[0].dtype, *args)

    def constant(self, value: Number, dtype: torch.dtype | None = None) -> Expr:
        dtype = dtype or self.float
        if dtype == torch.bool:
            value = bool(value)
        elif not dtype.is_floating_point:
            value = int(value)
        else:
            dtype = self.float
            value = float(value) if dtype == torch.float64 else ctypes.c_float(value).value
        return self.make("constant", dtype, attr=value)

    def load(self, node: Node, placement: Placement, dtype: torch.dtype) -> Expr:
        return self.convert(self.make("load", dtype, attr=Load(node, placement)), dtype)

    def convert(self, x: Expr, dtype: torch.dtype) -> Expr:
        """To the type in which `dtype` is computed, so with no rounding to half precision."""
        dtype = self.float if dtype.is_floating_point else dtype
        if x.dtype == dtype:
            return x
        if dtype == torch.bool:
            return self.compare("ne", x, self.constant(0, x.dtype))
        if x.op == "constant":
            return self.constant(x.attr, dtype)
        return self.make("cast", dtype, x)

    def round(self, x: Expr, dtype: torch.dtype) -> Expr:
        """To the nearest value that a tensor of `dtype` can hold."""
        x = self.convert(x, dtype)
        if not dtype.is_floating_point or dtype == self.float:
            return x
        if x.op == "constant":
            with torch.utils._python_dispatch._disable_current_modes():
                return self.constant(
                    torch.tensor(x.attr, dtype=x.dtype, device="cpu").to(dtype).item()
                )
        return self.make("cast", self.float, self.make("cast", dtype, x))

    def compare(self, predicate: str, x: Expr, y: Expr) -> Expr:
        if x.dtype.is_floating_point:
            op, prefix = "arith.cmpf", "u" if predicate == "ne" else "o"
        else:
            sign = "u" if x.dtype == torch.bool else "s"
            op, prefix = "arith.cmpi", "" if predicate in ("eq", "ne") else sign
        return self.make(op, torch.bool, x, y, attr=prefix + predicate)

    def invert(self, x: Expr) -> Expr:
        return self.apply("arith.xori", x, self.constant(-1, x.dtype))

    def select(self, condition: Expr, yes: Expr, no: Expr) -> Expr:
        return self.make(SELECT, yes.dtype, condition, yes, no)

    def count(self, dims: Sequence[int]) -> Expr:
        """The product of the sizes of `dims`."""
        total = self.constant(1, torch.int64)
        for dim in dims:
            total = self.apply("arith.muli", total, self.make("size", torch.int64, attr=dim))
        return total

    def position(self, dims: Sequence[int]) -> Expr:
        """The element's number along `dims`, of which the last is the fastest."""
        if not dims:
            return self.constant(0, torch.int64)
        last = self.make("index", torch.int64, attr=dims[-1])
        if len(dims) == 1:
            return last
        start = self.apply("arith.muli", self.position(dims[:-1]), self.count(dims[-1:]))
        return self.apply("arith.addi", start, last)

    def gather(self, x: Expr, position: Expr) -> Expr:
        """`x` at one position of the row.

        Only what comes before the exponentials and reductions is gathered, and the rest is
        computed again from that. The compiler then sees the exponent, and needs no second sweep.
        """
        copies: dict[Expr, Expr] = {}

        def visit(x: Expr) -> Expr:
            if not x.varies_in_row:
                return x
            if x not in copies:
                varying = [arg.dtype for arg in x.args if arg.varies_in_row]
                scales = x.op in (MUL, DIV) and len(varying) == 1
                if (x.has_exp or x.reductions or scales) and {*varying} <= {self.float, torch.bool}:
                    copies[x] = self.make(x.op, x.dtype, *map(visit, x.args), attr=x.attr)
                else:
                    found = self.make(GATHER, self.float, self.convert(x, self.float), position)
                    copies[x] = self.convert(found, x.dtype)
            return copies[x]

        if not x.varies_in_row:
            return self.make(GATHER, x.dtype, x, position)
        return visit(x)
