"""The other implementations of softmax, and the copy and the read that are the ceilings.

Each peer takes an example input and an axis, and gives a function of an input and a spare output
that returns the result; or None, if it cannot do that shape.
"""

import ctypes
import functools
import math
from collections.abc import Callable
from typing import Any

import torch
import triton
import triton.language as tl

Runner = Callable[[torch.Tensor, torch.Tensor], torch.Tensor]


@triton.jit  # type: ignore[misc]
def copy_kernel(source, target, BLOCK: tl.constexpr):  # type: ignore[no-untyped-def]
    at = tl.program_id(0).to(tl.int64) * BLOCK + tl.arange(0, BLOCK)
    tl.store(target + at, tl.load(source + at))


def copy(x: torch.Tensor, y: torch.Tensor) -> torch.Tensor:
    """16 bytes per thread. A mask would split the accesses, so a last part of a block is left."""
    block = 4096 // x.element_size()
    copy_kernel[(x.numel() // block,)](x, y, BLOCK=block, num_warps=8)
    return y


@triton.jit  # type: ignore[misc]
def read_kernel(source, target, BLOCK: tl.constexpr):  # type: ignore[no-untyped-def]
    at = tl.program_id(0).to(tl.int64) * BLOCK + tl.arange(0, BLOCK)
    tl.store(target + tl.program_id(0), tl.max(tl.load(source + at), 0))


def read(x: torch.Tensor, y: torch.Tensor, vectors: int) -> torch.Tensor:
    """`vectors` of 16 bytes per thread. A block stores one word, which keeps its loads alive."""
    words, block = x.view(torch.int32), 1024 * vectors
    read_kernel[(words.numel() // block,)](words, y.view(torch.int32), BLOCK=block, num_warps=8)
    return y


def eager(example: torch.Tensor, axis: int) -> Runner:
    return lambda x, _: torch.softmax(x, axis)


def compile_function(function: Callable[..., Any], autotune: bool) -> Callable[..., Any]:
    options = {"max_autotune": True, "coordinate_descent_tuning": True} if autotune else {}
    compiled: Callable[..., Any] = torch.compile(function, dynamic=False, options=options)
    return compiled


def inductor(example: torch.Tensor, axis: int, autotune: bool = False) -> Runner:
    function = compile_function(lambda x: torch.softmax(x, axis), autotune)
    return lambda x, _: function(x)


@triton.jit  # type: ignore[misc]
def row_kernel(source, target, width, BLOCK: tl.constexpr):  # type: ignore[no-untyped-def]
    column = tl.arange(0, BLOCK)
    at = tl.program_id(0).to(tl.int64) * width + column
    x = tl.load(source + at, column < width, -float("inf")).to(tl.float32)
    e = tl.exp(x - tl.max(x, 0))
    tl.store(target + at, e / tl.sum(e, 0), column < width)


def triton_rows(example: torch.Tensor, axis: int) -> Runner | None:
    """A block per row. Past 65536 elements a row spills, and takes minutes to compile."""
    width = example.shape[axis]
    block = triton.next_power_of_2(width)
    if axis != example.dim() - 1 or block > 65536:
        return None

    def run(x: torch.Tensor, y: torch.Tensor) -> torch.Tensor:
        warps = min(max(block // 512, 1), 32)
        row_kernel[(x.numel() // width,)](x, y, width, BLOCK=block, num_warps=warps)
        return y

    return run


@functools.cache
def open_cudnn() -> tuple[ctypes.CDLL, ctypes.c_void_p]:
    # PyTorch has loaded its own copy, which the loader finds by this name.
    library = ctypes.CDLL(f"libcudnn.so.{torch.backends.cudnn.version() // 10000}")
    handle = ctypes.c_void_p()
    check_cudnn(library.cudnnCreate(ctypes.byref(handle)))
    return library, handle


def check_cudnn(status: int) -> None:
    if status != 0:
        raise RuntimeError(f"cuDNN gave status {status}")


def cudnn(example: torch.Tensor, axis: int) -> Runner:
    library, handle = open_cudnn()
    outer, inner = math.prod(example.shape[:axis]), math.prod(example.shape[axis + 1 :])
    kind = {torch.float32: 0, torch.float16: 2, torch.bfloat16: 9}[example.dtype]
    nchw, accurate, per_channel = 0, 1, 1
    layout = ctypes.c_void_p()
    check_cudnn(library.cudnnCreateTensorDescriptor(ctypes.byref(layout)))
    sizes = (outer, example.shape[axis], inner, 1)
    check_cudnn(library.cudnnSetTensor4dDescriptor(layout, nchw, kind, *sizes))
    one, zero = ctypes.byref(ctypes.c_float(1)), ctypes.byref(ctypes.c_float(0))

    def run(x: torch.Tensor, y: torch.Tensor) -> torch.Tensor:
        source, target = ctypes.c_void_p(x.data_ptr()), ctypes.c_void_p(y.data_ptr())
        stream = ctypes.c_void_p(torch.cuda.current_stream().cuda_stream)
        check_cudnn(library.cudnnSetStream(handle, stream))
        check_cudnn(
            library.cudnnSoftmaxForward(
                handle, accurate, per_channel, one, layout, source, zero, layout, target
            )
        )
        return y

    return run
