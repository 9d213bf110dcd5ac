"""Calls a library from `softmax-compile --emit=shared` on PyTorch tensors, through ctypes."""

import ctypes
from collections.abc import Sequence
from pathlib import Path

import torch

Sizes = ctypes.POINTER(ctypes.c_int64)


class SoftmaxTensor(ctypes.Structure):
    _fields_ = (("data", ctypes.c_void_p), ("sizes", Sizes), ("strides", Sizes))


def describe(tensors: Sequence[torch.Tensor]) -> ctypes.Array[SoftmaxTensor]:
    described = (SoftmaxTensor * len(tensors))()
    for entry, tensor in zip(described, tensors, strict=True):
        entry.data = tensor.data_ptr()
        entry.sizes = (ctypes.c_int64 * tensor.dim())(*tensor.shape)
        entry.strides = (ctypes.c_int64 * tensor.dim())(*tensor.stride())
    return described


class Function:
    """One exported function, with one workspace: use it on one stream at a time.

    The caller sees to it that element types and ranks are those it was compiled for.
    """

    def __init__(self, path: Path, symbol: str) -> None:
        library = ctypes.CDLL(str(path))
        self._call = library[symbol]
        self._query = library[f"{symbol}_query"]
        self._error = library[f"{symbol}_error"]
        self._error.restype = ctypes.c_char_p
        self._workspace = torch.empty(1 << 20, dtype=torch.uint8, device="cuda")

    def _check(self, status: int) -> None:
        if status != 0:
            raise RuntimeError(self._error().decode())

    def workspace_bytes(self, inputs: Sequence[torch.Tensor]) -> int:
        size = ctypes.c_size_t()
        self._check(self._query(describe(inputs), None, ctypes.byref(size)))
        return size.value

    def __call__(self, inputs: Sequence[torch.Tensor], outputs: Sequence[torch.Tensor]) -> None:
        """Enqueues the function on PyTorch's current stream."""
        size = self.workspace_bytes(inputs)
        if size > len(self._workspace):
            self._workspace = self._workspace.new_empty(size)
        self._check(
            self._call(
                describe(inputs),
                describe(outputs),
                ctypes.c_void_p(self._workspace.data_ptr()),
                ctypes.c_size_t(size),
                ctypes.c_void_p(torch.cuda.current_stream().cuda_stream),
            )
        )
