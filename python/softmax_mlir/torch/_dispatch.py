"""Tells when PyTorch's dispatcher would do nothing but call an op's own kernels."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from torch._C import DispatchKey, DispatchKeySet, _dispatch_keys
from torch.autograd import profiler


def _join(*names: str) -> int:
    keys = DispatchKeySet(getattr(DispatchKey, names[0]))
    for name in names[1:]:
        keys = keys.add(getattr(DispatchKey, name))
    return int(keys.raw_repr())


# What reaches autograd in a call on plain tensors, in no mode.
PLAIN_CALLS = {_join(device, f"Autograd{device}") for device in ("CPU", "CUDA")}
_PLAIN_TENSORS = {
    _join(device, f"Autograd{device}", f"Autocast{device}", "ADInplaceOrView")
    for device in ("CPU", "CUDA")
}
_USUAL = _join("BackendSelect", "ADInplaceOrView")
# Looking a type up here is quicker than asking whether it is a tensor's.
SCALARS = frozenset({type(None), bool, int, float})


def is_direct(args: Sequence[Any]) -> bool:
    """Whether the tensors are plain, and no mode, transform, tracer, profiler or autocast is on."""
    if torch.compiler.is_compiling() or profiler._is_profiler_enabled:
        return False
    tensors = [each for each in args if type(each) not in SCALARS and isinstance(each, Tensor)]
    return (
        torch._C._dispatch_tls_local_include_set().raw_repr() == _USUAL
        and not (torch._C._is_any_autocast_enabled() or torch._C._has_torch_function(tensors))
        and {_dispatch_keys(each).raw_repr() for each in tensors} <= _PLAIN_TENSORS
    )
