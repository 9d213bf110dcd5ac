"""Functions compiled from MLIR."""

import re
from collections.abc import Sequence

from . import _libraries, _native


class Function(_native.Launcher):
    """What `compile` returns. Call it as `f(*inputs, out=None)`.

    It gives one tensor, or a tuple if the MLIR function has several results, in the library and
    on the device of the inputs. `out` has the same form, with None for a result to allocate.
    """

    def __init__(self, source: bytes, entry: str | None, names: Sequence[str] = ()) -> None:
        self._source = source
        self._entry = entry
        self._names = names

    _find_library = staticmethod(_libraries.find)

    def _load(self, device: int) -> "_native.Kernel":
        return _native.compile(self._source, self._entry, device)

    def _name(self, kind: str, number: int) -> str:
        if kind == "output":
            return f"out[{number}]"
        return self._names[number] if number < len(self._names) else f"input {number}"

    def _blame(self, error: BaseException, kind: str | None, number: int) -> BaseException:
        """Names an operand in `error`: the given one, or those that the C API has numbered."""
        if type(error) not in (TypeError, ValueError, BufferError, RuntimeError):
            return error
        if kind:
            return type(error)(f"{self._name(kind, number)}: {error}")
        numbered = re.compile(r"\b(input|output) (\d+)")
        return type(error)(numbered.sub(lambda m: self._name(m[1], int(m[2])), str(error)))


_functions: dict[tuple[bytes, str | None, tuple[str, ...]], Function] = {}


def define(text: str | bytes, entry: str | None = None, names: Sequence[str] = ()) -> Function:
    """As `compile`, for text that is known to be right. Errors call the inputs by `names`."""
    key = (text.encode() if isinstance(text, str) else text, entry, tuple(names))
    return _functions.get(key) or _functions.setdefault(key, Function(*key))


def compile(mlir_text: str | bytes, *, entry: str | None = None) -> Function:
    """Makes a callable of the public function in `mlir_text`, or of the one named `entry`."""
    return define(mlir_text, entry)
