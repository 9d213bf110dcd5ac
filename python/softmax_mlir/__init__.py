"""Softmax and its family, compiled by MLIR for the CPU and for NVIDIA GPUs."""

try:
    from ._native import VERSION as _VERSION
except ImportError as _error:
    if "libMLIR" in str(_error) or "libLLVM" in str(_error):
        raise ImportError(
            "softmax_mlir needs the shared libraries of MLIR 22 and LLVM 22. On Debian, run "
            "`apt install libmlir-22 libllvm22`; if they are elsewhere, put their folder on "
            f"LD_LIBRARY_PATH. The loader said: {_error}"
        ) from None
    raise

from ._function import Function, compile
from ._ops import log_softmax, logsumexp, softmax

__version__ = _VERSION
__all__ = ["Function", "compile", "log_softmax", "logsumexp", "softmax"]
