"""Asks the reference for an op's results, and whether it would accept others."""

import subprocess
import tempfile
from pathlib import Path

import numpy as np
from harness import encode, run, tensor

NAMES = {"f2": "f16", "f4": "f32", "f8": "f64", "b1": "i1", "i4": "i32", "i8": "i64"}


def type_of(array):
    return tensor(array.shape, NAMES[array.dtype.str[1:]])


class Program:
    """A function of %0, %1, ... whose body defines %r0, %r1, ... of the types in `results`."""

    def __init__(self, body, inputs, results, types=None):
        self.body, self.results = body, results
        self.inputs = [np.asarray(each) for each in inputs]
        self.types = types or [type_of(each) for each in self.inputs]

    def source(self):
        arguments = ", ".join(f"%{n}: {t}" for n, t in enumerate(self.types))
        results = ", ".join(self.results)
        names = ", ".join(f"%r{n}" for n in range(len(self.results)))
        return f"""func.func @f({arguments}) -> ({results}) {{
          {self.body}
          return {names} : {results}
        }}"""

    def evaluate(self):
        count = len(self.results)
        return run(self.source(), self.inputs, results=count, device="reference", check=False)

    def error(self):
        try:
            self.evaluate()
        except AssertionError as failure:
            return str(failure)
        raise AssertionError(f"no error for {self.body}")

    def accepts(self, *found):
        """Whether --check would pass these results."""
        elements = [each[:-1].replace("<", "x").split("x")[-1] for each in self.results]
        arrays = [encode(*each) for each in zip(found, elements, strict=True)]
        with tempfile.TemporaryDirectory() as name:
            paths = [Path(name) / "f.mlir"]
            paths[0].write_text(self.source())
            for n, array in enumerate(self.inputs + arrays):
                paths.append(Path(name) / f"{n}.npy")
                np.save(paths[-1], array)
            command = ["softmax-judge", *paths]
            done = subprocess.run(command, capture_output=True, text=True, check=False)
        assert done.returncode == 0 or "check failed" in done.stderr, done.stderr
        return done.returncode == 0


def named(text, inputs, *results, types=None):
    """One named op. A result is a type, or a shape for f64."""
    results = [each if isinstance(each, str) else tensor(each, "f64") for each in results]
    program = Program("", inputs, results, types)
    names = ", ".join(f"%r{n}" for n in range(len(results)))
    program.body = f"{names} = softmax.{text} : {', '.join(program.types)} -> {', '.join(results)}"
    return program
