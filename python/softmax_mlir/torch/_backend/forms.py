"""How a node of the graph is computed in a row program."""

import operator
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeAlias, TypeVar

import torch
from torch.fx import Node

from .domain import Domain, Placement, flatten, shape_of
from .scalars import Expr, Number

aten, prims = torch.ops.aten, torch.ops.prims

CAST = prims.convert_element_type.default
MATMULS = (aten.mm.default, aten.bmm.default)
PRODUCTS = (*MATMULS, aten.addmm.default, aten.baddbmm.default)

# In `Operand.dims`: the operand's dimension lies along the row, or has size 1.
ALONG_ROW, UNIT = -1, -2


class Unsupported(Exception):
    """The node stays with Inductor."""


class Position(NamedTuple):
    """As an argument: the element's position along a dimension of the result."""

    dim: int


class Extent(NamedTuple):
    """As an argument: the size of a dimension of the result."""

    dim: int


class Operand(NamedTuple):
    """A tensor, with the result's dimension that each of its own follows; None for a reshape."""

    node: Node
    dims: tuple[int, ...] | None

    def place(self, domain: Domain, result: Placement) -> Placement | None:
        """Where the operand lies, if the result lies at `result`."""
        shape = shape_of(self.node)
        if self.dims is None:
            return domain.group(flatten(result), shape)
        along: Placement | None = ()
        if reduced := tuple(n for n, dim in zip(shape, self.dims, strict=True) if dim == ALONG_ROW):
            along = domain.group(domain.axes, reduced) if domain.is_per_row(result) else None
        if along is None:
            return None
        rest = iter(along)
        return tuple(
            next(rest) if dim == ALONG_ROW else () if dim == UNIT else result[dim]
            for dim in self.dims
        )

    def place_result(self, domain: Domain, own: Placement, result: Node) -> Placement | None:
        """Where `result` lies, if the operand lies at `own`. A broadcast goes along the row."""
        shape = shape_of(result)
        if self.dims is None:
            return domain.group(flatten(own), shape)
        known = {dim: dims for dim, dims in zip(self.dims, own, strict=True) if dim >= 0}
        free = [dim for dim, size in enumerate(shape) if dim not in known and size != 1]
        if free:
            along = domain.group(domain.axes, tuple(shape[dim] for dim in free))
            if along is None or not domain.is_per_row(own):
                return None
            known.update(zip(free, along, strict=True))
        placement = tuple(known.get(dim, ()) for dim in range(len(shape)))
        return placement if self.place(domain, placement) == own else None


# A bare node is a symbolic number.
Argument: TypeAlias = Operand | Position | Extent | Node | Number


@dataclass
class Form:
    """`compute` takes a builder and an expression for each of `args`.

    The other fields say how the result's magnitude follows from its operands'.
    """

    args: Sequence[Argument]
    compute: Callable[..., Expr]
    # The result is proportional to each of these, and inversely so to each divisor.
    factors: Sequence[Any] = ()
    divisors: Sequence[Any] = ()
    # The result is their sum or difference.
    terms: Sequence[Any] = ()
    is_view: bool = False
    is_exp: bool = False
    is_log: bool = False
    is_sum: bool = False

    @property
    def operands(self) -> list[Operand]:
        return [arg for arg in self.args if isinstance(arg, Operand)]


def is_tensor(arg: Any) -> bool:
    return isinstance(arg, Node) and isinstance(arg.meta.get("val"), torch.Tensor)


def is_cpu_scalar(node: Node) -> bool:
    """PyTorch mixes these with the tensors of any device. Dynamo makes one of a dynamic float."""
    return is_tensor(node) and node.meta["val"].is_cpu and not shape_of(node)


def follow(operand: Node, dims: Sequence[int]) -> Operand:
    shape = shape_of(operand)
    return Operand(operand, tuple(UNIT if n == 1 else d for n, d in zip(shape, dims, strict=True)))


def broadcast(arg: Any, result: Node) -> Argument:
    """An argument of an elementwise op."""
    if not is_tensor(arg):
        if isinstance(arg, Node | bool | int | float):
            return arg
        raise Unsupported
    own, shape = shape_of(arg), shape_of(result)
    first = len(shape) - len(own)
    if first < 0 or any(n not in (1, size) for n, size in zip(own, shape[first:], strict=True)):
        raise Unsupported
    return follow(arg, range(first, len(shape)))


def literal_of(arg: Any) -> Any:
    """The numbers in a `torch.tensor(...)` of the traced code, as `tolist` gives them."""
    if not (is_tensor(arg) and arg.target is aten.lift_fresh_copy.default):
        return None
    if arg.args[0].op != "get_attr" or len(shape_of(arg)) > 1:
        return None
    constant = operator.attrgetter(arg.args[0].target)(arg.graph.owning_module)
    with torch.utils._python_dispatch._disable_current_modes():
        return constant.tolist() if type(constant) is torch.Tensor else None


def constant_of(arg: Any) -> Number | None:
    """The one value that a number or a filled tensor has, before any rounding."""
    while isinstance(arg, Node):
        if arg.target is aten.full.default:
            arg = arg.args[1]
        elif arg.target in (aten.scalar_tensor.default, aten.expand.default, aten.permute.default):
            arg = arg.args[0]
        else:
            arg = literal_of(arg)
    return arg if isinstance(arg, bool | int | float) else None


# For each op, a function of its node and its arguments that gives its forms.
DESCRIPTIONS: dict[Any, Callable[..., Form | list[Form]]] = {}

Describe = TypeVar("Describe", bound=Callable[..., Form | list[Form]])


def describes(*ops: Any) -> Callable[[Describe], Describe]:
    def register(describe: Describe) -> Describe:
        DESCRIPTIONS.update(dict.fromkeys(ops, describe))
        return describe

    return register
