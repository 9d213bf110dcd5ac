"""Output layers: their operands, the named ops, and the programs of the Python functions."""

import importlib.util
from pathlib import Path

import numpy as np
from harness import encode, run, tensor

_path = Path(__file__).parents[2] / "python/softmax_mlir/_linear.py"
linear = importlib.util.module_from_spec(importlib.util.spec_from_file_location("linear", _path))
linear.__spec__.loader.exec_module(linear)

TYPES = {"input": "bf16", "weight": "bf16", "labels": "i64", "ignored": "i1"}
STEP = linear.write_step(TYPES | dict.fromkeys(("guess", "hit", "scale"), "f32"), linear.Options())


def make_layer(tokens, depth, words, dtype="bf16", size=3.0):
    rng = np.random.default_rng([tokens, depth, words])
    labels = rng.integers(words, size=tokens)
    labels[::7] = -100
    x, w = rng.normal(size=(tokens, depth)), rng.normal(size=(words, depth))
    return encode(x, dtype), encode(w * size / max(depth, 1) ** 0.5, dtype), labels


def write_op(op, types, results, more=""):
    names = ", ".join(f"%y{n}" for n in range(len(results)))
    arguments = ", ".join(f"%x{n}: {t}" for n, t in enumerate(types))
    return f"""func.func @f({arguments}) -> ({", ".join(results)}) {{
      {names} = softmax.{op} %x0, %x1, %x2 {more} : {", ".join(types)} -> {", ".join(results)}
      return {names} : {", ".join(results)}
    }}"""


def list_types(dtype, shape="???"):
    tokens, depth, words = shape
    return [tensor([tokens, depth], dtype), tensor([words, depth], dtype), tensor([tokens], "i64")]


def check_a_guessed_pivot(*flags, **settings):
    """It fails in some lines of the first tile, and all lines of the second are ignored."""
    x, w, labels = make_layer(530, 64, 400)
    guess = np.full(530, 10, "f4")
    guess[[1, 200]] = -500, 500
    labels[256:512] = -100
    inputs = [x, w, labels, labels < 0, guess, np.ones(530, "f4"), np.float32(0.5)]
    pivot, *_ = run(STEP, inputs, *flags, results=6, **settings)
    assert pivot[2] == 10 and abs(pivot[[1, 200]] - 10).max() < 8
