"""Notices a tensor that was changed in place after it was saved for the backward pass.

Autograd does that itself, but not under saved-tensor hooks, which checkpointing and offloading
use. We save logits where PyTorch saves a result, so a program that is right with PyTorch's ops
would get a wrong gradient.
"""

import weakref
from collections.abc import Callable
from typing import Any, TypeVar

import torch
from torch import Tensor
from torch.compiler import is_dynamo_compiling
from torch.utils._pytree import tree_leaves

from ._arguments import is_plain

Result = TypeVar("Result")

_find_hooks = torch._C._autograd._top_saved_tensors_default_hooks


class _Watch:
    """Follows a tensor's version, and does not keep its memory."""

    def __init__(self, tensor: Tensor) -> None:
        self._version, self._shape = tensor._version, tuple(tensor.shape)
        self._storage = weakref.ref(tensor.untyped_storage())
        self._address = tensor.data_ptr()
        with torch._C._DisableTorchDispatch():
            self._counter = tensor.detach()
            self._counter.data = tensor.new_empty(0)

    def _is_original(self, x: object) -> bool:
        return is_plain(x) and self._storage() is not None and x.data_ptr() == self._address

    def check(self, packed: object, unpacked: Tensor) -> None:
        """A hook that has made a copy is safe. One that computes it again repeats the change."""
        if self._counter._version == self._version:
            return
        is_shared = any(map(self._is_original, [unpacked, *tree_leaves(packed)]))
        if is_shared or unpacked._version > self._version:
            raise RuntimeError(
                f"a tensor of shape {self._shape} that softmax_mlir needs for a gradient has been "
                "modified by an inplace operation: change a clone of it, or pass one"
            )


def call_watched(function: Callable[..., Result], *args: Any) -> Result:
    """Calls `function`. The backward pass raises an error if what that saves has changed."""
    # A traced graph has no changes in place.
    hooks = None if is_dynamo_compiling() else _find_hooks(False)
    if hooks is None:
        return function(*args)

    def pack(tensor: Tensor) -> tuple[object, _Watch | None]:
        watch = _Watch(tensor) if is_plain(tensor) else None
        return hooks[0](tensor), watch

    def unpack(pair: tuple[object, _Watch | None]) -> Tensor:
        packed, watch = pair
        tensor = hooks[1](packed)
        if watch:
            watch.check(packed, tensor)
        return tensor

    with torch.autograd.graph.saved_tensors_hooks(pack, unpack):
        return function(*args)
