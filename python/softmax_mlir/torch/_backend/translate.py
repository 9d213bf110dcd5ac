"""Describes a graph to the compiler, node by node.

The text is never run. What the compiler leaves of it stays with Inductor, as the nodes that it
was written from. A tensor has its dimensions in the order of its memory, so that a transpose is
no op at all, and a program's result has the strides that PyTorch expects.
"""

import contextlib
import inspect
import operator
from collections.abc import Sequence
from typing import Any, NamedTuple

import torch
from torch.fx import Graph, Node

from . import elementwise, structured  # noqa: F401 (they fill DESCRIPTIONS)
from .carriers import find_call, find_label, find_role, list_tensors
from .domain import Domain, dtype_of, flatten, is_dense, memory_order, shape_of
from .emit import TYPES
from .forms import (
    ALONG_ROW,
    DESCRIPTIONS,
    MATMULS,
    Argument,
    Extent,
    Form,
    Operand,
    Position,
    Unsupported,
    aten,
    is_cpu_scalar,
    is_tensor,
    number_of,
)
from .fused import FUSED, Attention, Placement, match_fused
from .phases import Phases
from .products import find_wide_values, fix_head_sizes
from .roundings import find_roundings
from .scalars import Builder, Expr, scalar_dtype
from .text import Dims, Text, Value

_RESHAPES = (
    aten.view.default,
    aten._unsafe_view.default,
    aten.unsqueeze.default,
    aten.squeeze.default,
    aten.squeeze.dim,
    aten.squeeze.dims,
)
# These give their first argument again where they keep its shape.
_ALIASES = (
    *_RESHAPES,
    aten.alias.default,
    aten.detach.default,
    aten.expand.default,
    aten.slice.Tensor,
)


class Described(NamedTuple):
    """A node as a value, whose dimension k is the node's `order[k]`."""

    value: Value
    order: Sequence[int]
    # The number of the entry that gives the value, unless one of our own ops does.
    entry: int | None


class Entry(NamedTuple):
    """An op of the text: the node that it stands for, and those for its first operands."""

    node: Node
    reads: Sequence[Node]


def _has_kernels(device: torch.device) -> bool:
    if device.type == "cuda":
        return not torch.version.hip and torch.cuda.get_device_capability(device) >= (8, 0)
    return bool(device.type == "cpu")


def _is_plain(node: Node) -> bool:
    """Whether the compiler can hold this tensor."""
    tensor = node.meta["val"]
    return tensor.layout == torch.strided and tensor.dtype in TYPES and 0 not in shape_of(node)


def _can_run(node: Node, operands: Sequence[Node]) -> bool:
    device = node.meta["val"].device
    return (
        _has_kernels(device)
        and all(map(_is_plain, [node, *operands]))
        and all(x.meta["val"].device == device or is_cpu_scalar(x) for x in operands)
    )


def _shows_its_strides(node: Node) -> bool:
    """Whether a copy could not stand in for this view."""
    return bool(getattr(node.target, "is_view", False)) and any(
        user.op == "output" or "as_strided" in str(user.target) or _shows_its_strides(user)
        for user in node.users
    )


def _find_form(node: Node) -> Form:
    describe = DESCRIPTIONS.get(node.target)
    if not describe or (_shows_its_strides(node) and node.target is not aten.expand.default):
        raise Unsupported
    try:
        inspect.signature(describe).bind(node, *node.args, **node.kwargs)
    except TypeError as error:
        raise Unsupported from error
    form = describe(node, *node.args, **node.kwargs)
    if not _can_run(node, [operand.node for operand in form.operands]):
        raise Unsupported
    return form


class Translation:
    """With `is_broken`, the graph ends at a graph break, and its results may not be the user's."""

    def __init__(self, graph: Graph, is_broken: bool) -> None:
        self.phases = Phases(graph)
        self.described: dict[Node, Described] = {}
        self.entries: list[Entry] = []
        self.roundings = find_roundings(graph, self.phases.is_backward)
        self._text = Text()
        # What follows an exponential or a reduction, and so is computed without rounding.
        self._late: set[Node] = set()
        # What must stay although the graph does not return it.
        self._kept: list[Value] = []

        # A guard can make any size static, so all are added before any size is used.
        fix_head_sizes(graph, self.phases.is_backward)
        self._fused = {node for node in graph.nodes if self._is_taken(node)}
        self._wide_values = find_wide_values(graph)
        self.results: list[Node] = []
        for node in graph.nodes:
            self._visit(node)
        values = []
        for node in list_tensors(graph.output_node()):
            self.results.append(node)
            values.append(self.described[node].value)
            if is_broken and not self.phases.is_backward(node):
                self._text.place, self._text.marks = node.name, {}
                self._kept.append(
                    self._text.foreign("opaque", "graph break", values[-1:], [], (), torch.bool)
                )
        self.text = self._text.finish([*values, *self._kept])
        self.sizes = list(self._text.sizes)

    def _is_taken(self, node: Node) -> bool:
        if node.target not in FUSED or self.phases.is_backward(node):
            return False
        try:
            inputs = match_fused(node).inputs
        except Unsupported:
            return False
        return _can_run(next(iter(node.users)), [tensor for tensor, _ in inputs])

    def _begin(self, node: Node, reads: Sequence[Node]) -> int:
        """Lets the next op stand for `node`."""
        self.entries.append(Entry(node, reads))
        self._text.place = node.name
        self._text.marks = {"node": len(self.entries) - 1, "phase": self.phases.get(node)}
        return len(self.entries) - 1

    def _visit(self, node: Node) -> None:
        if not is_tensor(node):
            reads = list_tensors(node)
            is_tuple = all(user.target is operator.getitem for user in node.users)
            is_used = node.is_impure() or not (is_tuple or node.target is aten.sym_size.int)
            if reads and is_used and node.op != "output":
                self._kept.append(self._describe_foreign(node).value)
            return
        described = None
        for describe in (self._describe_view, self._describe_product, self._describe_form):
            with contextlib.suppress(Unsupported):
                described = described or describe(node)
        if find_call(node) in self._fused:
            described = self._describe_attention(node, match_fused(find_call(node)))
        self.described[node] = described or self._describe_foreign(node)
        if node.op != "placeholder" and node.is_impure():
            self._kept.append(self.described[node].value)

    def _describe_view(self, node: Node) -> Described:
        if node.target not in (*_ALIASES, aten.permute.default):
            raise Unsupported
        source = node.args[0]
        own = self.described[source]
        if not _can_run(node, [source]):
            raise Unsupported
        if source in self._late:
            self._late.add(node)
        if node.target is aten.permute.default:
            dims = [dim % len(own.order) for dim in node.args[1]]
            return own._replace(order=[dims.index(dim) for dim in own.order])
        if shape_of(node) == shape_of(source):
            return own
        if node.target not in _RESHAPES:
            raise Unsupported

        def drop_units(order: Sequence[int]) -> list[int]:
            return [dim for dim in order if shape_of(source)[dim] != 1]

        order = memory_order(node)
        if not (is_dense(source) and drop_units(own.order) == drop_units(memory_order(source))):
            if drop_units(own.order) != sorted(drop_units(own.order)):
                raise Unsupported
            order = sorted(order)
        shape = tuple(shape_of(node)[dim] for dim in order)
        if shape == own.value.shape:
            return own._replace(order=order)
        entry = self._begin(node, [source])
        return Described(self._text.reshape(own.value, shape), order, entry)

    def _place(self, node: Node, dims: Dims) -> tuple[Value, Dims]:
        """A tensor, given the domain's dimension for each of the node's."""
        own = self.described[node]
        return own.value, [dims[dim] for dim in own.order]

    def _describe_product(self, node: Node) -> Described:
        if node.target not in MATMULS or not _can_run(node, node.args):
            raise Unsupported
        if not dtype_of(node).is_floating_point:
            raise Unsupported
        left, right = node.args
        *batch, rows, columns, depth = range(len(shape_of(node)) + 1)
        operands = [
            self._place(left, [*batch, rows, depth]),
            self._place(right, [*batch, depth, columns]),
        ]
        entry, order = self._begin(node, node.args), memory_order(node)
        value = self._text.product((*shape_of(node), shape_of(left)[-1]), operands, order)
        return Described(value, order, entry)

    def _describe_number(self, node: Node) -> None:
        """A symbolic number is a tensor of rank 0."""
        if node not in self.described:
            entry = self._begin(node, [])
            value = self._text.foreign(
                "opaque", node.name, [], [], (), scalar_dtype(node.meta["val"])
            )
            self.described[node] = Described(value, (), entry)

    def _find_domain(self, node: Node, form: Form) -> tuple[Domain, dict[Any, int]]:
        """Also gives its dimension for each of the result's, and for `(ALONG_ROW, dim)`."""
        sizes: dict[Any, Any] = {}
        for source, dims in form.operands[:1]:
            for dim in self.described[source].order if ALONG_ROW in dims else ():
                if shape_of(source)[dim] != 1:
                    key = (ALONG_ROW, dim) if dims[dim] == ALONG_ROW else dims[dim]
                    sizes[key] = shape_of(source)[dim]
        for dim in memory_order(node):
            if shape_of(node)[dim] != 1:
                sizes.setdefault(dim, shape_of(node)[dim])
        axes = tuple(number for number, key in enumerate(sizes) if isinstance(key, tuple))
        dtype = torch.float64 if (form.dtype or dtype_of(node)) == torch.float64 else torch.float32
        return Domain(tuple(sizes.values()), axes, dtype), {k: n for n, k in enumerate(sizes)}

    def _describe_form(self, node: Node) -> Described:
        if node in self._wide_values:
            raise Unsupported
        form = _find_form(node)
        domain, places = self._find_domain(node, form)
        is_late = any(operand.node in self._late for operand in form.operands)
        b = Builder(domain, is_late, is_deliberate=node in self.roundings)
        reads: list[tuple[Node, Dims]] = []

        def read(arg: Argument) -> Expr:
            if isinstance(arg, Position | Extent):
                dims = (places[arg.dim],) if arg.dim in places else ()
                return b.position(dims) if isinstance(arg, Position) else b.count(dims)
            if isinstance(arg, Operand):
                keys = [(ALONG_ROW, n) if d == ALONG_ROW else d for n, d in enumerate(arg.dims)]
                wanted = arg.node, [places.get(key) for key in keys]
            elif (number := number_of(arg)) is not None:
                return b.constant(number, scalar_dtype(number))
            else:
                self._describe_number(arg)
                wanted = arg, []
            if wanted not in reads:
                reads.append(wanted)
            return b.load(reads.index(wanted), self.described[wanted[0]].value.dtype)

        value = form.compute(b, *map(read, form.args))
        if is_late or b.is_late:
            self._late.add(node)
        entry, order = self._begin(node, [source for source, _ in reads]), memory_order(node)
        inputs = [self._place(*each) for each in reads]
        dims = [places.get(dim) for dim in order]
        return Described(self._text.rows(domain, inputs, value, dims, dtype_of(node)), order, entry)

    def _describe_attention(self, node: Node, attention: Attention) -> Described:
        """A program of our own. Heads that are grouped take a reshape."""
        text, sizes = self._text, attention.domain.sizes
        text.place, text.marks = node.name, {"phase": self.phases.get(node)}

        def split(placement: Placement, order: Sequence[int]) -> Dims:
            return flatten([placement[dim] or (None,) for dim in order])

        inputs = []
        for source, placement in attention.inputs:
            value, dims = (
                self.described[source].value,
                split(placement, self.described[source].order),
            )
            if len(dims) != len(value.shape):
                value = text.reshape(value, tuple(1 if d is None else sizes[d] for d in dims))
            inputs.append((value, dims))
        order = memory_order(node)
        dims = split(attention.output, order)
        value = text.rows(attention.domain, inputs, attention.value, dims, dtype_of(node))
        if len(dims) != len(order):
            value = text.reshape(value, tuple(shape_of(node)[dim] for dim in order))
        return Described(value, order, None)

    def _describe_foreign(self, node: Node) -> Described:
        tensors = list_tensors(find_call(node))
        is_plain = is_tensor(node) and _is_plain(node)
        role = find_role(node) if is_plain and _can_run(node, tensors) else "opaque"
        data = [x for x in tensors if dtype_of(x).is_floating_point]
        others = [x for x in tensors if x not in data]
        entry = self._begin(node, data + others)
        order = memory_order(node) if is_plain else []
        value = self._text.foreign(
            role,
            node.name if role == "opaque" else find_label(node),
            [self.described[x].value for x in data],
            [self.described[x].value for x in others],
            tuple(shape_of(node)[dim] for dim in order),
            dtype_of(node) if is_plain else torch.bool,
        )
        return Described(value, order, entry)
