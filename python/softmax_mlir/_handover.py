"""Orders a launch with the work of a library whose streams are private, without waiting.

The launch is on CUDA's legacy default stream, which the library makes wait for the inputs when it
exports them. The results go back through `from_dlpack`, where the library names a stream of its own
that is to wait for ours.
"""

import ctypes
import functools
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from . import _native

# Both DLPack and the driver know the legacy default stream by this number.
STREAM = 1
_BLOCKING_AND_UNTIMED = 3

_releaser = ThreadPoolExecutor(max_workers=1, thread_name_prefix="softmax_mlir")


@functools.cache
def _load_driver() -> ctypes.CDLL:
    return ctypes.CDLL("libcuda.so.1")


def _drive(name: str, *arguments: object) -> None:
    if code := getattr(_load_driver(), name)(*arguments):
        raise RuntimeError(f"{name} failed with CUDA error {code}")


class _Result:
    """An array that is complete once `event` has happened."""

    def __init__(self, array: Any, event: ctypes.c_void_p) -> None:
        self._array = array
        self._event = event

    def __dlpack_device__(self) -> Any:
        return self._array.__dlpack_device__()

    def __dlpack__(self, *, stream: int | None = None, **options: object) -> Any:
        if stream not in (None, -1, STREAM):
            _drive("cuStreamWaitEvent", ctypes.c_void_p(stream), self._event, 0)
        return self._array.__dlpack__(stream=stream, **options)


def _release(event: ctypes.c_void_p, loans: object) -> None:
    """Holds `loans` until the launch is done, since their allocator knows nothing of it."""
    _drive("cuEventSynchronize", event)
    _drive("cuEventDestroy_v2", event)


def hand_over(
    from_dlpack: Callable[[Any], Any], outputs: tuple[Any, ...], loans: object, gpu: int
) -> tuple[Any, ...]:
    """Gives the outputs of the last launch as arrays that their library knows to wait for."""
    event = ctypes.c_void_p()

    def convert() -> tuple[Any, ...]:
        _drive("cuEventCreate", ctypes.byref(event), _BLOCKING_AND_UNTIMED)
        try:
            _drive("cuEventRecord", event, ctypes.c_void_p(STREAM))
            return tuple(from_dlpack(_Result(output, event)) for output in outputs)
        finally:
            _releaser.submit(_native.call_on_gpu, gpu, functools.partial(_release, event, loans))

    return _native.call_on_gpu(gpu, convert)
