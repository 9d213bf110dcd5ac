"""Replaces each output layer of a graph, and all that reads its logits, by loops over chunks."""

import contextlib
import operator
from collections.abc import Mapping
from functools import partial
from typing import Any, NamedTuple

from torch._dynamo.graph_deduplication import _stable_topological_sort_impl
from torch.fx import Graph, Node

from .bodies import Body
from .carriers import find_call
from .domain import shape_of
from .forms import Unsupported, aten
from .heads import find_heads
from .launch import insert, log
from .loop import LOOP
from .sizes import Sizes
from .stages import BACKWARD, Escape, Stages
from .tokens import Axis, Layout, Split, Tokens


class _Plan(NamedTuple):
    stages: Stages
    bodies: dict[int, Body]


def _plan(graph: Graph, tokens: Tokens, seeds: Mapping[Node, Layout]) -> _Plan:
    """A teacher's logits join the student's, unless they must be stored anyway."""
    stages = Stages(graph, tokens, seeds)
    bodies = {time: Body(stages, time) for time in sorted(stages.roots)}
    for body in bodies.values():
        for product, layout in body.partners.items():
            with contextlib.suppress(Unsupported):
                return _plan(graph, tokens, {**seeds, product: layout})
    return _Plan(stages, bodies)


def _plan_along(graph: Graph, programs: Mapping[Node, Any], product: Node, words: int) -> _Plan:
    """`words` is the dimension of the product that stays whole."""
    shape = shape_of(product)
    factors = [(dim, size) for dim, size in enumerate(shape) if dim != words and size != 1]
    while factors:
        axes = [(dim, Axis(n, 0, size)) for n, (dim, size) in enumerate(factors)]
        layout = tuple(tuple(x for own, x in axes if own == dim) for dim in range(len(shape)))
        try:
            return _plan(graph, Tokens([size for _, size in factors], programs), {product: layout})
        except Split as split:
            dim, _ = factors[split.factor]
            factors[split.factor : split.factor + 1] = [(dim, size) for size in split.sizes]
    raise Escape(product)


def _insert_loops(graph: Graph, plan: _Plan, words: int, workspace: int | None) -> list[Node]:
    """Gives those of the backward pass."""
    (stages, bodies), sizes = plan, Sizes(graph)
    calls = {call for body in bodies.values() for call in body.calls}
    read = {node for body in bodies.values() for node in body.inputs}
    for node in graph.find_nodes(op="call_function", target=aten.sym_size.int):
        if stages.times.get(node.args[0], 0) % 2:
            with graph.inserting_before(node):
                size = sizes.get(partial(insert, graph, node), shape_of(node.args[0])[node.args[1]])
            node.replace_all_uses_with(size)
            for body in bodies.values():
                body.sizes[:] = [size if x is node else x for x in body.sizes]
            graph.erase_node(node)
    replaced, late = dict[Node, Node](), []
    for time, body in bodies.items():
        outputs = [x for x in body.narrow if x in read or not calls.issuperset(x.users)]
        text = body.finish(outputs, shape_of(stages.product)[words], workspace)
        like = min(stages.roots[time])
        add = partial(insert, graph, like)
        with graph.inserting_before(find_call(like)):
            given = [x if isinstance(x, Node) else sizes.get(add, x) for x in body.sizes]
            loop = add(LOOP, text, body.inputs, given)
            results = [add(operator.getitem, loop, n) for n in range(len(outputs))]
        replaced.update(zip(outputs, results, strict=True))
        late += [loop] * (time > BACKWARD)
        # It holds no logits, so checkpointing has nothing to gain.
        for node in (loop, *results):
            node.meta.pop("recompute", None)
    for old, new in replaced.items():
        old.replace_all_uses_with(new)
    # Importing Inductor's sort would start CUDA, which a forked child could then not use.
    _stable_topological_sort_impl(graph, {})
    graph.eliminate_dead_code()
    return late


def chunk_heads(graph: Graph, programs: Mapping[Node, Any], workspace: int | None) -> list[Node]:
    """Gives the loops of the backward pass."""

    def reduces(node: Node) -> bool:
        return node in programs and bool(programs[node]["callee"]["axes"])

    late = []
    for product in find_heads(graph, workspace, reduces):
        readers = []
        for words in (-1, -2):
            try:
                plan = _plan_along(graph, programs, product, words % len(shape_of(product)))
            except Escape as escape:
                readers.append(escape.node)
                continue
            log.info("took %s: in chunks, by %d loops", product.name, len(plan.bodies))
            late += _insert_loops(graph, plan, words, workspace)
            break
        else:
            log.info("left %s whole: %s needs all of it", product.name, max(readers).name)
    return late
