"""What the tests of JAX and of StableHLO share."""

import os
import subprocess
import tempfile
from pathlib import Path

os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")

import jax
import jax.numpy as jnp
import numpy as np
from support import ROOT

jax.config.update("jax_default_matmul_precision", "highest")
TOOLS = Path(os.environ.get("SOFTMAX_BUILD_DIR", ROOT / "build")) / "bin"


def uniform(bound, *shape):
    return np.random.default_rng([int(bound), *shape]).uniform(-bound, bound, shape).astype("f4")


def naive(x, axis=-1):
    return jnp.exp(x) / jnp.exp(x).sum(axis, keepdims=True)


def lse(x, axis=-1):
    return jnp.log(jnp.exp(x).sum(axis))


def exact(function, *args):
    """The formula as it is written, in f64, where scores of a few hundred do not overflow."""
    with jax.enable_x64(True), jax.default_device(jax.devices("cpu")[0]):
        wide = [
            np.asarray(x, "f8" if jnp.issubdtype(x.dtype, jnp.floating) else None) for x in args
        ]
        return jax.tree.map(np.asarray, function(*map(jnp.asarray, wide)))


def close(found, expected, tolerance=3e-4):
    pairs = zip(jax.tree.leaves(found), jax.tree.leaves(expected), strict=True)
    for number, (each, wanted) in enumerate(pairs):
        each, wanted = np.asarray(each, "f8"), np.asarray(wanted, "f8")
        assert each.shape == wanted.shape, number
        largest = abs(wanted[np.isfinite(wanted)]).max(initial=0)
        np.testing.assert_allclose(
            each, wanted, tolerance, tolerance / 10 * largest + 1e-35, err_msg=f"result {number}"
        )


def export(function, *args, platform="cpu"):
    traced = jax.jit(function, keep_unused=True).trace(*args)
    return traced.lower(lowering_platforms=(platform,)).as_text()


def pipe(text, *command, status=0):
    """What the command prints: to standard error if it is to fail. It may give no warning."""
    done = subprocess.run(command, input=text, text=True, capture_output=True, check=False)
    assert done.returncode == status and (status or "warning" not in done.stderr), done.stderr
    return done.stderr if status else done.stdout


def optimize(text, *flags):
    return pipe(text, TOOLS / "softmax-opt", *flags)


def run(text, args, count, *flags):
    """The results of softmax-run."""
    with tempfile.TemporaryDirectory() as folder:
        for number, x in enumerate(args):
            np.save(f"{folder}/in{number}.npy", x)
            flags += (f"--input={folder}/in{number}.npy",)
        outputs = [f"{folder}/out{number}.npy" for number in range(count)]
        pipe(text, TOOLS / "softmax-run", "-", *flags, *(f"--output={path}" for path in outputs))
        return [np.load(path) for path in outputs]
