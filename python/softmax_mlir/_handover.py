"""Orders a launch with the work of a library whose streams are private, without waiting.

The launch is on CUDA's legacy default stream, which the library makes wait for the inputs when it
exports them. The results go back through `from_dlpack`, where the library names a stream of its own
that is to wait for ours.
"""

import contextlib
import ctypes
import functools
import queue
import threading
from collections.abc import Callable
from typing import Any

from . import _native

# Both DLPack and the driver know the legacy default stream by this number.
STREAM = 1
_BLOCKING_AND_UNTIMED = 3

_Chore = Callable[[], None]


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


def _serve(chores: queue.SimpleQueue[_Chore]) -> None:
    while True:
        # A context that has failed says so to its next user.
        with contextlib.suppress(RuntimeError):
            chores.get()()


@functools.cache
def _start_releaser() -> queue.SimpleQueue[_Chore]:
    """A daemon does not hold up the exit, and still serves after the main thread has ended."""
    chores: queue.SimpleQueue[_Chore] = queue.SimpleQueue()
    threading.Thread(target=_serve, args=[chores], name="softmax_mlir", daemon=True).start()
    return chores


def _release_later(gpu: int, event: ctypes.c_void_p, loans: object) -> None:
    try:
        chores = _start_releaser()
    except RuntimeError:
        # From 3.12 on, Python starts no thread while it shuts down.
        _release(event, loans)
    else:
        chores.put(lambda: _native.call_on_gpu(gpu, lambda: _release(event, loans)))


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
            _release_later(gpu, event, loans)

    return _native.call_on_gpu(gpu, convert)
