"""Finds the output layers of a graph: large products whose results go through a softmax."""

import math
from collections.abc import Callable, Iterator

import torch
from torch.fx import Graph, Node
from torch.fx.experimental.symbolic_shapes import guard_or_true

from .._products import get_workspace
from .forms import PRODUCTS, is_tensor
from .phases import Phases
from .tokens import list_results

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


def find_heads(
    graph: Graph, workspace: int | None, is_softmax: Callable[[Node], bool]
) -> Iterator[Node]:
    """Those whose logits pass the workspace. With dynamic sizes that adds a guard."""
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
        limit = get_workspace(workspace, logits.device)
        if guard_or_true(logits.numel() * logits.itemsize > limit):
            yield node
