"""Prepares a graph's matrix products, so that the compiler can find attention among them."""

import contextlib
from collections.abc import Callable, Iterator
from functools import partial

from torch.fx import Graph, Node

from ..._attention import MAX_HEAD_SIZE
from .domain import dtype_of
from .forms import CAST, EXPONENTIALS, MATMULS, Unsupported, aten, fix, is_tensor, only_moves
from .launch import insert

_BIASED = {aten.addmm.default: aten.mm.default, aten.baddbmm.default: aten.bmm.default}


@contextlib.contextmanager
def without_biases(graph: Graph) -> Iterator[None]:
    """Writes `addmm` and `baddbmm` as several nodes. Those that stay unchanged become one again."""
    chains: dict[Node, list[Node]] = {}
    for node in [node for node in graph.nodes if node.target in _BIASED]:
        alpha, beta = node.kwargs.get("alpha", 1), node.kwargs.get("beta", 1)
        if isinstance(alpha, Node) or isinstance(beta, Node):
            continue
        bias, *factors = node.args
        add = partial(insert, graph, node)
        with graph.inserting_before(node):
            chain = [add(_BIASED[node.target], *factors)]
            if alpha != 1:
                chain.append(add(aten.mul.Tensor, chain[-1], alpha))
            product = chain[-1]
            if beta not in (0, 1):
                chain.append(bias := add(aten.mul.Tensor, bias, beta))
            if beta != 0:
                chain.append(add(aten.add.Tensor, product, bias))
        node.replace_all_uses_with(chain[-1])
        chains[node] = chain
    before = {part: part.args for chain in chains.values() for part in chain}
    yield
    whole = [
        node
        for node, chain in chains.items()
        if all(part.args == before[part] for part in chain)
        and all(len(part.users) == 1 for part in chain[:-1])
    ]
    for node in whole:
        chains[node][-1].replace_all_uses_with(node)


def find_attention(graph: Graph) -> list[tuple[Node, Node, Node]]:
    """Each first product, second product and its values, with an exponential between the two."""
    # For each node, the product that it follows, and whether an exponential came after that.
    firsts: dict[Node, tuple[Node, bool]] = {}
    found = []
    for node in graph.nodes:
        known = [firsts[arg] for arg in node.all_input_nodes if arg in firsts]
        first, is_weight = max(known, key=lambda each: each[1], default=(None, False))
        if node.target in MATMULS:
            others = [arg for arg in node.args if not firsts.get(arg, (None, False))[1]]
            if first and is_weight and others:
                found.append((first, node, others[0]))
            firsts[node] = node, False
        elif first:
            firsts[node] = first, is_weight or node.target in EXPONENTIALS
    return found


def fix_head_sizes(graph: Graph, is_backward: Callable[[Node], bool]) -> None:
    """Attention needs them static. No guard is added for one that has a gradient."""
    for first, second, values in find_attention(graph):
        weights = second.args[second.args[0] is values]
        source = weights
        while only_moves(source) and len(source.users) == 1:
            source = source.args[0]
        if is_backward(second) or any(map(is_backward, source.users)):
            continue
        features = values.meta["val"].shape[-1 if second.args[1] is values else -2]
        with contextlib.suppress(Unsupported):
            fix([first.args[0].meta["val"].shape[-1], features], MAX_HEAD_SIZE)


def find_wide_values(graph: Graph) -> set[Node]:
    """The casts that widen attention's values for a result that stays wide.

    Tensor cores round the weights to the type of the values, so these must not be seen through.
    """
    casts = set()
    for _, result, values in find_attention(graph):
        while only_moves(values):
            values = values.args[0]
        while len(result.users) == 1 and only_moves(next(iter(result.users))):
            (result,) = result.users
        if values.target is CAST and is_tensor(values.args[0]):
            size = dtype_of(values.args[0]).itemsize
            if not all(x.target is CAST and dtype_of(x).itemsize <= size for x in result.users):
                casts.add(values)
    return casts
