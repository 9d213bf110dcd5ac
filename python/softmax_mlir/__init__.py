"""Softmax and its family, compiled by MLIR for the CPU and for NVIDIA GPUs."""

from ._function import Function, compile
from ._native import VERSION as _VERSION
from ._ops import log_softmax, logsumexp, softmax

__version__ = _VERSION
__all__ = ["Function", "compile", "log_softmax", "logsumexp", "softmax"]
