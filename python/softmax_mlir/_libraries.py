"""What a launch needs from each library of tensors."""

import functools
import sys
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy

from . import _handover

Shape = tuple[int, ...]

# DLPack's numbers for a GPU's memory, and for managed memory.
_ON_GPU = (2, 13)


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
    # Whether tensors have PyTorch's `untyped_storage`, which can shrink under them.
    resizable: bool = False


def _export(tensor: Any, stream: int | None, is_output: bool = False) -> object:
    try:
        copy = False if is_output else None
        return tensor.__dlpack__(stream=stream, max_version=(1, 0), copy=copy)
    except TypeError:
        return tensor.__dlpack__(stream=stream)


def _numpy() -> Library:
    def lend(array: Any, is_output: bool) -> object:
        dtype = array.dtype
        if not (dtype.isnative and (dtype.kind in "fiub" or dtype.name == "bfloat16")):
            raise TypeError(
                f"expected real numbers in this machine's byte order, but found {dtype}"
            )
        if is_output and isinstance(array, numpy.generic):
            raise ValueError("it is read-only")
        return array.__array_struct__

    def empty(like: Any, shape: Shape, element: str) -> Any:
        try:
            return numpy.empty(shape, element)
        except TypeError:
            raise TypeError(f"a result is {element}, which NumPy lacks; import ml_dtypes") from None

    return Library("numpy", lend, empty)


def _torch(torch: Any) -> Library:
    direct = hasattr(torch.Tensor, "__dlpack_c_exchange_api__")
    dtypes = {name: value for name, value in vars(torch).items() if isinstance(value, torch.dtype)}

    forward_ad, is_jit_tracing = torch.autograd.forward_ad, torch._C._is_tracing
    count_dispatch_modes = torch._C._len_torch_dispatch_stack
    has_function_mode = torch._C._is_torch_function_mode_enabled

    def has_proxy_mode() -> bool:
        tracing = sys.modules.get("torch.fx.experimental.proxy_tensor")
        return bool(tracing and tracing.get_proxy_mode())

    def lend(tensor: Any, is_output: bool) -> object:
        # Asking for make_fx is slow, and it comes with a mode of one of these two kinds.
        if is_jit_tracing() or (
            (count_dispatch_modes() or has_function_mode()) and has_proxy_mode()
        ):
            raise RuntimeError("a tracer would not record this call; use softmax_mlir.torch")
        if forward_ad._current_level >= 0 and forward_ad.unpack_dual(tensor).tangent is not None:
            raise ValueError("it has a tangent, which would be lost; use softmax_mlir.torch")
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
        # PyTorch parses a size faster when it is named.
        return like.new_empty(size=shape, dtype=dtypes[element])

    stream = getattr(torch._C, "_cuda_getCurrentRawStream", None)
    return Library("torch", lend, empty, stream, direct=direct, resizable=True)


def _cupy(cupy: Any) -> Library:
    def lend(array: Any, is_output: bool) -> object:
        # -1 asks for no ordering: the launch is on CuPy's own stream.
        return _export(array, -1, is_output)

    def empty(like: Any, shape: Shape, element: str) -> Any:
        with like.device:
            return cupy.empty(shape, element)

    def stream(gpu: int) -> int:
        with cupy.cuda.Device(gpu):
            return int(cupy.cuda.get_current_stream().ptr)

    return Library("cupy", lend, empty, stream)


def _array_api(namespace: Any) -> Library:
    """A library, such as JAX, that keeps its streams to itself and may forbid writing."""

    def lend(array: Any, is_output: bool) -> object:
        if is_output:
            raise TypeError(f"the arrays of {namespace.__name__} cannot be written in place")
        on_gpu = array.__dlpack_device__()[0] in _ON_GPU
        return _export(array, _handover.STREAM if on_gpu else None)

    def empty(like: Any, shape: Shape, element: str) -> Any:
        dtype = getattr(namespace, element)
        if namespace.__name__ == "jax.numpy" and namespace.result_type(dtype) != dtype:
            raise TypeError(f"a result is {element}, which JAX has only with jax_enable_x64 set")
        return namespace.empty(shape, dtype=dtype, device=like.device)

    finish = functools.partial(_handover.hand_over, namespace.from_dlpack)
    return Library(namespace.__name__, lend, empty, lambda gpu: _handover.STREAM, finish)


def _anonymous() -> Library:
    """Tensors that offer DLPack, but no way to make more of their kind. Results are NumPy's."""

    def lend(tensor: Any, is_output: bool) -> object:
        if tensor.__dlpack_device__()[0] in _ON_GPU:
            raise TypeError(
                f"{type(tensor).__name__} has no __array_namespace__ to allocate results with; "
                "wrap it with torch.from_dlpack or cupy.from_dlpack"
            )
        return _export(tensor, None, is_output)

    return _numpy()._replace(lend=lend)


def find(tensor: Any) -> Library:
    """The library that `tensor` belongs to. Imports none that is not in use already."""
    if (masked := sys.modules.get("numpy.ma")) and isinstance(tensor, masked.MaskedArray):
        raise TypeError("its mask would be ignored; pass its filled(-numpy.inf)")
    if isinstance(tensor, numpy.ndarray | numpy.generic):
        return _numpy()
    if (torch := sys.modules.get("torch")) and isinstance(tensor, torch.Tensor):
        return _torch(torch)
    if (cupy := sys.modules.get("cupy")) and isinstance(tensor, cupy.ndarray):
        return _cupy(cupy)
    for name, kind in (("jax.core", "Tracer"), ("torch.fx", "Proxy")):
        if (module := sys.modules.get(name)) and isinstance(tensor, getattr(module, kind)):
            raise TypeError(f"it is a {name}.{kind}, and a tracer would not record this call")
    if not (hasattr(tensor, "__dlpack__") and hasattr(tensor, "__dlpack_device__")):
        found = type(tensor).__name__
        raise TypeError(f"expected a NumPy array or a DLPack tensor, but found {found}")
    if hasattr(tensor, "__array_namespace__"):
        return _array_api(tensor.__array_namespace__())
    return _anonymous()
