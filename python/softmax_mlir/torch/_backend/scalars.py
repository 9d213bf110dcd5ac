"""The body of a row program, as expressions for one element."""

import ctypes
from collections.abc import Sequence
from typing import Any

import torch

from .domain import Domain

Number = bool | int | float

ADD, SUB, MUL, DIV, NEG = (f"arith.{name}f" for name in ("add", "sub", "mul", "div", "neg"))
SELECT, EXP, EXP2, LOG = "arith.select", "math.exp", "math.exp2", "math.log"
SUM, MAX, GATHER, DOT = "softmax.sum", "softmax.max", "softmax.gather", "softmax.dot"
# Of an index and its bounds. It stands for the index, so whatever uses that keeps the check.
CHECK = "softmax.check_index"


def scalar_dtype(value: Any) -> torch.dtype:
    if isinstance(value, bool | torch.SymBool):
        return torch.bool
    return torch.int64 if isinstance(value, int | torch.SymInt) else torch.float64


class Expr:
    """An MLIR op, or one of "constant", "load", "cast", "index" and "size".

    A builder makes each expression once, so equal ones are the same object.
    """

    def __init__(self, op: str, dtype: torch.dtype, args: tuple["Expr", ...], attr: Any) -> None:
        self.op, self.dtype, self.args, self.attr = op, dtype, args, attr

    def is_constant(self, value: Number) -> bool:
        return self.op == "constant" and self.attr == value


class Builder:
    """Makes the expressions of one domain. All floats are computed in the domain's type.

    It `is_late` once an exponential or a reduction has gone into them, also in an earlier node.
    A cast that `is_deliberate` rounds even then.
    """

    def __init__(self, domain: Domain, is_late: bool = False, is_deliberate: bool = False) -> None:
        self.is_late, self.is_deliberate = is_late, is_deliberate
        self.domain, self.float = domain, domain.dtype
        self._made: dict[tuple[Any, ...], Expr] = {}

    def make(self, op: str, dtype: torch.dtype, *args: Expr, attr: Any = None) -> Expr:
        self.is_late |= op in (EXP, EXP2, SUM, MAX, GATHER)
        # As numbers, -0 would equal 0 and a NaN would not equal itself.
        key = (op, dtype, args, repr(attr) if op == "constant" else attr)
        if key not in self._made:
            self._made[key] = Expr(op, dtype, args, attr)
        return self._made[key]

    def apply(self, op: str, *args: Expr) -> Expr:
        """An op whose result has the type of its operands."""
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

    def load(self, number: int, dtype: torch.dtype) -> Expr:
        return self.convert(self.make("load", dtype, attr=number), dtype)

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
        return self.make("cast", self.float, self.make("cast", dtype, x, attr=self.is_deliberate))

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
