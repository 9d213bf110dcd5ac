"""GPUs and arrays on them, through the driver alone. `python -m softmax_mlir` checks with these.

To a launch this module is a library of arrays, with as much of the array API as it calls.
"""

import ctypes
import math
import sys
from typing import Any

import numpy as np
from numpy import float32, uint8

from . import _native
from ._handover import _drive, _load_driver

__all__ = ["float32", "uint8"]

# cuInit finds the CUDA Toolkit's stub in place of a driver, or a driver with no GPU.
_ABSENT = (34, 100)
_MAJOR, _MINOR = 75, 76
_DLPACK_CPU, _DLPACK_CUDA = 1, 2

_open_capsule = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


def _ask(name: str, *arguments: object) -> int:
    answer = ctypes.c_int()
    _drive(name, ctypes.byref(answer), *arguments)
    return answer.value


def find_driver() -> str | None:
    """The newest CUDA that the driver supports. None if there is no driver."""
    try:
        version = _ask("cuDriverGetVersion")
    except (OSError, RuntimeError):
        return None
    return f"{version // 1000}.{version % 1000 // 10}"


def count_gpus() -> int:
    """Raises RuntimeError if the driver is broken."""
    if find_driver() is None or _load_driver().cuInit(0) in _ABSENT:
        return 0
    # The runtime puts the driver's failure into words.
    return _native.call_on_gpu(0, lambda: _ask("cuDeviceGetCount"))


def describe(gpu: int) -> str:
    device, name = _ask("cuDeviceGet", gpu), ctypes.create_string_buffer(256)
    _drive("cuDeviceGetName", name, len(name), device)
    major, minor = (_ask("cuDeviceGetAttribute", each, device) for each in (_MAJOR, _MINOR))
    return f"{name.value.decode()}, sm_{major}{minor}"


def _drive_on(gpu: int, name: str, *arguments: object) -> None:
    _native.call_on_gpu(gpu, lambda: _drive(name, *arguments))


class _Placed:
    """What `source` exports, but said to lie on the given device of DLPack's."""

    def __init__(self, source: Any, kind: int, number: int) -> None:
        self.source, self.device, self._kind = source, number, kind

    def __dlpack_device__(self) -> tuple[int, int]:
        return self._kind, self.device

    def __dlpack__(self, **options: object) -> Any:
        capsule = self.source.__dlpack__()
        # In a DLTensor, the device follows the pointer to the data.
        place = _open_capsule(capsule, b"dltensor") + ctypes.sizeof(ctypes.c_void_p)
        (ctypes.c_int32 * 2).from_address(place)[:] = [self._kind, self.device]
        return capsule

    def __array_namespace__(self) -> Any:
        return sys.modules[__name__]


def empty(shape: tuple[int, ...], dtype: Any, device: int) -> _Placed:
    """The memory lasts as long as the process. NumPy describes it, and never reads it."""
    size, address = math.prod(shape) * np.dtype(dtype).itemsize, ctypes.c_uint64()
    _drive_on(device, "cuMemAlloc_v2", ctypes.byref(address), ctypes.c_size_t(size))
    memory = (ctypes.c_char * size).from_address(address.value)
    return _Placed(np.frombuffer(memory, dtype).reshape(shape), _DLPACK_CUDA, device)


def from_dlpack(result: Any) -> _Placed:
    view = np.from_dlpack(_Placed(result, _DLPACK_CPU, 0))
    return _Placed(view, *result.__dlpack_device__())


def upload(host: Any, gpu: int) -> _Placed:
    array = empty(host.shape, host.dtype, gpu)
    _copy(gpu, "cuMemcpyHtoD_v2", array.source, np.ascontiguousarray(host))
    return array


def download(array: _Placed) -> Any:
    """The copy waits for the launch, which is on the legacy default stream."""
    host = np.empty(array.source.shape, array.source.dtype)
    _copy(array.device, "cuMemcpyDtoH_v2", host, array.source)
    return host


def _copy(gpu: int, name: str, to: Any, source: Any) -> None:
    addresses = (ctypes.c_void_p(each.ctypes.data) for each in (to, source))
    _drive_on(gpu, name, *addresses, ctypes.c_size_t(to.nbytes))
