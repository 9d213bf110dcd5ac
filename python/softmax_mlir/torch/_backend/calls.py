"""Takes the compiler's calls back into the graph.

The compiler lists the ops that are left. One that stands for a node needs only its operands
changed. Any other is a call, a view, a constant, or a node again on other operands.
"""

import math
import operator
from collections.abc import Sequence, Set
from functools import partial
from typing import Any

from torch.fx import Graph, Node

from .carriers import copy_call, find_call
from .domain import Size, dtype_of, shape_of
from .forms import aten, is_tensor
from .inline import DTYPES, can_inline, inline, read_constant
from .launch import insert, insert_call, log
from .scalars import scalar_dtype
from .sizes import Sizes
from .translate import Entry, Translation

Op = dict[str, Any]

_RESHAPES = ("tensor.expand_shape", "tensor.collapse_shape", "tensor.reshape")


def _invert(order: Sequence[int]) -> list[int]:
    return sorted(range(len(order)), key=order.__getitem__)


def is_attention(callee: Op) -> bool:
    return len(callee["side"]) == 2


def _find_domain(callee: Op, inputs: Sequence[Node]) -> list[Size]:
    return [n if isinstance(n, int) else shape_of(inputs[n[0]])[n[1]] for n in callee["domain"]]


class Rewriter:
    """Values have the compiler's numbers. As nodes, they have the text's order of dimensions."""

    def __init__(
        self,
        graph: Graph,
        translation: Translation,
        ops: Sequence[Op],
        logits: Set[str] = frozenset(),
    ) -> None:
        """A program for the nodes in `logits` is never written out: no loop would fuse it."""
        self._logits = logits
        self._graph, self._translation, self._sizes = graph, translation, Sizes(graph)
        self._names = {node.name: node for node in graph.nodes}
        self._producers: dict[int, tuple[Op, int]] = {}
        self._nodes: dict[tuple[int, tuple[int, ...]], Node] = {}
        # Each with a node of its phase.
        self.calls: list[tuple[Node, Node]] = []
        # The calls that are not written out, each with its op.
        self.programs: dict[Node, Op] = {}
        self._reports: list[tuple[Op, list[Node], range]] = []
        self._takes: dict[int, str] = {}

        pending: list[int] = []
        for op in ops:
            first = len(translation.sizes) + len(self._producers)
            self._producers.update({first + n: (op, n) for n in range(len(op["results"]))})
            if op["op"] == "func.call":
                pending.append(first)
            elif "node" in op:
                self._reconnect(translation.entries[op["node"]], op["operands"], pending)
            elif op["op"] == "func.return":
                self._reconnect(
                    Entry(graph.output_node(), translation.results), op["operands"], pending
                )

    def _reconnect(self, entry: Entry, operands: Sequence[int], pending: list[int]) -> None:
        """Calls go in where the compiler has put them, since a later node may write an input."""
        call = find_call(entry.node)
        if not entry.reads:
            return
        with self._graph.inserting_before(call):
            while pending:
                self._get(pending.pop(0))
            for old, value in dict(zip(entry.reads, operands, strict=False)).items():
                own = self._translation.described[old]
                if own.entry is None or self._producers[value][0].get("node") != own.entry:
                    self._substitute(call, old, self._get(value, _invert(own.order)))
                    self._takes.setdefault(self._find_source(value), old.name)

    def _substitute(self, call: Node, old: Node, new: Node) -> None:
        """A description may have looked through one view."""
        for view in [] if old in call.all_input_nodes else call.all_input_nodes:
            if old in view.all_input_nodes:
                args = [new if arg is old else arg for arg in view.args]
                made = insert(self._graph, view, view.target, *args, **view.kwargs)
                call.replace_input_with(view, made)
        if old in call.all_input_nodes:
            call.replace_input_with(old, new)

    def _find_source(self, value: int) -> int:
        while (op := self._producers[value][0])["op"] in (*_RESHAPES, "tensor.cast"):
            value = op["operands"][0]
        return value

    def _get_number(self, value: int) -> Any:
        """A size, or a constant."""
        if value < len(self._translation.sizes):
            return self._translation.sizes[value]
        op, _ = self._producers[value]
        if op["op"] == "tensor.dim":
            tensor, dim = op["operands"]
            return self._get_shape(tensor)[self._get_number(dim)]
        if op["op"] == "arith.muli":
            return math.prod(map(self._get_number, op["operands"]))
        return read_constant(op)

    def _get_shape(self, value: int) -> Sequence[Size]:
        op, number = self._producers[value]
        if "node" in op or ("copy_of" in op and op["op"] in _RESHAPES):
            node = self._translation.entries[op["node" if "node" in op else "copy_of"]].node
            return self._translation.described[node].value.shape
        if op["op"] == "tensor.collapse_shape":
            source = self._get_shape(op["operands"][0])
            return [math.prod(source[dim] for dim in group) for group in op["groups"]]
        if op["op"] not in (
            "tensor.empty",
            "tensor.splat",
            "tensor.expand_shape",
            "arith.constant",
        ):
            return shape_of(self._get(value))
        dynamic = map(self._get_number, op["operands"][op["op"] != "tensor.empty" :])
        return [next(dynamic) if n is None else n for n in op["results"][number]["shape"]]

    def _get(self, value: int, order: Sequence[int] = ()) -> Node:
        """The node for a value, with its dimensions in `order` if that is given."""
        op, _ = self._producers[value]
        if "node" in op:
            # Two transposes are one.
            node = self._translation.entries[op["node"]].node
            own = self._translation.described[node].order
            order = [own[dim] for dim in order] if order else own
            self._nodes[value, ()] = node
        elif (value, ()) not in self._nodes:
            self._make(value)
        node = self._nodes[value, ()]
        if list(order) == sorted(order):
            return node
        if (value, tuple(order)) not in self._nodes:
            made = insert(self._graph, node, aten.permute.default, node, list(order))
            self._nodes[value, tuple(order)] = made
        return self._nodes[value, tuple(order)]

    def _read(self, value: int, like: Node, order: Sequence[int] = ()) -> Node:
        """An operand of an op that goes where `like` does."""
        op, _ = self._producers[value]
        add = partial(insert, self._graph, like)
        options = {"dtype": DTYPES[op["results"][0]["element"]], "device": like.meta["val"].device}
        if op["op"] in ("tensor.empty", "tensor.splat", "arith.constant"):
            shape = [self._sizes.get(add, size) for size in self._get_shape(value)]
            number = (
                0 if op["op"] == "tensor.empty" else self._get_number([*op["operands"], value][0])
            )
            return add(
                aten.full.default, [shape[d] for d in order or range(len(shape))], number, **options
            )
        node = self._get(value, order)
        if not is_tensor(node):
            return add(
                aten.full.default, [], node, **options | {"dtype": scalar_dtype(node.meta["val"])}
            )
        if node.meta["val"].device != options["device"] and not shape_of(node):
            # A factor on the CPU travels as a kernel's argument. A copy would wait for the GPU.
            one = add(aten.full.default, [], 1, **options | {"dtype": dtype_of(node)})
            return add(aten.mul.Tensor, one, node)
        return node

    def _make(self, value: int) -> None:
        op, number = self._producers[value]
        if op["op"] == "func.call":
            self._make_call(op, value - number)
        elif op["op"] == "tensor.cast":
            self._nodes[value, ()] = self._get(op["operands"][0])
        elif op["op"] in _RESHAPES:
            like = self._find_like(op)
            source = self._read(op["operands"][0], like)
            add = partial(insert, self._graph, source if source.op != "placeholder" else like)
            shape = [self._sizes.get(add, size) for size in self._get_shape(value)]
            self._nodes[value, ()] = add(aten.reshape.default, source, shape)
        else:
            self._nodes[value, ()] = self._make_copy(op)

    def _find_like(self, op: Op) -> Node:
        """A node with the device and the tags that the op should have."""
        if "phase" in op:
            return self._translation.phases.examples[op["phase"]]
        return self._names[op["names"][0]]

    def _make_call(self, op: Op, first: int) -> None:
        like, callee = self._find_like(op), op["callee"]
        inputs = [self._read(value, like) for value in op["operands"]]
        numbers = range(first, first + len(op["results"]))
        self._reports.append((op, inputs, numbers))
        if can_inline(callee) and self._logits.isdisjoint(op["names"]):
            add = partial(insert, self._graph, like)
            sizes = [self._sizes.get(add, size) for size in _find_domain(callee, inputs)]
            for number, made in zip(numbers, inline(add, callee, inputs, sizes), strict=True):
                self._nodes[number, ()] = made
                self.calls.append((made, like))
            return
        dtypes = [DTYPES[result["element"]] for result in op["results"]]
        results = list(zip(dtypes, callee["results"], strict=True))
        call = insert_call(self._graph, like, callee["text"], inputs, results)
        call.meta["stack_trace"] = self._names[op["names"][0]].meta.get("stack_trace")
        self.calls.append((call, like))
        self.programs[call] = op
        for number in range(len(results)):
            made = insert(self._graph, like, operator.getitem, call, number)
            self._nodes[first + number, ()] = made

    def _make_copy(self, op: Op) -> Node:
        described, (node, reads) = (
            self._translation.described,
            self._translation.entries[op["copy_of"]],
        )
        role, result = op.get("role", ""), node
        if role == "gathers":
            result, reads = reads[1], [node, *reads[2:]]
        operands = [
            self._read(value, node, _invert(described[source].order))
            for source, value in zip(reads, op["operands"], strict=False)
        ]
        data = [x for x in operands if dtype_of(x).is_floating_point]
        add = partial(insert, self._graph, node)
        made = copy_call(add, node, role, data, operands[len(data) :])
        order = list(described[result].order)
        return made if order == sorted(order) else add(aten.permute.default, made, order)

    def report(self) -> None:
        for op, inputs, results in self._reports:
            callee = op["callee"]
            log.info(
                "took %s from %s: %s over %s along axes %s",
                ", ".join(
                    self._takes.get(value, f"a part of {op['names'][0]}") for value in results
                ),
                ", ".join(node.name for node in inputs),
                "attention" if is_attention(callee) else "a row program",
                _find_domain(callee, inputs),
                callee["axes"],
            )
