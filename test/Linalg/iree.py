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
from samples import get_special_rows, spread
from stock import Stock, get_signature, pipe

COMPILE = [
    "iree-compile",
    "--iree-hal-target-device=local",
    "--iree-hal-local-target-device-backends=llvm-cpu",
    "--iree-llvmcpu-target-cpu=generic",
]


class Iree(Stock):
    def execute(self, lowered, inputs):
        with tempfile.TemporaryDirectory() as name:
            folder = Path(name)
            pipe([*COMPILE, "-", "-o", folder / "f.vmfb"], lowered)
            if not shutil.which("iree-run-module"):
                return super().execute(lowered, inputs)
            command = ["iree-run-module", f"--module={folder}/f.vmfb", "--function=f"]
            for n, array in enumerate(inputs):
                np.save(folder / f"in{n}.npy", array)
                command.append(f"--input=@{folder}/in{n}.npy")
            outputs = [folder / f"out{n}.npy" for n in range(len(get_signature(lowered)[1]))]
            pipe(command + [f"--output=@{path}" for path in outputs])
            return [np.load(path) for path in outputs]


def test_every_named_op():
    for flag, dynamic in [("", False), ("=tile=4", True)]:
        shape = (3, 11, 2)
        values = get_separable(shape, dynamic=dynamic) + get_means(shape, dynamic=dynamic)
        evaluate(values, call=Iree(f"--softmax-to-linalg{flag}"))


def test_special_rows():
    x = given(spread([[1000, 1001, 1002], *get_special_rows("f32")], 11))
    for flag in ("", "=tile=4 wide-sums=false"):
        evaluate([ops.softmax(x), ops.logsumexp(x)], call=Iree(f"--softmax-to-linalg{flag}"))


run_tests(globals())
