"""Moves an output layer's gradients into the forward pass, where its logits are still there.

They are computed for a loss whose own gradient is 1, and scaled when that arrives. This needs the
backward pass to be linear, which a hook or a custom function need not be.
"""

from collections.abc import Iterable, Sequence

import torch
from torch.fx import Graph, Node

from .carriers import list_tensors
from .domain import dtype_of, shape_of
from .forms import CAST, MATMULS, aten, constant_of, is_tensor, only_moves
from .heads import find_logits, is_wide
from .launch import TAGS, insert
from .phases import Phases, is_returned, is_tangent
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


def _find_ends(logits: set[Node], phases: Phases) -> set[Node]:
    """The users of the logits, and what only scales a number that comes from those."""
    ends = {user for each in logits for user in each.users if is_tensor(user)}
    pending = list(filter(phases.needs_tangent, ends))
    while pending:
        for user in (node := pending.pop()).users:
            varying = set(filter(phases.needs_tangent, user.all_input_nodes))
            is_sum = user.target in REDUCTIONS or (
                not shape_of(node) and user.target is not aten.expand.default
            )
            if user not in ends and is_sum and _is_linear(user, varying):
                ends.add(user)
                pending.append(user)
    return ends


def _list_later(node: Node, moved: set[Node]) -> list[Node]:
    return [x for x in node.users if x not in moved and x.target is not aten.sym_size.int]


def _can_move(node: Node, moved: set[Node], varying: set[Node], product: Node) -> bool:
    if node.is_impure() or node.meta.get("partitioner_tag") == "must_be_in_backward":
        return False
    if node not in varying:
        return node.target not in MATMULS
    if node.target in MATMULS:
        is_last = moved.isdisjoint(node.users) and any(is_wide(x, product) for x in node.args)
        return is_last and _is_linear(node, varying)
    return _is_linear(node, varying) and not (_list_later(node, moved) and is_wide(node, product))


def _move(graph: Graph, products: Sequence[Node]) -> None:
    logits, phases, product = set().union(*map(find_logits, products)), Phases(graph), products[0]
    moved = _find_ancestors(_find_ends(logits, phases), phases)
    tangents = list(filter(is_tangent, moved))
    # In float16 the gradients would underflow without the scale of the loss.
    if len(tangents) != 1 or any(dtype_of(each) == torch.float16 for each in products):
        return
    (tangent,) = tangents
    value, order = tangent.meta["val"], sorted(moved - {tangent})
    varying = set(filter(phases.needs_tangent, moved))
    if value.dim() or value.device != product.meta["val"].device or any(map(is_returned, logits)):
        return
    if not all(_can_move(node, moved, varying, product) for node in order):
        return

    for node in order:
        if node in varying and (later := _list_later(node, moved)):
            with graph.inserting_before(node.next):
                scaled = insert(graph, node, aten.mul.Tensor, node, tangent)
                if dtype_of(scaled) != dtype_of(node):
                    scaled = insert(graph, node, CAST, scaled, dtype_of(node))
            for user in later:
                user.replace_input_with(node, scaled)
    with graph.inserting_before(order[0]):
        one = insert(
            graph, product, aten.full.default, [], 1, dtype=value.dtype, device=value.device
        )
    for node in order:
        if tangent in node.all_input_nodes:
            node.replace_input_with(tangent, one)
        node.meta = {key: x for key, x in node.meta.items() if key not in TAGS}
        node.meta |= {key: product.meta[key] for key in TAGS if key in product.meta}


def take_gradients_early(graph: Graph, products: Sequence[Node]) -> None:
    """Layers that share a factor must move together. Others may still move one by one."""
    for group in [products, *([each] for each in products)] if len(products) > 1 else [products]:
        if group:
            _move(graph, group)
