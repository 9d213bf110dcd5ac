"""`torch.compile(model, backend="softmax_mlir")`. See docs/torch-compile.md.

It is Inductor with one more pass, on the graph that holds the forward and the backward pass
together, before that is partitioned.
"""

import functools
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import torch
from torch._inductor.custom_graph_pass import CustomGraphPass, get_hash_for_files
from torch.fx import Graph, GraphModule

from .._saved import call_watched
from .attention import take_attention
from .ignored import silence_ignored_rows
from .programs import take_rows

NAME = "softmax_mlir"

# Each kind of region takes its nodes out of the graph, and leaves the rest to the next.
_KINDS: tuple[Callable[[Graph], None], ...] = (take_attention, take_rows)


class TakeRegions(CustomGraphPass):  # type: ignore[misc]
    """Runs after the pass that the user has asked for in the same place, if any."""

    def __init__(self, first: Any = None) -> None:
        self._first = first

    def __call__(self, graph: Graph) -> None:
        if self._first:
            self._first(graph)
        silence_ignored_rows(graph)
        for take in _KINDS:
            take(graph)

    def uuid(self) -> Any:
        """Part of the key in PyTorch's caches. None turns them off."""
        own = get_hash_for_files(tuple(sorted(map(str, Path(__file__).parent.glob("*.py")))))
        if not self._first:
            return own
        other = self._first.uuid() if isinstance(self._first, CustomGraphPass) else None
        return other and (own, other)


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
        inductor = torch._TorchCompileInductorWrapper(mode, options, None)
        key = "joint_custom_pre_pass"
        first = inductor.config.get(key, getattr(torch._inductor.config, key))
        inductor.config[key] = TakeRegions(first)
        cudagraphs = torch._inductor.config.triton.cudagraphs
        self._has_cuda_graphs |= inductor.config.get("triton.cudagraphs", cudagraphs)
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
