"""Gives some uses of large logits a product of their own, before autograd joins their gradients.

A slice of the tokens is then taken of the product's input. And a symmetric contrastive loss has one
softmax along the rows and one along the columns, though no chunk holds whole lines of both kinds.
"""

import operator
from collections.abc import Sequence
from typing import Any

import torch
from torch.fx import GraphModule, Node

from .candidates import get_example, get_name, is_unchanged, keeps_gradient
from .heads import estimate, passes_workspace

_PRODUCTS = {"matmul", "mm", "linear"}
_SCALINGS = {"mul", "truediv", "div", "add", "sub", "float", "to", "tanh", "contiguous"}
_SOFTMAXES = {"softmax", "log_softmax", "logsumexp", "cross_entropy"}
_WHOLE = slice(None)


def _get_dim(node: Node) -> Any:
    return node.kwargs.get("dim", node.args[1] if len(node.args) > 1 else None)


def is_product(node: Node) -> bool:
    if get_name(node) not in _PRODUCTS or len(node.args) < 2 or not keeps_gradient(node):
        return False
    ranks = [getattr(get_example(x), "ndim", 0) for x in node.args[:2]]
    return ranks[0] > 1 and ranks[1] == 2 and all(map(is_unchanged, node.all_input_nodes))


def _follow(product: Node) -> list[Node]:
    """The product, and the ops after it that treat all tokens alike."""
    chain = [product]
    while len(chain[-1].users) == 1:
        (user,) = chain[-1].users
        name, others = get_name(user), [x for x in user.all_input_nodes if x is not chain[-1]]
        is_scaling = name in _SCALINGS and not str(user.target).endswith("_")
        if not (is_scaling or (name in ("softmax", "log_softmax") and _get_dim(user) == -1)):
            break
        if any(getattr(get_example(x), "ndim", 0) or not is_unchanged(x) for x in others):
            break
        if not keeps_gradient(user):
            break
        chain.append(user)
    return chain


def _copy(chain: Sequence[Node], *factors: Node) -> Node:
    """Each op stays in its place, and so under the same autocast."""
    graph, copies = chain[0].graph, dict[Node, Node]()
    for node in chain:
        with graph.inserting_after(node):
            copies[node] = graph.node_copy(node, lambda x: copies.get(x, x))
    copies[chain[0]].args = *factors, *chain[0].args[len(factors) :]
    return copies[chain[-1]]


def _find_token_slice(user: Node, rank: int) -> tuple[slice, ...] | None:
    if user.target is not operator.getitem:
        return None
    index = list(user.args[1]) if isinstance(user.args[1], tuple) else [user.args[1]]
    gap = index.index(...) if ... in index else len(index)
    index[gap : gap + 1] = [_WHOLE] * (rank - len(index) + (gap < len(index)))
    is_static = len(user.all_input_nodes) == 1 and all(isinstance(x, slice) for x in index)
    return tuple(index) if is_static and index[-1] == _WHOLE else None


def _slice_inputs(chain: Sequence[Node]) -> None:
    product, logits, users = chain[0], get_example(chain[-1]), list(chain[-1].users)
    indices = [_find_token_slice(user, logits.dim()) for user in users]
    # A change in place may show in another slice.
    if len(users) > 1 and not all(map(is_unchanged, users)):
        return
    if sum(estimate(get_example(user).numel()) for user in users) > estimate(logits.numel()):
        return
    for user, index in zip(users, indices, strict=True):
        with product.graph.inserting_before(product):
            part = product.graph.call_function(operator.getitem, (product.args[0], index))
            part = product.graph.call_method("contiguous", (part,))
        with logits.fake_mode:
            part.meta["example_value"] = get_example(product.args[0])[index].contiguous()
        user.replace_all_uses_with(_copy(chain, part))
    for node in (*users, *reversed(chain)):
        product.graph.erase_node(node)


def _runs_along_columns(node: Node) -> bool:
    name = node.args[1] if get_name(node) == "getattr" else get_name(node)
    if name in ("T", "numpy_T", "mT", "t", "transpose"):
        return all(get_name(user) in _SOFTMAXES for user in node.users)
    return name in _SOFTMAXES and _get_dim(node) in (0, -2)


def _separate_columns(chain: Sequence[Node]) -> None:
    product, last, graph = chain[0], chain[-1], chain[0].graph
    users = list(filter(_runs_along_columns, last.users))
    is_plain = len(product.args) == 2 and not product.kwargs and get_example(product).dim() == 2
    if not (is_plain and 0 < len(users) < len(last.users) and is_unchanged(last)):
        return
    if any(get_name(node) in _SOFTMAXES for node in chain) or any(
        x.op == "output" for x in last.users
    ):
        return
    factors = product.args[::-1]
    if get_name(product) != "linear":
        with graph.inserting_before(product):
            factors = [graph.call_function(torch.t, (x,)) for x in factors]
    copy = _copy(chain, *factors)
    with graph.inserting_after(copy):
        transposed = graph.call_function(torch.t, (copy,))
    for user in users:
        user.replace_input_with(last, transposed)


def separate_uses(module: GraphModule, workspace: int | None) -> None:
    for product in list(filter(is_product, module.graph.nodes)):
        chain = _follow(product)
        rank = get_example(product).dim()
        is_sliced = all(_find_token_slice(user, rank) for user in chain[-1].users)
        if not (is_sliced or any(map(_runs_along_columns, chain[-1].users))):
            continue
        if passes_workspace(get_example(product), workspace):
            (_slice_inputs if is_sliced else _separate_columns)(chain)
    module.recompile()
