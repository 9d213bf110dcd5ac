"""Gathers the results that a graph needs into row programs, and puts those into the graph."""

import operator
from dataclasses import dataclass
from typing import Any

import torch
from torch.fx import Graph, Node

from .domain import Size, dtype_of, flatten, memory_order, shape_of, to_size
from .emit import Buffer, emit, find_size
from .forms import aten, is_tensor
from .launch import insert, insert_call, log
from .magnitudes import Magnitudes, distribute, is_tangent
from .mutation import protect_inputs
from .regions import Region, Regions, is_small, scalar_dtype
from .roundings import keep_roundings
from .scalars import Expr, Load, walk


@dataclass
class Program:
    """It stands where its first result did, after all that it reads: so there is no cycle."""

    region: Region
    results: list[Node]
    reductions: frozenset[Expr]
    loads: frozenset[Load]


def _find_needed(graph: Graph, regions: Regions) -> set[Node]:
    """The nodes that are still used once programs compute what they can."""
    needed: set[Node] = set()
    for node in reversed(graph.nodes):
        if node in needed or node.is_impure():
            needed.add(node)
            if regions.is_result(node):
                needed.update(load.node for load in regions.homes[node].value.loads)
            else:
                needed.update(node.all_input_nodes)
    return needed


def _share_work(program: Program, value: Expr) -> bool:
    if program.region.domain.axes:
        return not program.reductions.isdisjoint(value.reductions)
    return not program.loads.isdisjoint(value.loads)


def _gather_programs(graph: Graph, regions: Regions) -> list[Program]:
    """Results that share work share a program, if they are needed at the same time."""
    needed, order = _find_needed(graph, regions), {node: n for n, node in enumerate(graph.nodes)}
    programs: list[Program] = []

    def phase(node: Node) -> tuple[Any, ...]:
        tags = (node.meta.get(key) for key in ("partitioner_tag", "recompute", "ac_graph_id"))
        return node in regions.magnitudes.gradients, *tags

    for node in graph.nodes:
        if node not in needed or not regions.is_result(node):
            continue
        region, _, value = regions.homes[node]
        for stored in (node, *(load.node for load in value.loads)):
            if regions.magnitudes.is_fragile(stored):
                log.info("%s is needed as it is written, and can overflow", stored.name)
        ready = max((order[load.node] for load in value.loads), default=-1)
        for program in reversed(programs):
            reductions, loads = program.reductions | value.reductions, program.loads | value.loads
            if (
                program.region is region
                and _share_work(program, value)
                and phase(program.results[0]) == phase(node)
                and ready < order[program.results[0]]
                and is_small(reductions, loads)
            ):
                program.results.append(node)
                program.reductions, program.loads = reductions, loads
                break
        else:
            programs.append(Program(region, [node], value.reductions, value.loads))
    return programs


class Rewriter:
    def __init__(self, graph: Graph, regions: Regions) -> None:
        self._graph, self._homes = graph, regions.homes
        self._replaced: dict[Node, Node] = {}
        # For each symbolic size, the first node that is it, or that has it in a dimension.
        # Tangents come early in the graph, but the forward pass cannot see them.
        self._sizes: dict[Size, tuple[Node, int | None]] = {}
        for node in graph.nodes:
            if isinstance(node.meta.get("val"), torch.SymInt):
                self._sizes.setdefault(to_size(node.meta["val"]), (node, None))
            elif is_tensor(node) and not is_tangent(node):
                for dim, size in enumerate(shape_of(node)):
                    self._sizes.setdefault(size, (node, dim))

    def rewrite(self, program: Program) -> Node:
        """Returns the call."""
        domain, first = program.region.domain, program.results[0]
        values = [self._homes[node].value for node in program.results]
        loads = [x.attr for x in walk(values) if x.op == "load"]
        with self._graph.inserting_before(first):
            operands = [self._prepare(load, program) for load in loads]
            spanned = {dim for _, buffer in operands for dim in buffer.dims}
            for dim in sorted(set(range(len(domain.sizes))) - spanned):
                # Only an operand can give a dimension its size.
                ruler = self._fill(program, [domain.sizes[dim]], False, torch.bool)
                operands.append((ruler, Buffer((dim,), torch.bool)))
            if not operands:
                operands.append(
                    (self._fill(program, [], False, torch.bool), Buffer((), torch.bool))
                )
            inputs = [buffer for _, buffer in operands]
            outputs = [self._lay_out(node) for node in program.results]
            call = insert_call(
                self._graph,
                first,
                emit(domain, loads, inputs, values, outputs),
                [node for node, _ in operands],
                [
                    (out.dtype, [1 if dim is None else find_size(dim, inputs) for dim in out.dims])
                    for out in outputs
                ],
            )
        for number, node in enumerate(program.results):
            with self._graph.inserting_before(node):
                self._replace(node, insert(self._graph, node, operator.getitem, call, number))
        log.info(
            "took %s from %s: %s over %s along axes %s",
            ", ".join(node.name for node in program.results),
            ", ".join(load.node.name for load in loads),
            "attention" if domain.side else "a row program",
            list(domain.sizes),
            list(domain.axes),
        )
        return call

    def knows(self, size: Size) -> bool:
        return isinstance(size, int) or size in self._sizes

    def _get_size(self, size: Size, like: Node) -> int | Node:
        if isinstance(size, int):
            return size
        node, dim = self._sizes[size]
        if dim is None:
            return node
        return insert(self._graph, like, aten.sym_size.int, self._replaced.get(node, node), dim)

    def _fill(self, program: Program, sizes: list[Size], value: Any, dtype: torch.dtype) -> Node:
        like, device = program.results[0], program.region.domain.device
        shape = [self._get_size(size, like) for size in sizes]
        return insert(
            self._graph, like, aten.full.default, shape, value, dtype=dtype, device=device
        )

    def _prepare(self, load: Load, program: Program) -> tuple[Node, Buffer]:
        """An input, with one dimension for each of the domain's that it spans."""
        node, like = self._replaced.get(load.node, load.node), program.results[0]
        if not is_tensor(node):
            dtype = scalar_dtype(node.meta["val"])
            return self._fill(program, [], node, dtype), Buffer((), dtype)
        if node.meta["val"].device != program.region.domain.device:
            # A factor on the CPU travels as a kernel's argument. A copy would wait for the GPU.
            one = self._fill(program, [], 1, dtype_of(node))
            node = insert(self._graph, like, aten.mul.Tensor, one, node)
        if all(len(dims) <= 1 for dims in load.placement):
            own = tuple(dims[0] if dims else None for dims in load.placement)
            return node, Buffer(own, dtype_of(node))
        dims = flatten(load.placement)
        shape = [self._get_size(program.region.domain.sizes[dim], like) for dim in dims]
        return insert(self._graph, like, aten.view.default, node, shape), Buffer(
            dims, dtype_of(node)
        )

    def _lay_out(self, node: Node) -> Buffer:
        """A contiguous output that has its elements where the graph expects the node's."""
        placement = self._homes[node].placement
        groups = [placement[dim] or (None,) for dim in memory_order(node) or ()]
        return Buffer(tuple(dim for dims in groups for dim in dims), dtype_of(node))

    def _replace(self, node: Node, result: Node) -> None:
        shape, order = shape_of(node), memory_order(node) or []
        if len(shape_of(result)) != len(shape):
            sizes = [self._get_size(shape[dim], node) for dim in order]
            result = insert(self._graph, node, aten.view.default, result, sizes)
        if order != sorted(order):
            back = [order.index(dim) for dim in range(len(order))]
            result = insert(self._graph, node, aten.permute.default, result, back)
        node.replace_all_uses_with(result)
        self._replaced[node] = result


def take_rows(graph: Graph) -> None:
    """Replaces what surrounds each sum of exponentials with calls of row programs."""
    magnitudes = Magnitudes(graph)
    if not magnitudes.degree:
        return
    if distribute(graph, magnitudes):
        graph.eliminate_dead_code()
        magnitudes = Magnitudes(graph)
    regions = Regions(graph, magnitudes)
    rewriter = Rewriter(graph, regions)
    in_backward = []
    for program in _gather_programs(graph, regions):
        call = rewriter.rewrite(program)
        if magnitudes.is_backward(program.results[0]):
            in_backward.append(call)
    protect_inputs(graph, in_backward)
    graph.eliminate_dead_code()
    keep_roundings(
        graph, {cast for cast in magnitudes.roundings if not magnitudes.is_backward(cast)}
    )
