from collections.abc import Callable
from typing import Any, TypeVar

_T = TypeVar("_T")

VERSION: str
LLVM_VERSION: str

class Launcher:
    def __call__(self, *inputs: Any, out: Any = None) -> Any: ...
    def _launch(self, *inputs: Any, out: Any = None) -> Any:
        """The same call, without PyTorch's checks for autograd. For use inside an operator."""
    def _launch_views(
        self, inputs: tuple[Any, ...], out: Any, views: tuple[bytes | None, ...], /
    ) -> Any:
        """The same, with the sizes and strides, in 64 bits each, to take each operand at."""

def verify(source: bytes, entry: str | None, /) -> None: ...
def xla_handlers(cache: bytes, /) -> dict[str, object]: ...
def outline_stablehlo(source: bytes, /) -> str: ...
def cut_program(source: bytes, /) -> str: ...
def outline_summaries(source: bytes, /) -> str: ...
def outline(source: bytes, /) -> str:
    """Stabilizes and outlines the description of a graph, and lists the result as JSON."""

def compile(source: bytes, entry: str | None, device: int, cache: bytes, /) -> object:
    """Gives a kernel for `Launcher`. `device` is a GPU's number, or -1."""

def describe(tensor: object, /) -> tuple[str, int]:
    """Gives NumPy's name for the type of element, and the rank."""

def call_on_gpu(gpu: int, work: Callable[[], _T], /) -> _T:
    """Calls `work` in the CUDA context that a launch on that GPU would use."""
