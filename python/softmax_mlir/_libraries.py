"""What a launch needs from each library of tensors."""

import sys
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy

Shape = tuple[int, ...]


class Library(NamedTuple):
    """The hooks that the native module calls."""

    name: str
    # (tensor, is_output) -> a capsule that keeps its memory alive; if `direct`, maybe the tensor.
    lend: Callable[[Any, bool], object]
    # (a tensor on the device, shape, NumPy's name of the element type) -> a dense tensor.
    empty: Callable[[Any, Shape, str], Any]
    # The number of a GPU -> the handle of the stream to launch on.
    stream: Callable[[int], int] | None = None
    # (outputs, loans, the number of a GPU) -> the results, after a launch on a GPU.
    finish: Callable[[tuple[Any, ...], object, int], tuple[Any, ...]] | None = None
    # Whether to use DLPack's C exchange interface where the tensor's type has it.
    direct: bool = False


def _numpy() -> Library:
    def lend(array: Any, is_output: bool) -> object:
        dtype = array.dtype
        if not (dtype.isnative and (dtype.kind in "fiub" or dtype.name == "bfloat16")):
            raise TypeError(
                f"expected real numbers in this machine's byte order, but found {dtype}"
            )
        return array.__array_struct__

    def empty(like: Any, shape: Shape, element: str) -> Any:
        return numpy.empty(shape, element)

    return Library("numpy", lend, empty)


def _torch(torch: Any) -> Library:
    direct = hasattr(torch.Tensor, "__dlpack_c_exchange_api__")
    dtypes = {name: value for name, value in vars(torch).items() if isinstance(value, torch.dtype)}

    def lend(tensor: Any, is_output: bool) -> object:
        if tensor.requires_grad and torch.is_grad_enabled():
            raise ValueError(
                "it requires a gradient, which would be lost; use softmax_mlir.torch, or detach it"
            )
        if tensor.is_neg():
            raise ValueError("its negation is still pending; call resolve_neg()")
        if is_output:
            torch.autograd.graph.increment_version(tensor)
        return tensor if direct else torch.utils.dlpack.to_dlpack(tensor.detach())

    def empty(like: Any, shape: Shape, element: str) -> Any:
        return like.new_empty(shape, dtype=dtypes[element])

    stream = getattr(torch._C, "_cuda_getCurrentRawStream", None)
    return Library("torch", lend, empty, stream, direct=direct)


def find(tensor: Any) -> Library:
    """The library that `tensor` belongs to. Imports none that is not in use already."""
    if isinstance(tensor, numpy.ndarray | numpy.generic):
        return _numpy()
    if (torch := sys.modules.get("torch")) and isinstance(tensor, torch.Tensor):
        return _torch(torch)
    raise TypeError(f"expected a NumPy array or a DLPack tensor, but found {type(tensor).__name__}")
