"""Finds or makes the node for a symbolic size."""

import operator
from functools import partial, reduce
from typing import Any

import sympy
import torch
from torch.fx import Graph, Node
from torch.utils._sympy.functions import CleanDiv, FloorDiv

from .carriers import Insert
from .domain import Size, shape_of, to_size
from .forms import aten, is_tensor
from .phases import is_tangent

_OPERATIONS = {
    sympy.Add: operator.add,
    sympy.Mul: operator.mul,
    sympy.Pow: operator.pow,
    FloorDiv: operator.floordiv,
    CleanDiv: operator.floordiv,
}


class Sizes:
    def __init__(self, graph: Graph) -> None:
        # The first node that is a size, or that has it in a dimension. Tangents come early in the
        # graph, but the forward pass cannot see them.
        self._sources: dict[Size, tuple[Node, int | None]] = {}
        for node in graph.nodes:
            if isinstance(node.meta.get("val"), torch.SymInt):
                self._sources.setdefault(to_size(node.meta["val"]), (node, None))
            elif is_tensor(node) and not is_tangent(node):
                for dim, size in enumerate(shape_of(node)):
                    self._sources.setdefault(size, (node, dim))

    def _can_make(self, size: Size) -> bool:
        if isinstance(size, int) or size.is_Integer or size in self._sources:
            return True
        return size.func in _OPERATIONS and all(map(self._can_make, size.args))

    def get(self, insert: Insert, size: Size) -> Any:
        """Arithmetic comes before a lookup, which could keep a replaced tensor alive."""
        if isinstance(size, int) or size.is_Integer:
            return int(size)
        if size.func in _OPERATIONS and all(map(self._can_make, size.args)):
            parts = [self.get(insert, part) for part in size.args]
            return reduce(partial(insert, _OPERATIONS[size.func]), parts)
        node, dim = self._sources[size]
        return node if dim is None else insert(aten.sym_size.int, node, dim)
