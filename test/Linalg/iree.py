# REQUIRES: iree-compile
# RUN: %python %s

# IREE compiles what --softmax-to-linalg gives. Where its runtime is installed, it runs it too.

import shutil
import tempfile
from pathlib import Path

import numpy as np
import ops
from builder import evaluate, given
from family import get_means, get_separable
from harness import run_tests
from samples import get_special_rows, logits, spread
from stock import Stock, get_signature, pipe

COMPILE = [
    "iree-compile",
    "--iree-hal-target-device=local",
    "--iree-hal-local-target-device-backends=llvm-cpu",
    "--iree-llvmcpu-target-cpu=generic",
]
SHAPE = (3, 11, 2)


class Iree(Stock):
    def __init__(self, options, runs=True):
        super().__init__(f"--softmax-to-linalg={options}")
        self.runs = runs and shutil.which("iree-run-module")

    def execute(self, lowered, inputs):
        with tempfile.TemporaryDirectory() as name:
            folder = Path(name)
            pipe([*COMPILE, "-", "-o", folder / "f.vmfb"], lowered)
            if not self.runs:
                return super().execute(lowered, inputs)
            command = ["iree-run-module", f"--module={folder}/f.vmfb", "--function=f"]
            for n, array in enumerate(inputs):
                np.save(folder / f"in{n}.npy", array)
                command.append(f"--input=@{folder}/in{n}.npy")
            outputs = [folder / f"out{n}.npy" for n in range(len(get_signature(lowered)[1]))]
            pipe(command + [f"--output=@{path}" for path in outputs])
            return [np.load(path) for path in outputs]


def test_every_named_op():
    evaluate(get_separable(SHAPE) + get_means(SHAPE), call=Iree("tile=0"))


def test_every_named_op_in_dynamic_tiles():
    """IREE 3.14 confuses the tensors that such loops carry: see docs/integrating.md."""
    values = get_separable(SHAPE, dynamic=True) + get_means(SHAPE, dynamic=True)
    evaluate(values, call=Iree("tile=4", runs=False))


def test_special_rows_and_dynamic_matrices():
    x = given(spread([[1000, 1001, 1002], *get_special_rows("f32")], 11))
    y = logits((3, 23), dynamic=(0, 1))
    values = [ops.softmax(x), ops.logsumexp(x), ops.entropy(y), ops.log_softmax_backward(y, y)]
    for options in ("tile=0", "tile=4 wide-sums=false"):
        evaluate(values, call=Iree(options))


run_tests(globals())
