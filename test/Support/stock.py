"""Runs a function with stock mlir-opt and mlir-runner, once our passes have left none of our ops.

An instance of `Stock` is a `call` for harness.run, and holds results to the same reference.
"""

import re
import shutil
import subprocess
from pathlib import Path

import numpy as np
from harness import STORED, tensor

TO_LLVM = [
    "--one-shot-bufferize=bufferize-function-boundaries",
    "--convert-linalg-to-loops",
    "--scf-forall-to-for",
    "--expand-strided-metadata",
    "--lower-affine",
    "--convert-scf-to-cf",
    "--arith-expand=include-bf16",
    "--convert-to-llvm",
    "--reconcile-unrealized-casts",
]
LIBRARIES = Path(shutil.which("mlir-runner")).resolve().parents[1] / "lib"


def pipe(command, text=""):
    done = subprocess.run(command, input=text.encode(), capture_output=True, check=False)
    assert done.returncode == 0, f"{command}\n{done.stderr.decode()}\n{text[:20000]}"
    return done.stdout


def get_signature(source):
    """The types of the arguments and of the results of @f, each as (sizes, element type)."""
    parts = re.search(r"func\.func @f\((.*)\) -> (.*) \{", source).groups()
    types = [[each.split("x") for each in re.findall("tensor<(.*?)>", part)] for part in parts]
    return [[(each[:-1], each[-1]) for each in part] for part in types]


def spell(array):
    if array.dtype == bool:
        return str(array.tolist()).lower() if array.size else ""
    return f'"0x{array.tobytes().hex()}"' if array.size else ""


def get_stored(dtype):
    return np.dtype(STORED.get(dtype, "V2"))


def write_main(arguments, results, inputs):
    """Calls @f, and writes the sizes and then the bytes of each result to standard output."""
    lines = ["func.func private @write(i32, index, index) -> index", "func.func @main() {"]
    lines.append("%stdout = arith.constant 1 : i32")
    for n, (kind, array) in enumerate(zip(arguments, inputs, strict=True)):
        static = tensor(array.shape, kind[1])
        lines.append(f"%constant{n} = arith.constant dense<{spell(array)}> : {static}")
        lines.append(f"%in{n} = tensor.cast %constant{n} : {static} to {tensor(*kind)}")
    names = ", ".join(f"%in{n}" for n in range(len(inputs)))
    types = [", ".join(tensor(*kind) for kind in part) for part in (arguments, results)]
    lines.append(f"%out:{len(results)} = call @f({names}) : ({types[0]}) -> ({types[1]})")

    def write(name, value, sizes, dtype, extents, count):
        given, buffer = tensor(sizes, dtype), tensor(sizes, dtype).replace("tensor", "memref")
        return f"""{name} = memref.alloc({", ".join(extents)}) : {buffer}
            bufferization.materialize_in_destination {value} in writable {name}
                : ({given}, {buffer}) -> ()
            {name}_at = memref.extract_aligned_pointer_as_index {name} : {buffer} -> index
            {name}_bytes = affine.apply
                affine_map<()[{", ".join(f"s{d}" for d in range(len(count)))}] ->
                ({"".join(f"s{d} * " for d in range(len(count)))}{get_stored(dtype).itemsize})>
                ()[{", ".join(count)}]
            {name}_done = call @write(%stdout, {name}_at, {name}_bytes)
                : (i32, index, index) -> index"""

    for n, (sizes, dtype) in enumerate(results):
        dims = [f"%size{n}_{d}" for d in range(len(sizes))]
        for d, dim in enumerate(dims):
            lines.append(f"{dim}_number = arith.constant {d} : index")
            lines.append(f"{dim} = tensor.dim %out#{n}, {dim}_number : {tensor(sizes, dtype)}")
            lines.append(f"{dim}_i64 = arith.index_cast {dim} : index to i64")
            lines.append(f"{dim}_held = tensor.from_elements {dim}_i64 : tensor<i64>")
            lines.append(write(f"{dim}_buffer", f"{dim}_held", (), "i64", [], []))
        extents = [dim for dim, size in zip(dims, sizes, strict=True) if size == "?"]
        lines.append(write(f"%buffer{n}", f"%out#{n}", sizes, dtype, extents, dims))
    return "\n".join([*lines, "return\n}"])


class Stock:
    def __init__(self, *passes):
        self.passes = passes

    def execute(self, lowered, inputs):
        arguments, results = get_signature(lowered)
        main = write_main(arguments, results, inputs)
        # A body that is bufferized already returns buffers of its own.
        lowered = re.sub(r"(bufferization.to_tensor \S+) :", r"\1 restrict :", lowered)
        module = lowered.rstrip().removesuffix("}") + main + "\n}"
        llvm = pipe(["mlir-opt", *TO_LLVM], module).decode()
        runner = ["mlir-runner", "--entry-point-result=void"]
        stream = pipe([*runner, f"--shared-libs={LIBRARIES}/libmlir_c_runner_utils.so"], llvm)
        arrays = []
        for sizes, dtype in results:
            shape = np.frombuffer(stream, "i8", len(sizes))
            array = np.frombuffer(stream, get_stored(dtype), shape.prod(), shape.nbytes)
            arrays.append(array.reshape(shape))
            stream = stream[shape.nbytes + array.nbytes :]
        assert not stream
        return arrays

    def __call__(self, command):
        file, *flags = map(str, command)
        inputs, outputs = (
            [flag.removeprefix(prefix) for flag in flags if flag.startswith(prefix)]
            for prefix in ("--input=", "--output=")
        )
        lowered = pipe(["softmax-opt", file, *self.passes]).decode()
        found = self.execute(lowered, [np.load(path) for path in inputs])
        for path, array in zip(outputs, found, strict=True):
            np.save(path, array)
        if "--check" not in flags:
            return 0, lowered
        judge = ["softmax-judge", file, *inputs, *outputs]
        done = subprocess.run(judge, capture_output=True, text=True, check=False)
        return done.returncode, done.stderr + lowered
