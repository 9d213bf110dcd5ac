"""Finds the parts of Dynamo's graph that may be attention with a gradient.

This only picks what is worth showing to the compiler, and what is safe to move to one place.
"""

from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.fx import Node

SDPA = "scaled_dot_product_attention"
_PRODUCTS = {"matmul", "mm", "bmm", "baddbmm", "einsum", "linear"}
_EXPONENTIALS = {"exp", "exp2", "expm1", "sigmoid", "silu", "softmax", "softmin", "pow"}
_LOGARITHMS = {"log", "log2", "log1p"}
_MOVES = {"contiguous", "expand", "flatten", "getattr", "getitem", "permute", "repeat_interleave"}
_MOVES |= {"reshape", "transpose", "unsqueeze", "view"}
# Newer versions of Dynamo call these in place of `getattr`.
_MOVES |= {"numpy_T", "mT", "matrix_H", "mH"}
# What masks are made of. None of it is random, or changed by autocast.
_MASKING = {"arange", "full", "ones", "zeros", "new_ones", "ones_like", "tril", "triu", "where"}
_MASKING |= {"eq", "ne", "lt", "le", "gt", "ge", "and", "or", "invert", "logical_not", "to", "bool"}
_MASKING |= {
    "add",
    "sub",
    "mul",
    "neg",
    "abs",
    "truediv",
    "floordiv",
    "mod",
    "masked_fill",
    "float",
}
MODES = {"enter_autocast", "exit_autocast", "set_grad_enabled"}
_MOST_NODES = 100


class Candidate(NamedTuple):
    inputs: list[Node]
    # In order. Only the last is sure to have no use outside.
    nodes: list[Node]
    # Those that go with it. The others only make its operands.
    core: list[Node]


def get_name(node: Node) -> str:
    """Of a function or a method, also one that works in place."""
    is_call = node.op in ("call_function", "call_method")
    return str(getattr(node.target, "__name__", node.target)).strip("_") if is_call else ""


def get_example(node: Node) -> Any:
    return node.meta.get("example_value")


def has_gradient(node: Node) -> bool:
    return bool(getattr(get_example(node), "requires_grad", False))


def keeps_gradient(node: Node) -> bool:
    """A trace shows neither a `detach` nor a hook."""
    name, value = get_name(node), get_example(node)
    if (
        not name
        or "hook" in name
        or "grad" in name
        or isinstance(node.target, torch._ops.HigherOrderOperator)
    ):
        return False
    if (
        not (isinstance(value, Tensor) and value.is_floating_point())
        or name.endswith("_like")
        or name.startswith("new_")
    ):
        return True
    return has_gradient(node) or not any(map(has_gradient, node.all_input_nodes))


def _grow(first: Node) -> list[Node]:
    """All that follows from a product, until it has come together again after a second one."""
    core, waiting, node = [first], set(first.users), first.next
    while (
        waiting and node.op != "output" and get_name(node) not in MODES and len(core) < _MOST_NODES
    ):
        if node in waiting:
            core.append(node)
            waiting.remove(node)
            names = [get_name(each) for each in core]
            products = sum(name in _PRODUCTS for name in names)
            if products > 2 or (products == 2 and _EXPONENTIALS.isdisjoint(names)):
                break
            if products == 2 and not waiting:
                return core
            waiting.update(node.users)
        node = node.next
    return []


def is_unchanged(node: Node) -> bool:
    """Whether the graph leaves it as it is, so that it can be read later."""
    value = get_example(node)
    if not isinstance(value, Tensor):
        return isinstance(value, torch.SymInt | torch.SymFloat | int | float)
    is_plain = isinstance(value, torch._subclasses.FakeTensor) and value.layout == torch.strided
    return is_plain and value._version == 0


def _is_rederived(node: Node) -> bool:
    names = _MOVES if has_gradient(node) else _MOVES | _MASKING
    is_tensor = isinstance(get_example(node), Tensor)
    return (
        get_name(node) in names
        and is_tensor
        and all(map(is_unchanged, [node, *node.all_input_nodes]))
        and keeps_gradient(node)
    )


def _holds_exponential(node: Node) -> bool:
    """Its range would be lost on the way into an op of its own."""
    pending, seen = [node], {node}
    while pending:
        name = get_name(each := pending.pop())
        is_power = name == "pow" and isinstance(each.args[0], Node)
        if name in _EXPONENTIALS and not is_power:
            return True
        if name not in (*_PRODUCTS, *_LOGARITHMS, SDPA) and "conv" not in name:
            pending += [x for x in each.all_input_nodes if x not in seen]
            seen.update(each.all_input_nodes)
    return False


def find_candidate(first: Node) -> Candidate | None:
    name = get_name(first)
    core = [first] if name == SDPA else _grow(first) if name in _PRODUCTS else []
    if not (core and has_gradient(core[-1]) and all(map(keeps_gradient, core))):
        return None
    taken, inputs = list(core), list[Node]()
    for node in taken:
        for source in node.all_input_nodes:
            if source not in taken and source not in inputs:
                (taken if len(taken) < _MOST_NODES and _is_rederived(source) else inputs).append(
                    source
                )
    if not all(map(is_unchanged, inputs)) or (
        name != SDPA and any(map(_holds_exponential, inputs))
    ):
        return None
    return Candidate(inputs, sorted(taken), core)
