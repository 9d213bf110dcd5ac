# RUN: env SOFTMAX_TEST_DEVICE=cpu %python %s
# RUN: env SOFTMAX_TEST_DEVICE=emulator %python %s

# ONNX's own cases for the ops that we have. Each is a folder with the .npy files of one node, and
# a case.json with its `op`, its `attributes`, and the `file` of each of `inputs` and `outputs`.

import json
import os
from collections import Counter
from pathlib import Path

import numpy as np
import ops
from builder import evaluate, given
from harness import DEVICE, STORED, in_parallel
from numpy.testing import assert_allclose

DTYPES = {np.dtype(stored): dtype for dtype, stored in STORED.items()}


def reduce_log_sum_exp(x, axes=None, keepdims=1):
    listed = [] if axes is None else axes.stored.tolist()
    return [ops.logsumexp(x, axis=listed or list(range(len(x.sizes))), keep=bool(keepdims))]


def softmax_cross_entropy_loss(x, labels, weight=None, **options):
    return [
        ops.cross_entropy(x, labels, axis=1, weight=weight, **options),
        ops.log_softmax(x, axis=1),
    ]


def attention(q, k, v, mask=None, is_causal=0, **options):
    if mask is not None:
        options["mask" if mask.dtype == "i1" else "bias"] = mask
    return [ops.attention(q, k, v, causal=bool(is_causal) or None, **options)]


# Each takes a node's inputs and attributes, and gives its outputs with the optional ones last.
TRANSLATIONS = {
    "Softmax": lambda x, axis=-1: [ops.softmax(x, axis=axis)],
    "LogSoftmax": lambda x, axis=-1: [ops.log_softmax(x, axis=axis)],
    "ReduceLogSumExp": reduce_log_sum_exp,
    "SoftmaxCrossEntropyLoss": softmax_cross_entropy_loss,
    "Attention": attention,
}


def check(folder):
    """The case's op if it passes, and None if we do not have that op."""
    case = json.loads((folder / "case.json").read_text())
    if case["op"] not in TRANSLATIONS:
        return None
    inputs, outputs = (
        [np.load(folder / t["file"]) for t in case[s]] for s in ("inputs", "outputs")
    )
    values = TRANSLATIONS[case["op"]](
        *(given(x, DTYPES[x.dtype]) for x in inputs), **case["attributes"]
    )
    for found, expected in zip(evaluate(values[: len(outputs)]), outputs, strict=True):
        assert found.shape == expected.shape, folder.name
        # ONNX's own tolerances. `evaluate` has also held the result to our tighter ones.
        assert_allclose(found, expected, rtol=1e-3, atol=1e-7, err_msg=folder.name)
    return case["op"]


folders = sorted(path.parent for path in Path(os.environ["SOFTMAX_ONNX_CASES"]).glob("*/case.json"))
passed = Counter(in_parallel(check, folders))
for op in TRANSLATIONS:
    print(f"{op}: {passed[op]} cases pass on {DEVICE}")
    assert passed[op], f"there is no case of {op}"
