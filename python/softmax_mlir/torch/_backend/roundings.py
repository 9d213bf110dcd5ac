"""Finds the casts that a program means: those whose source it also uses unrounded.

Any other cast after an exponential only stores a value, and is left out.
"""

from collections import defaultdict
from collections.abc import Callable, Iterator
from typing import Any

import torch
from torch.fx import Graph, Node
from torch.fx.node import map_arg

from .domain import dtype_of
from .forms import CAST, PRODUCTS, aten, is_tensor, only_moves

_BITS = {1: torch.int8, 2: torch.int16, 4: torch.int32}


def _narrows(node: Node) -> bool:
    if node.target is not CAST or not is_tensor(node):
        return False
    source, result = dtype_of(node.args[0]), dtype_of(node)
    are_floats = source.is_floating_point and result.is_floating_point
    return bool(are_floats and source != result and result.itemsize <= source.itemsize)


def _find_originals(graph: Graph) -> dict[Node, Node]:
    """For each node, the first that holds the same numbers, in any layout."""
    originals: dict[Node, Node] = {}
    twins: dict[Node, Node] = {}
    first: dict[tuple[Any, str], Node] = {}
    for node in graph.nodes:
        arguments = map_arg((node.args, node.kwargs), twins.__getitem__)
        twins[node] = first.setdefault((node.target, repr(arguments)), node)
        originals[node] = originals[node.args[0]] if only_moves(node) else twins[node]
    return originals


def find_roundings(graph: Graph, is_backward: Callable[[Node], bool]) -> set[Node]:
    """A value that autograd saves is not used by that, and a matmul rounds as it needs."""
    casts = [node for node in graph.nodes if _narrows(node)]
    if not casts:
        return set()
    originals = _find_originals(graph)
    readers: dict[Node, list[Node]] = defaultdict(list)
    for node in graph.nodes:
        if not only_moves(node) and node.target is not aten.sym_size.int:
            for operand in node.all_input_nodes:
                readers[originals[operand]].append(node)

    def read_in_pass(value: Node, cast: Node) -> Iterator[Node]:
        for reader in readers[originals[value]]:
            if reader.op == "output" or is_backward(reader) == is_backward(cast):
                yield reader

    def is_meant(cast: Node) -> bool:
        others = [
            reader
            for reader in read_in_pass(cast.args[0], cast)
            if not (_narrows(reader) and dtype_of(reader) == dtype_of(cast))
        ]
        is_operand = all(reader.target in PRODUCTS for reader in read_in_pass(cast, cast))
        return any(reader.target in PRODUCTS or not is_operand for reader in others)

    return set(filter(is_meant, casts))


def keep_roundings(graph: Graph, roundings: set[Node]) -> None:
    """Passes the casts that are left through their bits, since Inductor would skip them."""
    for cast in [node for node in graph.nodes if node in roundings]:
        users, value = list(cast.users), cast
        # Two views with nothing between them would cancel too.
        for target, argument in [
            (aten.view.dtype, _BITS[dtype_of(cast).itemsize]),
            (aten.bitwise_or.Scalar, 0),
            (aten.view.dtype, dtype_of(cast)),
        ]:
            with graph.inserting_after(value), value.meta["val"].fake_mode:
                example = target(value.meta["val"], argument)
                value = graph.call_function(target, (value, argument))
            value.meta = {**cast.meta, "val": example}
        for user in users:
            user.replace_input_with(cast, value)
