"""Runs IR through `softmax-run --check`, on NumPy arrays."""

import os
import tempfile
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import server

DEVICE = os.environ.get("SOFTMAX_TEST_DEVICE", "cpu")
FLOATS = ("f16", "bf16", "f32", "f64")
STORED = {"f16": "f2", "f32": "f4", "f64": "f8", "i1": "?", "i32": "i4", "i64": "i8"}
LARGEST = {
    "f16": 65504.0,
    "bf16": 3.3895313892515355e38,
    "f32": float(np.finfo("f4").max),
    "f64": float(np.finfo("f8").max),
}


def encode(values, dtype):
    """An array as it is stored. bf16 is rounded toward zero."""
    if dtype != "bf16":
        return np.asarray(values, STORED[dtype])
    return np.asarray(np.asarray(values, "f4").view("u4") >> 16, "u2").view("V2")


def decode(stored):
    if stored.dtype.kind == "V":
        stored = np.asarray(stored.view("u2").astype("u4") << np.uint32(16), "u4").view("f4")
    return stored.astype("f8")


def tensor(shape, dtype):
    return f"tensor<{''.join(f'{size}x' for size in shape)}{dtype}>"


def run(source, inputs, *flags, results=1, device=DEVICE, call=server.call, check=True):
    """The results, in f64. Fails unless they agree with the reference."""
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "f.mlir").write_text(source)
        command = [folder / "f.mlir", f"--device={device}", *flags] + ["--check"] * check
        for n, array in enumerate(inputs):
            np.save(folder / f"in{n}.npy", array)
            command.append(f"--input={folder}/in{n}.npy")
        command += [f"--output={folder}/out{n}.npy" for n in range(results)]
        status, printed = call(command)
        if status != 0:
            raise Failure(f"{source}\n{flags} {[array.shape for array in inputs]}", printed)
        return Results([decode(np.load(folder / f"out{n}.npy")) for n in range(results)], printed)


class Failure(AssertionError):
    def __init__(self, command, printed):
        super().__init__(f"{command}\n{printed}")
        self.printed = printed


def assert_fails(message, runner, *args, **options):
    """`runner` is `run`, or calls it."""
    try:
        runner(*args, **options)
    except Failure as failure:
        assert message in failure.printed, f"expected: {message}\n{failure}"
    else:
        raise AssertionError(f"expected: {message}")


class Results(list):
    def __init__(self, arrays, printed):
        super().__init__(arrays)
        self.printed = printed


def in_parallel(function, items):
    # Each process on a GPU has a context of its own, which takes half a gigabyte.
    with ThreadPoolExecutor(min(os.cpu_count(), 4)) as pool:
        return list(pool.map(function, items))


def run_tests(namespace):
    """Calls every `test_` function of a module."""
    tests = [f for name, f in namespace.items() if name.startswith("test_")]
    assert tests
    in_parallel(lambda test: test(), tests)


def peaked(shape, axis=-1, seed=0):
    """Random logits in which each row has its own peak, so that wrong addressing shows."""
    rng = np.random.default_rng([seed, *shape])
    x = rng.normal(0, 3, shape)
    if x.size and x.ndim:
        top = rng.integers(0, shape[axis], x.sum(axis, keepdims=True).shape)
        np.put_along_axis(x, top, rng.uniform(8, 14, top.shape), axis)
    return x


@dataclass
class Softmax:
    x: np.ndarray
    dtype: str = "f32"
    axis: int = -1
    out: str = ""
    dynamic: bool = False


def softmax(cases, *flags):
    """The result of each case. They share one function, to save on processes."""
    arguments, types, body = [], [], []
    for n, case in enumerate(cases):
        shape = ["?"] * np.ndim(case.x) if case.dynamic else np.shape(case.x)
        x, y = tensor(shape, case.dtype), tensor(shape, case.out or case.dtype)
        arguments.append(f"%x{n}: {x}")
        types.append(y)
        body.append(f"%y{n} = softmax.softmax %x{n} axis {case.axis} : {x} -> {y}")
    body.append(f"return {', '.join(f'%y{n}' for n in range(len(cases)))} : {', '.join(types)}")
    source = f"func.func @f({', '.join(arguments)}) -> ({', '.join(types)}) {{\n"
    source += "\n".join(body) + "\n}"
    return run(source, [encode(c.x, c.dtype) for c in cases], *flags, results=len(cases))
