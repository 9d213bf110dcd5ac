"""What the tests of the package's core share."""

import functools
import os
import subprocess
import sys
import textwrap
from pathlib import Path

import numpy as np

ROOT = Path(__file__).resolve().parents[2]
SOFTMAX = (ROOT / "examples/softmax.mlir").read_text()


def start_python(code, prelude="import numpy as np, softmax_mlir\n", **environment):
    """Starts an interpreter that has imported the package under test."""
    merged = (
        os.environ | {"PYTHONPATH": os.pathsep.join(map(os.path.abspath, sys.path))} | environment
    )
    return subprocess.Popen(
        [sys.executable, "-c", prelude + textwrap.dedent(code)],
        env={name: str(value) for name, value in merged.items()},
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
    )


def finish(process):
    """What the process printed. It must succeed, with nothing on standard error."""
    try:
        out, errors = process.communicate(timeout=120)
    finally:
        process.kill()
    assert (process.returncode, errors) == (0, ""), errors
    return out


def run_python(code, **environment):
    return finish(start_python(code, **environment))


@functools.cache
def create_green_context(sms):
    """It is kept, since PyTorch's allocator remembers its streams."""
    import torch
    from torch.cuda.green_contexts import GreenContext

    torch.zeros(1, device="cuda")
    return GreenContext.create(sms, 0)


def capture(graph, stream=None):
    """Not in the global mode, where a thread that JAX has left polling would spoil the capture."""
    import torch

    return torch.cuda.graph(graph, stream=stream, capture_error_mode="thread_local")


def draw(*shape, dtype="float32"):
    """Scores that overflow unless the maximum is subtracted."""
    return np.asarray(1000 + 3 * np.random.default_rng(0).standard_normal(shape), dtype)


def expect_close(op, x, axis, result):
    """Holds `result` to the bounds of docs/numerics.md."""
    wide = np.asarray(x, np.float64)
    top = wide.max(axis, keepdims=True)
    log_sum = np.log(np.exp(wide - top).sum(axis, keepdims=True))
    if op == "softmax":
        exact = np.exp(wide - top - log_sum)
        bound = exact * (4e-6 + 2e-7 * abs(wide - top))
    else:
        exact = wide - top - log_sum if op == "log_softmax" else (top + log_sum).squeeze(axis)
        bound = 4e-6 + 4e-7 * abs(exact)
    if x.dtype == np.float64:
        bound = bound * 1e-8
    elif x.dtype.itemsize == 2:
        bound = bound + np.spacing(np.asarray(abs(exact)).astype(x.dtype)).astype(np.float64)
    assert (result.shape, result.dtype) == (exact.shape, x.dtype)
    assert (abs(np.asarray(result, np.float64) - exact) <= bound).all()
