"""Decides which nodes run in which loop over the chunks of an output layer's tokens.

A *wide* tensor never leaves a loop, and a later loop that needs it computes it again. Each node has
a *time*: loops run at the odd ones, and all else between them. So a gradient shares the loop of the
loss unless it waits for a sum over the tokens, or for the backward pass.
"""

import operator
from collections.abc import Mapping

from torch.fx import Graph, Node

from .carriers import find_call
from .forms import PRODUCTS, Unsupported, aten, is_tensor
from .heads import is_wide
from .phases import Phases
from .tokens import Layout, Placement, Tokens

BACKWARD = 1 << 20


class Escape(Unsupported):
    """A node needs all logits at once."""

    def __init__(self, node: Node) -> None:
        self.node = node


def list_values(call: Node) -> dict[int, Node]:
    """The node for each result that is used."""
    if is_tensor(call):
        return {0: call}
    return {user.args[1]: user for user in call.users if user.target is operator.getitem}


class Stages:
    """`seeds` has the layout of each product."""

    def __init__(self, graph: Graph, tokens: Tokens, seeds: Mapping[Node, Layout]) -> None:
        self.tokens, self.seeds, self.product = tokens, seeds, next(iter(seeds))
        self.times: dict[Node, int] = {}
        self.placements: dict[Node, Placement] = {}
        # Of the tensors that other nodes of a loop can read, and those of them that are wide.
        self.layouts: dict[Node, Layout] = {}
        self.wide: set[Node] = set()
        # For each loop, the other results of the calls that read something wide.
        self.roots: dict[int, list[Node]] = {}
        phases = Phases(graph)
        for node in graph.nodes:
            if node not in self.times:
                self._visit(node, BACKWARD if phases.is_backward(node) else 0)

    def _place(self, call: Node) -> Placement | None:
        operands = self.tokens.list_operands(call)
        if call in self.seeds:
            return self.tokens.place(call, len(operands), self.seeds[call])
        known = [n for n, x in enumerate(operands) if x in self.layouts]
        if not known or call.target is aten.sym_size.int:
            return None
        first = max(known, key=lambda n: operands[n] in self.wide)
        is_needed = operands[first] in self.wide
        try:
            placement = self.tokens.place(call, first, self.layouts[operands[first]])
        except Unsupported:
            if is_needed:
                raise Escape(call) from None
            return None
        for x, layout in zip(operands, placement.layouts, strict=False):
            if x in self.wide and layout != self.layouts[x]:
                raise Escape(call)
        return (
            placement
            if is_needed or not (placement.is_partial or call.target in PRODUCTS)
            else None
        )

    def _visit(self, call: Node, earliest: int) -> None:
        placement, operands = self._place(call), self.tokens.list_operands(call)
        read = list(zip(operands, placement.layouts, strict=False)) if placement else []
        # What is read in the layout that it has need not wait for the end of its loop.
        inner = {x for x, _ in read} - {x for x, own in read if self.layouts.get(x) != own}
        sources = [] if call.target is aten.sym_size.int else call.all_input_nodes
        times = (self.times[x] + (x not in inner and self.times[x] % 2) for x in sources)
        time = self.times[call] = max([earliest, *times]) | bool(placement)
        values = list_values(call)
        self.times.update(dict.fromkeys(values.values(), time))
        if not placement:
            return
        self.placements[call] = placement
        reads_wide = not self.wide.isdisjoint(operands)
        is_closed = placement.is_partial or (call.target in PRODUCTS and call not in self.seeds)
        for number, node in values.items():
            if not is_closed:
                self.layouts[node] = placement.layouts[len(operands) + number]
            if not is_closed and is_wide(node, self.product):
                self.wide.add(node)
            elif reads_wide:
                self.roots.setdefault(time, []).append(node)

    def is_inside(self, node: Node, layout: Layout, time: int) -> bool:
        """Whether the loop at `time` computes `node` itself."""
        is_due = node in self.wide or self.times[find_call(node)] == time
        return is_due and self.layouts.get(node) == layout
