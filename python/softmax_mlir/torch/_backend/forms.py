"""How a node of the graph is computed in a row program."""

import math
import operator
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeAlias, TypeVar

import torch
from torch.fx import Node
from torch.fx.experimental.symbolic_shapes import guard_or_false

from .domain import shape_of, to_size
from .scalars import Expr, Number

aten, prims = torch.ops.aten, torch.ops.prims

CAST = prims.convert_element_type.default
MATMULS = (aten.mm.default, aten.bmm.default)
PRODUCTS = (*MATMULS, aten.addmm.default, aten.baddbmm.default)
RESHAPES = (
    aten.view.default,
    aten._unsafe_view.default,
    aten.reshape.default,
    aten.unsqueeze.default,
    aten.squeeze.default,
    aten.squeeze.dim,
    aten.squeeze.dims,
)
EXPONENTIALS = (
    aten.exp.default,
    aten.exp2.default,
    aten.expm1.default,
    aten.pow.Scalar,
    aten.sigmoid.default,
    aten.cosh.default,
    aten.sinh.default,
)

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
    """A tensor, with the result's dimension that each of its own follows."""

    node: Node
    dims: tuple[int, ...]


# A bare node is a symbolic number.
Argument: TypeAlias = Operand | Position | Extent | Node | Number


@dataclass
class Form:
    """`compute` takes a builder and an expression for each of `args`."""

    args: Sequence[Argument]
    compute: Callable[..., Expr]
    # The type that it computes in, if that is not the result's.
    dtype: torch.dtype | None = None

    @property
    def operands(self) -> list[Operand]:
        return [arg for arg in self.args if isinstance(arg, Operand)]


def is_tensor(arg: Any) -> bool:
    return isinstance(arg, Node) and isinstance(arg.meta.get("val"), torch.Tensor)


def is_cpu_scalar(node: Node) -> bool:
    """PyTorch mixes these with the tensors of any device. Dynamo makes one of a dynamic float."""
    return is_tensor(node) and node.meta["val"].is_cpu and not shape_of(node)


def only_moves(node: Node) -> bool:
    """Whether a node is a view or a copy of its first argument."""
    return node.target is aten.clone.default or getattr(node.target, "is_view", False)


def fix(sizes: Sequence[Any], most: float = math.inf) -> list[int]:
    """Makes sizes static, with guards. It adds none if one is out of range."""
    hints = [size if isinstance(size, int) else size.node.hint for size in sizes]
    if not all(hint and hint <= most for hint in hints):
        raise Unsupported
    return [int(size) for size in sizes]


def number_of(arg: Node | Number) -> Number | None:
    """Also sees a symbolic number that a guard has made a constant."""
    if not isinstance(arg, Node):
        return arg
    value = arg.meta["val"]
    if isinstance(value, torch.SymFloat | torch.SymInt) and value.node.expr.is_number:
        return float(value.node.expr) if isinstance(value, torch.SymFloat) else int(value)
    return value if isinstance(value, bool | int | float) else None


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
    # Sizes that a guard has found equal may still be written differently.
    sizes = zip(arg.meta["val"].shape, result.meta["val"].shape[first:], strict=False)
    if first < 0 or not all(
        to_size(n) in (1, to_size(size)) or guard_or_false(n == size) for n, size in sizes
    ):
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


# For each op, a function of its node and its arguments that gives its form.
DESCRIPTIONS: dict[Any, Callable[..., Form]] = {}

Describe = TypeVar("Describe", bound=Callable[..., Form])


def describes(*ops: Any) -> Callable[[Describe], Describe]:
    def register(describe: Describe) -> Describe:
        DESCRIPTIONS.update(dict.fromkeys(ops, describe))
        return describe

    return register
