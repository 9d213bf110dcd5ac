"""Which nodes of a joint graph may be computed together."""

from typing import Any

from torch.fx import Graph, Node

from .domain import dtype_of
from .forms import EXPONENTIALS, is_cpu_scalar, is_tensor, prims
from .launch import TAGS, insert


def is_tangent(node: Node) -> bool:
    return bool(node.op == "placeholder" and "tangents" in node.target)


class Phases:
    """Nodes of one phase are on one device, and the partitioner treats them alike."""

    def __init__(self, graph: Graph) -> None:
        self._gradients: set[Node] = set()
        for node in graph.nodes:
            if is_tangent(node) or not self._gradients.isdisjoint(node.all_input_nodes):
                self._gradients.add(node)
        self._numbers: dict[tuple[Any, ...], int] = {}
        # For each phase, one of its nodes.
        self.examples: list[Node] = []

    def needs_tangent(self, node: Node) -> bool:
        return node in self._gradients

    def is_backward(self, node: Node) -> bool:
        tag = node.meta.get("partitioner_tag")
        return node in self._gradients or tag in ("is_backward", "must_be_in_backward")

    def get(self, node: Node) -> int:
        tags = map(node.meta.get, TAGS)
        key = node in self._gradients, node.meta["val"].device if is_tensor(node) else None, *tags
        if key not in self._numbers:
            self._numbers[key] = len(self.examples)
            self.examples.append(node)
        return self._numbers[key]


def is_returned(node: Node) -> bool:
    return any(
        user.op == "output" or (getattr(user.target, "is_view", False) and is_returned(user))
        for user in node.users
    )


def merge_exponentials(graph: Graph) -> None:
    """Lets one node stand for equal exponentials of a phase, so that their sums share a program."""
    phases = Phases(graph)
    first: dict[tuple[Any, ...], Node] = {}
    for node in [node for node in graph.nodes if node.target in EXPONENTIALS]:
        twin = first.setdefault(
            (node.target, repr((node.args, node.kwargs)), phases.get(node)), node
        )
        # Two results must not share their memory.
        if twin is not node and not is_returned(node):
            node.replace_all_uses_with(twin)


def separate_devices(graph: Graph) -> None:
    """Puts an op that no program takes in between a scalar from the CPU and a GPU's use of it."""
    for node in [
        node for node in graph.nodes if node.op == "call_function" and is_cpu_scalar(node)
    ]:
        users = [x for x in node.users if is_tensor(x) and x.meta["val"].device.type != "cpu"]
        if users and dtype_of(node).is_floating_point:
            with graph.inserting_after(node):
                copy = insert(graph, node, prims.rev.default, node, [])
            for user in users:
                user.replace_input_with(node, copy)
