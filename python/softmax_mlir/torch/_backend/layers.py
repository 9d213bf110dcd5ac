"""Hands the plain cross-entropy of a large product to `linear_cross_entropy`, where that is faster.

The loop over chunks, which takes any loss, reads and writes the logits once between its products.
This loss needs no such pass.
"""

import inspect

import torch
from torch.fx import GraphModule, Node
from torch.fx.experimental.symbolic_shapes import statically_known_true

from .._arguments import has_fast_kernels
from .._linear import linear_cross_entropy
from .candidates import MODES, get_example, get_name, is_unchanged, keeps_gradient
from .heads import passes_workspace
from .launch import log
from .uses import is_product

_LOSS = torch.nn.functional.cross_entropy
_KEEPS_LOGITS = {"float", "to", "view", "reshape", "flatten", "contiguous"}


def _list_sources(loss: Node, logits: Node) -> list[Node]:
    """Back to a product, if nothing else reads the logits, or changes them on their way."""
    chain, words = [logits], get_example(logits).shape[-1]
    while len((node := chain[-1]).users) == 1 and is_unchanged(node) and keeps_gradient(node):
        x = get_example(node)
        is_whole = x.dim() > 1 and statically_known_true(x.shape[-1] == words)
        if not is_whole or x.device != get_example(loss).device:
            break
        if is_product(node):
            return chain
        if get_name(node) not in _KEEPS_LOGITS or not node.args:
            break
        # A view may read the bits as another type.
        allowed = get_example(node.args[0]).dtype, *[torch.float32] * (get_name(node) != "view")
        if x.dtype not in allowed:
            break
        chain.append(node.args[0])
    return []


def _has_one_mode(first: Node, last: Node) -> bool:
    while first is not last and get_name(first) not in MODES:
        first = first.next
    return first is last


def _take(loss: Node, workspace: int | None) -> None:
    given = inspect.signature(_LOSS).bind(*loss.args, **loss.kwargs)
    given.apply_defaults()
    args = given.arguments
    is_plain = all(args[name] is None for name in ("weight", "size_average", "reduce"))
    is_plain &= args["label_smoothing"] == 0 and isinstance(args["ignore_index"], int)
    if not is_plain or args["reduction"] == "none" or get_example(args["target"]).dim() != 1:
        return
    chain = _list_sources(loss, args["input"])
    if not (chain and keeps_gradient(loss) and _has_one_mode(product := chain[-1], loss)):
        return
    logits, (input, weight, *rest) = get_example(product), product.args
    is_narrow = logits.dtype == torch.bfloat16 and has_fast_kernels(logits.device)
    depth = get_example(input).shape[-1]
    if not (is_narrow and statically_known_true(depth % 8 == 0)) or set(product.kwargs) - {"bias"}:
        return
    bias = rest[0] if rest else product.kwargs.get("bias")
    if bias is not None and get_example(bias).shape != logits.shape[-1:]:
        return
    if not passes_workspace(logits, workspace):
        return

    graph = loss.graph
    with graph.inserting_before(loss):
        if get_name(product) != "linear":
            weight = graph.call_function(torch.t, (weight,))
        weight = graph.call_method("contiguous", (weight,))
        input = graph.call_method("flatten", (input, 0, -2))
        options = {name: args[name] for name in ("ignore_index", "reduction")}
        ours = graph.call_function(
            linear_cross_entropy,
            (input, weight, args["target"], bias),
            options | {"workspace": workspace},
        )
        result = graph.call_method("to", (ours, get_example(loss).dtype))
    ours.meta, result.meta = dict(loss.meta), dict(loss.meta)
    loss.replace_all_uses_with(result)
    log.info("took %s: an output layer with its cross-entropy", product.name)
    for node in (loss, *chain):
        graph.erase_node(node)


def take_layers(module: GraphModule, workspace: int | None) -> None:
    for loss in module.graph.find_nodes(op="call_function", target=_LOSS):
        _take(loss, workspace)
    module.recompile()
