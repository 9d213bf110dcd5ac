"""The ops that an exponent passes through although Inductor runs them.

docs/ops.md has the roles, under `softmax.foreign`.
"""

import math
import operator
from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch.fx import Node
from torch.fx.node import map_arg

from .domain import dtype_of, memory_order, shape_of
from .forms import RESHAPES, aten, is_tensor, prims

# Adds a call to the graph.
Insert = Callable[..., Node]

_MOVES = (
    *RESHAPES,
    aten.slice.Tensor,
    aten.slice_scatter.default,
    aten.select.int,
    aten.select_scatter.default,
    aten.diagonal.default,
    aten.diagonal_scatter.default,
    aten.unfold.default,
    aten.cat.default,
    aten.repeat.default,
    aten.flip.default,
    prims.rev.default,
    aten.gather.default,
    aten.index.Tensor,
    aten._unsafe_index.Tensor,
    aten.index_select.default,
    aten.embedding.default,
    aten.scatter.src,
)
_SPLITS = (aten.split.Tensor, aten.split_with_sizes.default, aten.unbind.int)
_PUTS = (aten.index_put.default, aten._unsafe_index_put.default)
# Each with the op that adds in its place.
_PRODUCTS = {
    aten.prod.default: aten.sum.default,
    aten.prod.dim_int: aten.sum.dim_IntList,
    aten.cumprod.default: aten.cumsum.default,
}
# Each with the number of the argument that is its constant.
_FILLS = {aten.constant_pad_nd.default: 2, aten.scatter.value: 3}


def find_call(node: Node) -> Node:
    """The call that `node` is, or is one result of."""
    return node.args[0] if node.target is operator.getitem else node


def list_tensors(call: Node) -> list[Node]:
    """Its arguments that are tensors, in order, and as often as they occur."""
    found: list[Node] = []
    map_arg((call.args, call.kwargs), found.append)
    return [arg for arg in found if is_tensor(arg)]


def _find_put_role(node: Node, x: Node, indices: Any, source: Node, adds: bool = False) -> str:
    if not adds:
        return "moves"
    if any(index is not None and dtype_of(index) == torch.bool for index in indices):
        return "opaque"
    with x.meta["val"].fake_mode:
        picked = aten.index.Tensor(x.meta["val"], map_arg(indices, lambda each: each.meta["val"]))
    return "adds" if shape_of(picked) == shape_of(source) else "opaque"


def find_role(node: Node) -> str:
    call = find_call(node)
    floats = [x for x in list_tensors(call) if dtype_of(x).is_floating_point]
    if not (is_tensor(node) and floats and all(dtype_of(x) == dtype_of(node) for x in floats)):
        return "opaque"
    if call.target in (*_MOVES, *_SPLITS):
        return "moves"
    if call.target in _FILLS:
        return "fills"
    if call.target in _PRODUCTS:
        return "multiplies"
    if call.target in _PUTS:
        return _find_put_role(node, *node.args, **node.kwargs)
    is_sum = call.target is aten.scatter_reduce.two and node.args[4] == "sum"
    if call.target is aten.scatter_add.default or (is_sum and node.kwargs.get("include_self", 1)):
        return "adds" if shape_of(node.args[2]) == shape_of(node.args[3]) else "opaque"
    return "scans" if call.target is aten.cumsum.default and shape_of(node) else "opaque"


def find_label(node: Node) -> str:
    """It is the same for a gather and a scatter that address their places alike."""
    if node.target in (aten.index.Tensor, *_PUTS):
        how = [index is not None for index in node.args[1]]
    elif node.target in (aten.gather.default, aten.scatter_add.default, aten.scatter_reduce.two):
        how = node.args[1] % max(len(shape_of(node)), 1)
    else:
        return str(node.name)
    gathers = node.target in (aten.index.Tensor, aten.gather.default)
    table = node.args[0] if gathers else node
    elements = node if gathers else node.args[2 if node.target in _PUTS else 3]
    return f"at {how} of {shape_of(table)} {memory_order(table)} {memory_order(elements)}"


def _get_sizes(insert: Insert, x: Node) -> list[Any]:
    return [
        size if isinstance(size, int) else insert(aten.sym_size.int, x, dim)
        for dim, size in enumerate(shape_of(x))
    ]


def _maximize_at(insert: Insert, x: Node, indices: Any, source: Node, is_from_zero: bool) -> Node:
    """`index_put` has no such form, so the places are numbered: along one dimension, or all."""
    options = {"dtype": torch.int64, "device": x.meta["val"].device, "requires_grad": False}
    number = partial(insert, prims.iota.default, start=0, step=1, **options)
    sizes, dims = _get_sizes(insert, x), [dim for dim, each in enumerate(indices) if each]
    if len(dims) == 1 and len(shape_of(indices[dims[0]])) == 1:
        places = indices[dims[0]]
        if not (is_from_zero and dtype_of(places) == torch.int64):
            places = insert(aten.index.Tensor, number(sizes[dims[0]]), [places])
        places = insert(
            aten.view.default, places, [-1 if [d] == dims else 1 for d in range(len(sizes))]
        )
        places = insert(aten.expand.default, places, _get_sizes(insert, source))
        return insert(aten.scatter_reduce.two, x, dims[0], places, source, "amax")
    is_static = all(isinstance(size, int) for size in sizes)
    numbers = number(math.prod(sizes) if is_static else insert(aten.sym_numel.default, x))
    places = insert(aten.index.Tensor, insert(aten.view.default, numbers, sizes), indices)
    flat = [insert(aten.reshape.default, each, [-1]) for each in (x, places, source)]
    top = insert(aten.scatter_reduce.two, flat[0], 0, flat[1], flat[2], "amax")
    return insert(aten.view.default, top, sizes)


def copy_call(insert: Insert, node: Node, role: str, data: list[Node], others: list[Node]) -> Node:
    """`node` in this role, with `data` for its tensors of floats and `others` for the rest."""
    call = find_call(node)
    if role == "gathers":
        # It has no source.
        data = data * 2
    floats, indices = iter(data), iter(others)

    def substitute(arg: Node) -> Node:
        if not is_tensor(arg):
            return arg
        return next(floats if dtype_of(arg).is_floating_point else indices)

    args, kwargs = map_arg((call.args, call.kwargs), substitute)
    if role == "fills_zeros":
        args, kwargs = (*args[: _FILLS[call.target]], 0.0), {}
    elif role == "sums":
        rest = ([args[1]], *args[2:]) if call.target is aten.prod.dim_int else args[1:]
        return insert(_PRODUCTS[call.target], args[0], *rest)
    elif role == "scans_logarithms":
        return insert(aten.logcumsumexp.default, *args[:2])
    elif role == "maximizes" and call.target in _PUTS:
        # That op takes no negative index.
        is_index_add = str(call.meta.get("original_aten")) == str(aten.index_add.default)
        return _maximize_at(insert, args[0], args[1], args[2], is_index_add)
    elif role == "maximizes":
        return insert(aten.scatter_reduce.two, *args[:4], "amax")
    elif role == "gathers" and call.target in _PUTS:
        return insert(aten.index.Tensor, *args[:2])
    elif role == "gathers":
        return insert(aten.gather.default, *args[:3])
    # A part need not have the strides that a view asks for.
    is_view = call.target in (aten.view.default, aten._unsafe_view.default)
    made = insert(aten.reshape.default if is_view else call.target, *args, **kwargs)
    return made if call is node else insert(operator.getitem, made, node.args[1])
