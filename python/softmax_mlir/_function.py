"""Functions compiled from MLIR."""

import contextlib
import math
import operator
import os
import re
import sys
import threading
from collections.abc import Sequence
from typing import Any

import numpy as np

from . import _native

# Keeps threads from compiling one function twice.
_compiling = threading.RLock()
os.register_at_fork(
    before=_compiling.acquire, after_in_parent=_compiling.release, after_in_child=_compiling.release
)


def find_cache() -> str:
    """The folder of compiled code, or "" for none."""
    if (chosen := os.environ.get("SOFTMAX_MLIR_CACHE_DIR")) is not None:
        return os.path.expanduser(chosen)
    for base in (os.environ.get("XDG_CACHE_HOME", ""), os.path.expanduser("~/.cache")):
        if os.path.isabs(base):
            return os.path.join(base, "softmax-mlir")
    return ""


def name_argument(name: str, error: BaseException) -> BaseException:
    """`error` with the argument's name in front, unless its type is a library's own."""
    if type(error) not in (TypeError, ValueError, BufferError, RuntimeError):
        return error
    # PyTorch appends the stack of its C++ code.
    reason = str(error).partition("\nException raised from")[0]
    return type(error)(f"{name}: {reason}")


class Function(_native.Launcher):
    """What `compile` returns. Call it as `f(*inputs, out=None)`.

    It gives one tensor, or a tuple if the MLIR function has several results, in the library and
    on the device of the inputs. `out` has the same form, with None for a result to allocate.
    """

    def __init__(self, source: bytes, entry: str | None, names: tuple[str, ...]) -> None:
        self._source = source
        self._entry = entry
        self._names = names

    def __reduce__(self) -> tuple[object, ...]:
        return define, (self._source, self._entry, self._names)

    def _load(self, device: int) -> object:
        """The native module calls this on the first launch on a device."""
        key = (self._source, self._entry, device)
        # Once the interpreter finalizes, daemon threads have stopped, perhaps with the lock.
        with contextlib.nullcontext() if sys.is_finalizing() else _compiling:
            if key not in _kernels:
                _kernels[key] = _native.compile(*key, os.fsencode(find_cache()))
            return _kernels[key]

    @staticmethod
    def _pack(number: Any, element: str) -> bytearray:
        """The native module calls this for each input that is a scalar."""
        if element == "bool":
            return bytearray([bool(number)])
        if element.startswith("int"):
            return bytearray(
                operator.index(number).to_bytes(int(element[3:]) // 8, sys.byteorder, signed=True)
            )
        if element != "bfloat16":
            return bytearray(np.array(float(number), element).tobytes())
        bits = int(np.float32(number).view("u4"))
        rounded = 0x7FC0 if math.isnan(number) else (bits + 0x7FFF + (bits >> 16 & 1)) >> 16
        return bytearray(rounded.to_bytes(2, sys.byteorder))

    def _blame(self, error: BaseException, kind: str | None, number: int) -> BaseException:
        """Names an operand in `error`: the given one, or those that the C API has numbered."""
        if kind:
            return name_argument(self._name(kind, number), error)
        numbered = re.compile(r"\b(input|output) (\d+)")
        return type(error)(numbered.sub(lambda m: self._name(m[1], int(m[2])), str(error)))

    def _name(self, kind: str, number: int) -> str:
        if kind == "output":
            return f"out[{number}]"
        return self._names[number] if number < len(self._names) else f"input {number}"


_functions: dict[tuple[bytes, str | None, tuple[str, ...]], Function] = {}
_kernels: dict[tuple[bytes, str | None, int], object] = {}


def define(text: str | bytes, entry: str | None = None, names: Sequence[str] = ()) -> Function:
    """As `compile`, for text that is known to be right. Errors call the inputs by `names`."""
    key = (text.encode() if isinstance(text, str) else text, entry, tuple(names))
    return _functions.get(key) or _functions.setdefault(key, Function(*key))


def compile(mlir_text: str | bytes, *, entry: str | None = None) -> Function:
    """Makes a callable of the only public function in `mlir_text`, or of the one named `entry`.

    The text, or bytecode, is verified now. It is compiled for a device on the first call there.
    """
    if not isinstance(mlir_text, str | bytes):
        raise TypeError(f"mlir_text: expected str or bytes, but found {type(mlir_text).__name__}")
    if not isinstance(entry, str | None):
        raise TypeError(f"entry: expected str or None, but found {type(entry).__name__}")
    source = mlir_text.encode() if isinstance(mlir_text, str) else mlir_text
    if (source, entry, ()) not in _functions:
        _native.verify(source, entry)
    return define(source, entry)
