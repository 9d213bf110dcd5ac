"""Moves an output layer's gradients into the forward pass, where its logits are still there.

They are computed for a loss whose own gradient is 1, and scaled when that arrives. This needs the
backward pass to be linear, which a hook or a custom function need not be.
"""

from collections.abc import Iterable
from functools import partial

import torch
from torch.fx import Graph, Node

from .carriers import list_tensors
from .domain import dtype_of
from .forms import CAST, MATMULS, aten, constant_of, is_tensor, only_moves
from .heads import find_logits, is_wide
from .launch import TAGS, insert
from .phases import Phases, is_tangent
from .tokens import REDUCTIONS

_LINEAR_IN_FIRST = (
    CAST,
    aten._unsafe_view.default,
    aten.neg.default,
    aten.div.Tensor,
    aten.div.Scalar,
    aten.gather.default,
    aten.index.Tensor,
    aten.cumsum.default,
    *(op for op, name in REDUCTIONS.items() if name in ("sum", "mean")),
)
_LINEAR_IN_EACH = (aten.mul.Tensor, aten.mul.Scalar, *MATMULS)
_ADDITIONS = (aten.add.Tensor, aten.sub.Tensor)
# These are linear in all their floats together.
_SELECTIONS = (
    aten.where.self,
    aten.cat.default,
    aten.scatter.src,
    aten.scatter_add.default,
    aten.index_put.default,
    aten._unsafe_index_put.default,
    aten.slice_scatter.default,
    aten.select_scatter.default,
    aten.diagonal_scatter.default,
)


def _is_linear(node: Node, varying: set[Node]) -> bool:
    if not (is_tensor(node) and dtype_of(node).is_floating_point):
        return False
    tensors = list_tensors(node)
    flags = [x in varying for x in tensors]
    if node.target in _LINEAR_IN_EACH:
        return sum(flags) == 1
    if node.target in _LINEAR_IN_FIRST or only_moves(node):
        is_plain = node.target is not aten.view.dtype
        return is_plain and node.args[0] in varying and sum(flags) == 1
    terms = [x for x in tensors if dtype_of(x).is_floating_point]
    terms = node.args[:2] if node.target in _ADDITIONS else terms
    return node.target in (*_ADDITIONS, *_SELECTIONS) and all(
        x in varying or constant_of(x) == 0 for x in terms
    )


def _find_ancestors(nodes: Iterable[Node], phases: Phases) -> set[Node]:
    """In the backward pass, and with `nodes` themselves."""
    found, pending = set(), list(nodes)
    while pending:
        if (node := pending.pop()) not in found and phases.is_backward(node):
            found.add(node)
            pending += node.all_input_nodes
    return found


def take_gradients_early(graph: Graph, product: Node) -> None:
    logits, phases = find_logits(product), Phases(graph)
    users = {user for each in logits for user in each.users if is_tensor(user)}
    moved = _find_ancestors(users, phases)
    tangents = list(filter(is_tangent, moved))
    # In float16 the gradients would underflow without the scale of the loss.
    if len(tangents) != 1 or dtype_of(product) == torch.float16:
        return
    (tangent,) = tangents
    value = tangent.meta["val"]
    if value.dim() or value.device != product.meta["val"].device:
        return
    order = sorted(moved - {tangent})
    varying = set(filter(phases.needs_tangent, moved))
    exits = [x for x in order if x in varying and any(y not in moved and y.target is not aten.sym_size.int for y in x.users)]
    for node in order:
        is_last = node.target not in MATMULS or (node in users and moved.isdisjoint(node.users))
        if node.is_impure() or not is_last or node.meta.get("partitioner_tag") == "must_be_in_backward":
            return
        if node in varying and not _is_linear(node, varying):
            return
    if any(x.target not in MATMULS and is_wide(x, product) for x in exits):
        return
    if any(user.op == "output" for each in logits for user in each.users):
        return

    for node in exits:
        later = [x for x in node.users if x not in moved and x.target is not aten.sym_size.int]
        with graph.inserting_before(node.next):
            add = partial(insert, graph, node)
            scaled = add(aten.mul.Tensor, node, tangent)
            if dtype_of(scaled) != dtype_of(node):
                scaled = add(CAST, scaled, dtype_of(node))
        for user in later:
            user.replace_input_with(node, scaled)
    with graph.inserting_before(order[0]):
        one = insert(graph, product, aten.full.default, [], 1, dtype=value.dtype, device=value.device)
    for node in order:
        if tangent in node.all_input_nodes:
            node.replace_input_with(tangent, one)
        node.meta = {key: x for key, x in node.meta.items() if key not in TAGS}
        node.meta |= {key: product.meta[key] for key in TAGS if key in product.meta}
