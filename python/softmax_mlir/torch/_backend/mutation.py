"""Keeps the backward pass from reading an input that the forward pass has overwritten.

A gradient's program starts from a region's inputs, so those are saved where PyTorch would have
saved a result. The partitioner takes no account of mutation, and `aten.clone` would be removed
as a no-op; so the copy is an op that Inductor cannot see through.
"""

from collections.abc import Iterable

import torch
from torch import Tensor
from torch._functorch._aot_autograd.descriptors import InputMutationAOTOutput
from torch.fx import Graph, Node
from torch.utils.checkpoint import CheckpointPolicy

from .forms import DESCRIPTIONS, aten
from .launch import insert, register


def _snapshot(x: Tensor) -> Tensor:
    return x.new_empty_strided(x.shape, x.stride()).copy_(x)


_SNAPSHOT = register(
    "_snapshot(Tensor x) -> Tensor", _snapshot, _snapshot, torch.Tag.needs_exact_strides
)


def _may_be_recomputed(node: Node) -> bool:
    target = node.target
    is_cheap = torch.Tag.pointwise in getattr(target, "tags", ()) or getattr(
        target, "is_view", False
    )
    return is_cheap or target in DESCRIPTIONS or "recompute" in node.meta


def _find_overwritten(graph: Graph, writes: Iterable[Node]) -> list[Node]:
    """The graph writes some inputs itself, and returns the new values of others."""
    written = {
        each.args[0] for each in writes if each.meta.get("partitioner_tag") != "must_be_in_backward"
    }
    returned = [
        each.mutated_input
        for each in graph.output_node().meta.get("desc") or ()
        if isinstance(each, InputMutationAOTOutput)
    ]
    inputs = graph.find_nodes(op="placeholder")
    return [x for x in inputs if x in written or x.meta.get("desc") in returned]


def protect_inputs(graph: Graph, readers: Iterable[Node]) -> None:
    """Copies each overwritten input that the calls in `readers` may come to read."""
    writes = graph.find_nodes(op="call_function", target=aten.copy_.default)
    overwritten = _find_overwritten(graph, writes)
    if not overwritten:
        return
    reached = {source for reader in readers for source in reader.all_input_nodes}
    for node in reversed(graph.nodes):
        if node in reached and _may_be_recomputed(node):
            reached.update(node.all_input_nodes)
    start = next(node for node in graph.nodes if node.op != "placeholder")
    for x in overwritten:
        if x in reached:
            users = [
                user
                for user in x.users
                if user.op != "output" and not (user in writes and user.args[0] is x)
            ]
            with graph.inserting_before(start):
                copy = insert(graph, x, _SNAPSHOT, x)
            copy.meta["recompute"] = CheckpointPolicy.MUST_SAVE
            for user in users:
                user.replace_input_with(x, copy)
