"""Checks and conversions of arguments that several ops take."""

import functools
import warnings
from collections.abc import Callable, Sequence
from typing import Any, TypeGuard, TypeVar, cast

import torch
from torch import Tensor

FLOATS = (torch.float32, torch.bfloat16, torch.float16, torch.float64)
_FLOAT_NAMES = "float16, bfloat16, float32 or float64"
# The names from NumPy that PyTorch's built-in functions take for their own.
_NUMPY_NAMES = {"axis": "dim", "keepdims": "keepdim", "x": "input", "a": "input", "x1": "input"}

Function = TypeVar("Function", bound=Callable[..., Any])


def takes_numpy_names(function: Function) -> Function:
    def call(*args: Any, **kwargs: Any) -> Any:
        if not kwargs:
            return function(*args)
        renamed = {}
        for given, value in kwargs.items():
            name = _NUMPY_NAMES.get(given, given)
            if name in renamed:
                raise TypeError(f"{function.__name__}() got multiple values for argument '{name}'")
            renamed[name] = value
        return function(*args, **renamed)

    # torch.compile limits the graphs of each code object, so the functions must not share one.
    call.__code__ = call.__code__.replace(co_name=function.__name__)
    return cast(Function, functools.wraps(function)(call))


def warn(message: str, stacklevel: int) -> None:
    """In torch.compile, a warning would break the graph."""
    if not torch.compiler.is_compiling():
        warnings.warn(message, stacklevel=stacklevel + 1)


def check_tensor(name: str, value: object) -> None:
    if not isinstance(value, Tensor):
        raise TypeError(f"{name} must be a tensor, not {type(value).__name__}")


def is_plain(value: object) -> TypeGuard[Tensor]:
    """Whether it is a tensor with memory and strides: not fake, sparse, nested or a wrapper."""
    return (
        isinstance(value, Tensor)
        and type(value).__torch_dispatch__ is Tensor.__torch_dispatch__
        and torch._C._has_storage(value)
        and not (value.is_meta or value.is_nested or value._is_zerotensor())
        and not torch._is_functional_tensor(value)
    )


def check_storage(name: str, value: object) -> None:
    """FSDP frees a parameter by resizing its storage. A launch notices, but PyTorch's ops crash."""
    if not isinstance(value, Tensor) or torch.compiler.is_compiling():
        return
    x = torch.func.debug_unwrap(value)
    if not is_plain(x) or not x.numel():
        return
    last = sum((size - 1) * stride for size, stride in zip(x.shape, x.stride(), strict=True))
    needed, found = (x.storage_offset() + last + 1) * x.itemsize, x.untyped_storage().nbytes()
    if found < needed:
        raise ValueError(
            f"{name}: it needs {needed} bytes of storage, but that has shrunk to {found}"
        )


def convert(name: str, tensor: Tensor, dtype: torch.dtype) -> Tensor:
    if tensor.dtype != dtype:
        check_storage(name, tensor)
    return tensor.to(dtype)


def bring_scalar(name: str, tensor: Tensor, like: Tensor) -> Tensor:
    """As in PyTorch's elementwise ops, a CPU tensor of rank 0 goes with any device."""
    if not tensor.is_cpu or like.is_cpu or tensor.dim():
        return tensor
    check_storage(name, tensor)
    # A factor travels as a kernel's argument. A copy would wait for the GPU.
    return like.new_ones((), dtype=tensor.dtype) * tensor


def check_float(name: str, tensor: Tensor | None) -> None:
    if tensor is not None and tensor.dtype not in FLOATS:
        raise TypeError(f"{name} must hold {_FLOAT_NAMES}, not {tensor.dtype}")


def check_shape(name: str, tensor: Tensor, shape: Sequence[int]) -> None:
    if tensor.shape != shape:
        raise ValueError(f"{name} must have shape {tuple(shape)}, not {tuple(tensor.shape)}")


def check_constant(name: str, tensor: Tensor | None) -> None:
    if tensor is not None and tensor.requires_grad and torch.is_grad_enabled():
        raise ValueError(f"{name} must not require grad: the loss is not differentiated for it")


def check_reduction(reduction: str) -> None:
    if reduction not in ("mean", "sum", "none"):
        raise ValueError(f"reduction must be 'mean', 'sum' or 'none', not {reduction!r}")


def as_labels(target: Tensor) -> Tensor:
    """PyTorch takes labels of uint8 too, where our integers are signed."""
    return convert("target", target, torch.int64) if target.dtype == torch.uint8 else target


def check_labels(target: Tensor, shape: Sequence[int]) -> None:
    if target.dtype not in (torch.int64, torch.int32):
        raise TypeError(f"target must hold labels of int64, int32 or uint8, not {target.dtype}")
    check_shape("target", target, shape)


def choose_dtype(dtype: torch.dtype | None, first: Tensor, *others: Tensor | None) -> torch.dtype:
    """A result's type: `dtype`, or else the one that the tensors promote to."""
    if dtype is None:
        dtype = first.dtype
        for each in others:
            dtype = dtype if each is None else torch.promote_types(dtype, each.dtype)
    elif dtype not in FLOATS:
        raise TypeError(f"dtype must be {_FLOAT_NAMES}, not {dtype}")
    return dtype


def get_computing_dtype(*dtypes: torch.dtype) -> torch.dtype:
    return torch.float64 if torch.float64 in dtypes else torch.float32


def get_axis(dim: int, tensor: Tensor) -> int:
    """`dim`, counted from the front. A tensor of rank 0 has the one axis 0."""
    rank = tensor.dim() or 1
    if not -rank <= dim < rank:
        raise IndexError(f"dim must be in [{-rank}, {rank - 1}], not {dim}")
    return dim if dim >= 0 else dim + int(rank)


def get_axes(dims: Sequence[int], tensor: Tensor) -> tuple[int, ...]:
    """As in PyTorch's reductions, no dimensions stand for all."""
    axes = tuple([get_axis(dim, tensor) for dim in dims] or range(tensor.dim() or 1))
    if len(set(axes)) < len(axes):
        raise ValueError(f"dim names a dimension twice: {tuple(dims)}")
    return axes


def get_row_shape(tensor: Tensor, axes: Sequence[int], keepdim: bool = False) -> tuple[int, ...]:
    sizes = enumerate(tensor.shape)
    return tuple([1 if d in axes else size for d, size in sizes if keepdim or d not in axes])


def deliver(result: Tensor, out: Tensor | None) -> Tensor:
    """PyTorch's rules for `out=`."""
    if out is None:
        return result
    check_tensor("out", out)
    check_storage("out", out)
    if result.requires_grad or (out.requires_grad and torch.is_grad_enabled()):
        raise ValueError("out cannot be given if an argument requires grad")
    if out.device != result.device or not (out.is_floating_point() or out.is_complex()):
        raise TypeError(
            f"out holds {out.dtype} on {out.device}, "
            f"but the result is {result.dtype} on {result.device}"
        )
    return (out if out.shape == result.shape else out.resize_(result.shape)).copy_(result)


def has_fast_kernels(device: torch.device) -> bool:
    """Whether it runs our `wgmma` kernels, which are the ones that were measured."""
    return bool(device.type == "cuda" and torch.cuda.get_device_capability(device) == (9, 0))
