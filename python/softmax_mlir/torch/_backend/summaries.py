"""Lets the layers of a graph share what the compiler finds out about their mask."""

import functools
import json
import operator
from collections import Counter
from collections.abc import Hashable, Sequence
from typing import Any

import torch
from torch.fx import Graph, Node

from ... import _native
from .inline import DTYPES
from .launch import RUN, insert, insert_call
from .trainable import TRAIN


@functools.cache
def _split(program: str) -> dict[str, Any]:
    """The calls that summarize a program's masks, and the rest of it."""
    parts: dict[str, Any] = json.loads(_native.outline_summaries(program.encode()))["ops"]
    return parts


class _Values:
    """Gives equal numbers to nodes that compute the same, as each layer's copy of a mask does."""

    def __init__(self, graph: Graph) -> None:
        self._numbers: dict[Hashable, int] = {}
        self.of: dict[Node, int] = {}
        for node in graph.nodes:
            target = node.target
            is_pure = (
                isinstance(target, torch._ops.OpOverload)
                and target.namespace in ("aten", "prims")
                and torch.Tag.nondeterministic_seeded not in target.tags
                and not target._schema.is_mutable
            )
            args = torch.fx.map_arg((node.args, node.kwargs), lambda each: {self.of[each]})
            self.of[node] = self.number((target, repr(args)) if is_pure else node)

    def number(self, key: Hashable) -> int:
        return self._numbers.setdefault(key, len(self._numbers))

    def number_calls(self, program: Node) -> list[int]:
        inputs, numbers = [self.of[each] for each in program.args[1]], []
        for call in _split(program.args[0])["calls"]:
            own = self.number((call["callee"]["text"], *(inputs[n] for n in call["operands"])))
            inputs += [self.number((own, n)) for n in range(len(call["elements"]))]
            numbers.append(own)
        return numbers


def _insert_summary(like: Node, call: dict[str, Any], inputs: Sequence[Node]) -> list[Node]:
    callee, operands = call["callee"], [inputs[n] for n in call["operands"]]
    results = list(zip((DTYPES[each] for each in call["elements"]), callee["results"], strict=True))
    made = insert_call(like.graph, like, callee["text"], operands, results)
    return [insert(like.graph, like, operator.getitem, made, n) for n in range(len(results))]


def share_summaries(graph: Graph) -> None:
    programs = [
        node
        for node in graph.nodes
        if node.target in (RUN, TRAIN) and "softmax.dot" in node.args[0]
    ]
    if len(programs) < 2:
        return
    values = _Values(graph)
    calls = {node: values.number_calls(node) for node in programs}
    uses = Counter(number for numbers in calls.values() for number in numbers)
    results: dict[int, list[Node]] = {}
    for node, numbers in calls.items():
        if not any(uses[number] > 1 for number in numbers):
            continue
        program, inputs = node.args[0], list(node.args[1])
        parts = _split(program)
        with graph.inserting_before(node):
            for number, call in zip(numbers, parts["calls"], strict=True):
                if number not in results:
                    results[number] = _insert_summary(node, call, inputs)
                inputs += results[number]
        # Autograd is past, so only the line that describes the results is still needed.
        node.target, node.args = RUN, (program.partition("\n")[0] + "\n" + parts["rest"], inputs)
