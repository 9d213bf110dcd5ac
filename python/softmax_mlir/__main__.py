"""Says what softmax_mlir has found, and checks a softmax on each device."""

import argparse
import importlib.metadata
import platform
import sys
from pathlib import Path
from typing import Any

import numpy as np

from . import _gpu, _native, softmax
from ._function import find_cache
from ._versions import TESTED, parse


def _say(subject: str, text: str) -> None:
    print(f"{subject:<14}{text}", flush=True)


def _find_version(library: str) -> str:
    """Imports nothing, which would take seconds and might claim a GPU's memory."""
    try:
        version = importlib.metadata.version(library)
    except importlib.metadata.PackageNotFoundError:
        return "not installed"
    oldest, newest = TESTED[library]
    is_tested = parse(oldest) <= parse(version) <= parse(newest)
    return version if is_tested else f"{version} (tested: {oldest} to {newest})"


def _expect_softmax(x: Any, result: Any) -> None:
    """The bound is that of docs/numerics.md."""
    shifted = x.astype(np.float64) - x.max(-1, keepdims=True)
    exact = np.exp(shifted) / np.exp(shifted).sum(-1, keepdims=True)
    if wrong := np.count_nonzero(~(abs(result - exact) <= exact * (4e-6 + 2e-7 * abs(shifted)))):
        raise RuntimeError(f"{wrong} of {x.size} values of a softmax are wrong")


def _check(gpu: int | None) -> bool:
    # These overflow unless the maximum is subtracted.
    x = np.float32(1000 + 3 * np.random.default_rng(0).standard_normal((64, 1000)))
    subject, model = ("cpu", platform.machine()) if gpu is None else (f"cuda:{gpu}", "unknown")
    try:
        if gpu is None:
            _expect_softmax(x, softmax(x))
        else:
            model = _gpu.describe(gpu)
            _expect_softmax(x, _gpu.download(softmax(_gpu.upload(x, gpu))))
    except (RuntimeError, ValueError) as error:
        _say(subject, f"{model}: check FAILED: {error}")
        return False
    _say(subject, f"{model}: check passed")
    return True


def main() -> int:
    argparse.ArgumentParser(prog="python -m softmax_mlir", description=__doc__).parse_args()
    _say("softmax-mlir", f"{_native.VERSION} in {Path(__file__).parent}")
    _say("LLVM", _native.LLVM_VERSION)
    _say("Python", platform.python_version())
    _say("numpy", np.__version__)
    for library in TESTED:
        _say(library, _find_version(library))
    _say("cache", find_cache() or "off")
    driver = _gpu.find_driver()
    _say("driver", f"for CUDA {driver}" if driver else "none")
    passed = _check(None)
    try:
        count = _gpu.count_gpus()
    except RuntimeError as error:
        _say("cuda", f"check FAILED: {error}")
        return 1
    if count == 0:
        _say("cuda", "no GPU")
    for gpu in range(count):
        passed &= _check(gpu)
    return 0 if passed else 1


if __name__ == "__main__":
    sys.exit(main())
