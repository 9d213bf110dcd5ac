"""Takes attention that has a gradient, before autograd spells its backward pass out.

Each candidate is traced by itself and shown to the compiler, like a graph for inference. Where
that finds one program, the rewritten trace takes the candidate's place.
"""

import contextlib
import json
from typing import Any

import torch
from torch import Tensor
from torch._inductor.decomposition import select_decomp_table
from torch.amp.autocast_mode import _enter_autocast, _exit_autocast
from torch.fx import Graph, GraphModule, Interpreter, Node
from torch.fx.experimental.proxy_tensor import make_fx

from ... import _native
from .._attention import scaled_dot_product_attention
from .calls import Rewriter, is_attention
from .candidates import SDPA, Candidate, find_candidate, get_example, get_name, has_gradient
from .forms import CAST, PRODUCTS, aten
from .fused import FUSED
from .launch import log
from .phases import merge_exponentials, separate_devices
from .products import without_biases
from .rule import Rival, describe_dropout, describe_program, is_faster
from .trainable import TRAIN, write_forward
from .translate import Translation

_PARAMETERS = "query", "key", "value", "attn_mask", "dropout_p"


def _trace(candidate: Candidate) -> GraphModule:
    graph = Graph()
    copies = {node: graph.placeholder(node.name) for node in candidate.inputs}
    for node in candidate.nodes:
        copies[node] = graph.node_copy(node, copies.__getitem__)
    graph.output(copies[candidate.nodes[-1]])
    function = torch.func.functionalize(Interpreter(GraphModule({}, graph)).run)
    with (
        get_example(candidate.nodes[-1]).fake_mode,
        torch.no_grad(),
        torch.fx.traceback.preserve_node_meta(),
        torch._dispatch.python.enable_python_dispatcher(),
    ):
        examples = [get_example(node) for node in candidate.inputs]
        examples = [
            x.new_empty_strided(x.shape, x.stride()) if isinstance(x, Tensor) else x
            for x in examples
        ]
        traced = make_fx(lambda *x: function(*x), select_decomp_table())(*examples)
    traced.graph.eliminate_dead_code()
    return traced


def _can_differentiate(text: str) -> bool:
    """It cannot where a program has other reductions than one maximum and one sum."""
    try:
        _native.outline(text.encode())
    except ValueError:
        return False
    return True


def _rewrite(graph: Graph, rival: Rival) -> bool:
    """Tells whether one program has taken all products, and the rest can be differentiated."""
    merge_exponentials(graph)
    separate_devices(graph)
    with without_biases(graph):
        translation = Translation(graph, is_broken=True)
        listing = json.loads(_native.outline(translation.text.encode()))
        if any(note["warns"] for note in listing["notes"]):
            return False
        rewriter = Rewriter(graph, translation, listing["ops"])
    graph.eliminate_dead_code()
    if len(rewriter.programs) != 1 or any(
        node.target in (*PRODUCTS, *FUSED) or node.op == "get_attr" for node in graph.nodes
    ):
        return False
    ((call, op),) = rewriter.programs.items()
    if not (
        is_attention(op["callee"])
        and len(op["results"]) == 1
        and is_faster(describe_program(rival, call, op["callee"]))
    ):
        return False
    if not _can_differentiate(text := write_forward(op)):
        return False
    call.target, call.args = TRAIN, (text, call.args[1])
    for cast in graph.find_nodes(op="call_function", target=CAST):
        cast.target = aten.to.dtype
    rewriter.report()
    return True


def _replace(candidate: Candidate, traced: Graph) -> None:
    last = candidate.nodes[-1]
    graph, copies = (
        last.graph,
        dict(zip(traced.find_nodes(op="placeholder"), candidate.inputs, strict=True)),
    )
    with graph.inserting_before(last):
        result = graph.graph_copy(traced, copies)
    for made in set(copies.values()) - set(candidate.inputs):
        example = made.meta.get("val")
        made.meta = last.meta | {"example_value": example}
    result.meta = dict(last.meta)
    last.replace_all_uses_with(result)
    for node in reversed(candidate.nodes):
        if not node.users:
            graph.erase_node(node)


def _take_call(node: Node, args: dict[str, Any], rival: Rival) -> None:
    """PyTorch's kernels do not show how they draw a dropout, so the whole call becomes ours."""
    query, value, mask = (
        torch.fx.map_arg(args.get(name), get_example) for name in ("query", "value", "attn_mask")
    )
    case = describe_dropout(rival, query, value, mask, get_example(node).dtype)
    if is_faster(case):
        log.info("took %s: attention with dropout", node.name)
        node.target = scaled_dot_product_attention


def _take(first: Node) -> None:
    candidate = find_candidate(first)
    if not candidate:
        return
    traced = _trace(candidate).graph
    args = dict(zip(_PARAMETERS, first.args, strict=False)) | first.kwargs
    rival = Rival.MATMULS
    if any(node.target in FUSED for node in traced.nodes):
        learns = args.get("attn_mask") and has_gradient(args["attn_mask"])
        rival = Rival.FUSED_WITH_BIAS_GRADIENT if learns else Rival.FUSED
    if get_name(first) == SDPA and args.get("dropout_p"):
        _take_call(first, args, rival)
    elif _rewrite(traced, rival):
        _replace(candidate, traced)


def take_attention(module: GraphModule) -> None:
    """Follows the graph's autocast, and enters what is checkpointed."""
    modes: dict[Node, Any] = {}
    with contextlib.ExitStack() as stack:
        stack.callback(lambda: [_exit_autocast(mode) for mode in reversed(modes.values())])
        for node in list(module.graph.nodes):
            if node.target is _enter_autocast:
                modes[node] = _enter_autocast(*node.args)
            elif node.target is _exit_autocast:
                _exit_autocast(modes.pop(node.args[0]))
            elif node.target is torch.ops.higher_order.tag_activation_checkpoint:
                take_attention(module.get_submodule(node.args[0].target))
            elif not node._erased:
                _take(node)
    module.recompile()
