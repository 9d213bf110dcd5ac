"""The op through which a graph calls the compiler.

The program is an argument, as text. So it is part of every key and every entry in PyTorch's
caches, and a graph that another process has cached needs nothing but this op.
"""

import functools
import json
import logging
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.fx import Graph, Node
from torch.utils._pytree import tree_leaves

from ..._function import define

log = logging.getLogger("softmax_mlir.backend")

_LIBRARY = torch.library.Library("softmax_mlir", "FRAGMENT")

# A result's type, and for each dimension a size, or the numbers of an input and its dimension.
Result = tuple[torch.dtype, Sequence[int | tuple[int, int]]]

# What the partitioner reads of a node.
TAGS = "partitioner_tag", "recompute", "ac_graph_id"

get_function = functools.cache(define)


def run(program: str, inputs: list[Tensor]) -> list[Tensor]:
    results = get_function(program)._launch(*inputs)
    return list(results) if isinstance(results, tuple) else [results]


def run_fake(program: str, inputs: list[Tensor]) -> list[Tensor]:
    return [
        inputs[0].new_empty(
            [size if isinstance(size, int) else inputs[size[0]].shape[size[1]] for size in sizes],
            dtype=getattr(torch, dtype),
        )
        for dtype, sizes in json.loads(program[len("//") : program.index("\n")])
    ]


def register(schema: str, kernel: Callable[..., Any], fake: Callable[..., Any], tag: Any) -> Any:
    """Defines an op that only graphs call."""
    name = _LIBRARY.define(schema, tags=(tag,))
    for key in ("CPU", "CUDA"):
        _LIBRARY.impl(name, kernel, key)
    op = getattr(torch.ops.softmax_mlir, name).default
    torch.library.register_fake(op, fake, lib=_LIBRARY)
    return op


RUN = register(
    "_run(str program, Tensor[] inputs) -> Tensor[]", run, run_fake, torch.Tag.flexible_layout
)


def insert(graph: Graph, like: Node, target: Any, *args: Any, **kwargs: Any) -> Node:
    """Adds a call at the graph's insertion point, on the same side of the partition as `like`."""
    node = graph.call_function(target, args, kwargs)
    for key in (*TAGS, "stack_trace", "seq_nr"):
        if key in like.meta:
            node.meta[key] = like.meta[key]
    args, kwargs = torch.fx.map_arg((args, kwargs), lambda each: each.meta["val"])
    with tree_leaves(like.meta["val"])[0].fake_mode:
        node.meta["val"] = target(*args, **kwargs)
    return node


def write_header(results: Sequence[Result]) -> str:
    """The first line of a program, for `run_fake`."""
    named = [(str(dtype).removeprefix("torch."), sizes) for dtype, sizes in results]
    return f"// {json.dumps(named)}\n"


def insert_call(
    graph: Graph, like: Node, text: str, inputs: Sequence[Node], results: Sequence[Result]
) -> Node:
    """Adds a call of the MLIR function in `text`. It gives a list of contiguous tensors."""
    log.debug("%s", text)
    return insert(graph, like, RUN, write_header(results) + text, list(inputs))
