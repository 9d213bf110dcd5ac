"""Finds the output layers of a graph: large products whose results go through a softmax."""

import math
from collections.abc import Callable, Iterator
from functools import partial

import torch
from torch.fx import Graph, Node
from torch.fx.experimental.symbolic_shapes import guard_or_true

from .._arguments import get_computing_dtype
from .._products import get_workspace
from .domain import dtype_of, shape_of
from .forms import CAST, PRODUCTS, aten, is_tensor
from .launch import insert
from .phases import Phases
from .tokens import REDUCTIONS, list_dims, list_results, read_arguments

# A tensor is as wide as the logits if it has at least this share of their elements.
_WIDE = 1 / 8
# For a size that depends on the data.
_UNKNOWN = 8192


def estimate(size: int | torch.SymInt) -> int:
    """Its first value. This adds no guard."""
    hint = size if isinstance(size, int) else size.node.hint
    return _UNKNOWN if hint is None else int(hint)


def count_elements(node: Node) -> int:
    tensors = [x for x in list_results(node) if isinstance(x, torch.Tensor)]
    return max((math.prod(map(estimate, x.shape)) for x in tensors), default=0)


def is_wide(node: Node, product: Node) -> bool:
    return count_elements(node) >= _WIDE * count_elements(product)


def find_logits(product: Node) -> set[Node]:
    """What follows from a product and is as wide, up to the next products."""
    found, pending = {product}, [product]
    while pending:
        for user in pending.pop().users:
            if user not in found and user.target not in PRODUCTS and is_wide(user, product):
                found.add(user)
                pending.append(user)
    return found


def passes_workspace(logits: torch.Tensor, workspace: int | None) -> bool:
    """With dynamic sizes, this adds a guard."""
    limit = get_workspace(workspace, logits.device)
    return bool(guard_or_true(logits.numel() * logits.itemsize > limit))


def find_heads(
    graph: Graph, workspace: int | None, is_softmax: Callable[[Node], bool]
) -> Iterator[Node]:
    """Those whose logits pass the workspace."""
    phases = Phases(graph)
    for node in [node for node in graph.nodes if node.target in PRODUCTS]:
        if node._erased or phases.is_backward(node) or not is_tensor(node):
            continue
        logits, depth = node.meta["val"], node.args[-1].meta["val"].shape[-2]
        is_larger = max(map(estimate, logits.shape[-2:])) > estimate(depth)
        if not (is_larger and logits.is_floating_point() and logits.device.type in ("cpu", "cuda")):
            continue
        if not any(is_softmax(user) for each in find_logits(node) for user in each.users):
            continue
        if passes_workspace(logits, workspace):
            yield node


def split_sums(graph: Graph, product: Node) -> None:
    """Sums along the last dimension first, so that no program needs several tokens at once."""
    for node in sorted({user for each in find_logits(product) for user in each.users}):
        how = REDUCTIONS.get(node.target)
        if how not in ("sum", "mean") or not dtype_of(x := node.args[0]).is_floating_point:
            continue
        *others, last = sorted(list_dims(node))
        if not others or last != len(shape_of(x)) - 1 or "dtype" in node.kwargs:
            continue
        target = aten.sum.dim_IntList if how == "sum" else aten.mean.dim
        add, keeps = partial(insert, graph, node), read_arguments(node).get("keepdim", False)
        with graph.inserting_before(node):
            if (wide := get_computing_dtype(dtype_of(x))) != dtype_of(x):
                x = add(CAST, x, wide)
            total = add(target, add(target, x, [last], keeps), others, keeps)
            node.replace_all_uses_with(
                total if x is node.args[0] else add(CAST, total, dtype_of(node))
            )
        graph.erase_node(node)
