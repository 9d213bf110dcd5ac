"""`torch.compile(model, backend="softmax_mlir")`. See docs/pytorch.md.

It is Inductor with one more pass, on the graph that holds the forward and the backward pass
together, before that is partitioned. The pass describes each node to the compiler, which decides
what to take, and puts the calls that come back into the graph. Only attention with a gradient and
the plainest output layers are taken earlier.
"""

import functools
import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch
from torch._inductor.custom_graph_pass import CustomGraphPass, get_hash_for_files
from torch.fx import Graph, GraphModule

from ... import _native
from ..._linear import check_workspace
from .._saved import call_watched
from .calls import Rewriter
from .chunks import chunk_heads
from .early import take_gradients_early
from .forms import EXPONENTIALS
from .fused import FUSED
from .heads import find_heads, find_logits, split_sums
from .ignored import silence_ignored_rows
from .layers import take_layers
from .mutation import protect_inputs
from .notes import report
from .phases import merge_exponentials, separate_devices
from .products import without_biases
from .roundings import keep_roundings
from .summaries import share_summaries
from .training import take_attention
from .translate import Translation
from .uses import separate_uses

NAME = "softmax_mlir"
_STRICT, _WORKSPACE = f"{NAME}.strict", f"{NAME}.workspace"


class TakeRegions(CustomGraphPass):  # type: ignore[misc]
    """Runs after the pass that the user has asked for in the same place, if any."""

    def __init__(
        self,
        first: Any = None,
        strict: bool = False,
        is_broken: bool = False,
        workspace: int | None = None,
    ) -> None:
        self._first, self._strict, self._is_broken = first, strict, is_broken
        self._workspace = workspace
        self._has_warned = False

    def __call__(self, graph: Graph) -> None:
        if self._first:
            self._first(graph)
        if any(node.target in (*EXPONENTIALS, *FUSED) for node in graph.nodes):
            self._take_regions(graph)
        share_summaries(graph)

    def _take_regions(self, graph: Graph) -> None:
        heads = list(find_heads(graph, self._workspace, lambda node: node.target in EXPONENTIALS))
        for product in heads:
            split_sums(graph, product)
        take_gradients_early(graph, heads)
        logits = {node.name for product in heads for node in find_logits(product)}
        silence_ignored_rows(graph)
        merge_exponentials(graph)
        separate_devices(graph)
        with without_biases(graph):
            translation = Translation(graph, self._is_broken)
            listing = json.loads(_native.outline(translation.text.encode()))
            nodes = {node.name: node for node in graph.nodes}
            self._has_warned |= report(listing["notes"], nodes, self._strict)
            rewriter = Rewriter(graph, translation, listing["ops"], logits)
        rewriter.report()
        calls, is_backward = rewriter.calls, translation.phases.is_backward
        readers = [call for call, like in calls if is_backward(like)]
        graph.eliminate_dead_code()
        if heads:
            readers += chunk_heads(graph, rewriter.programs, self._workspace)
        protect_inputs(graph, [node for node in readers if not node._erased])
        if calls:
            keep_roundings(graph, {cast for cast in translation.roundings if not is_backward(cast)})

    def uuid(self) -> Any:
        """Part of the key in PyTorch's caches. None turns them off, so that a warning returns."""
        if self._has_warned:
            return None
        files = tuple(sorted(map(str, Path(__file__).parent.glob("*.py"))))
        options = self._strict, self._is_broken, self._workspace
        own = get_hash_for_files(files), _native.VERSION, *options
        if not self._first:
            return own
        other = self._first.uuid() if isinstance(self._first, CustomGraphPass) else None
        return other and (own, other)


def prepare(module: GraphModule, workspace: int | None = None) -> None:
    """What must be done to Dynamo's graph, before autograd sees it."""
    take_attention(module)
    separate_uses(module, workspace)
    take_layers(module, workspace)


class _Backend:
    __name__ = NAME

    def __init__(self) -> None:
        self._has_cuda_graphs = False

    def __call__(
        self,
        module: GraphModule,
        inputs: Sequence[Any],
        *,
        mode: str | None = None,
        options: dict[str, Any] | None = None,
    ) -> Any:
        options = dict(options or {})
        strict = options.pop(_STRICT, False)
        if not isinstance(strict, bool):
            raise TypeError(f"{_STRICT}: expected bool, but found {type(strict).__name__}")
        check_workspace(_WORKSPACE, workspace := options.pop(_WORKSPACE, None))
        inductor = torch._TorchCompileInductorWrapper(mode, options, None)
        key = "joint_custom_pre_pass"
        first = inductor.config.get(key, getattr(torch._inductor.config, key))
        reason = getattr(module, "compile_subgraph_reason", None)
        inductor.config[key] = TakeRegions(
            first, strict, bool(reason and reason.graph_break), workspace
        )
        cudagraphs = torch._inductor.config.triton.cudagraphs
        self._has_cuda_graphs |= inductor.config.get("triton.cudagraphs", cudagraphs)
        prepare(module, workspace)
        compiled = inductor(module, inputs)
        if not (torch.is_grad_enabled() and any(getattr(x, "requires_grad", 0) for x in inputs)):
            return compiled
        # A gradient's program reads the logits again, which may be an input or a result.
        return functools.wraps(compiled)(lambda *args: call_watched(compiled, *args))

    def reset(self) -> None:
        """Called by `torch.compiler.reset`."""
        if self._has_cuda_graphs:
            torch._TorchCompileInductorWrapper("reduce-overhead", None, None).reset()


backend = _Backend()

# An installed package is listed through its entry point, which registers the backend on its own.
if NAME not in torch.compiler.list_backends():
    torch._dynamo.register_backend(backend, name=NAME)
