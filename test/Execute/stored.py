# REQUIRES: x86_64 && (cpu || emulator || gpu-clusters)
# RUN: rm -rf %t && mkdir %t && cd %t
# RUN: %in_context %python %s %S/Inputs/stored %runtime %root/test/Runtime/Inputs/driver.c

# What earlier releases stored still opens, and gives their results. See docs/testing.md.

import ctypes
import subprocess
import sys
from pathlib import Path

import numpy as np
import server
from harness import DEVICE, in_parallel, run_tests

ARCHIVES, RUNTIME, STAND_IN = map(Path, sys.argv[1:])
for archive in ARCHIVES.glob("*.tar.xz"):
    subprocess.run(["tar", "-xJf", archive, "--one-top-level"], check=True)
PROGRAMS = sorted(source.parent for source in Path.cwd().glob("*/*/source.mlir"))
assert PROGRAMS

ON_TENSORS = ["source", "raise", "decompose", "stabilize", "fuse-online", "schedule"]
LOWERED = ["to-loops"] if DEVICE == "cpu" else ["to-gpu", "to-nvvm"]


def load(program, stem):
    return [np.load(path) for path in sorted(program.glob(f"{stem}[0-9].npy"))]


def expect_stored_results(program, results, what, same_bits):
    """Today's passes may round otherwise than the release's, and a GPU than the emulator."""
    stored = load(program, "cpu" if DEVICE == "cpu" else "emulator")
    assert stored
    for found, expected in zip(results, stored, strict=True):
        exact = same_bits and DEVICE != "cuda"
        bounds = {"rtol": 0} if exact else {"rtol": 4e-6, "atol": 2e-7 * abs(expected).max()}
        np.testing.assert_allclose(found, expected, **bounds, equal_nan=False, err_msg=what)


def run_file(path, *flags, same_bits=False):
    program, stem = path.parent, f"{path.name}.{len(flags)}.out"
    command = [path, f"--device={DEVICE}", *flags]
    command += [f"--input={each}" for each in sorted(program.glob("in[0-9].npy"))]
    command += [f"--output={program}/{stem}{n}.npy" for n in range(len(load(program, "cpu")))]
    status, printed = server.call(command)
    assert status == 0, f"{path}: {printed}"
    expect_stored_results(program, load(program, stem), str(path), same_bits)


def test_ir_after_each_pass():
    def check(program):
        for name in ON_TENSORS:
            run_file(program / f"{name}.mlir")
        run_file(program / "schedule.mlirbc")
        for name in LOWERED:
            run_file(program / f"{name}.mlir", same_bits=True)
        # That is for upstream's tools, and holds nothing of ours.
        subprocess.run(["softmax-opt", program / "to-linalg.mlir", "-o=/dev/null"], check=True)

    in_parallel(check, PROGRAMS)


def test_tuning_file():
    def check(program):
        run_file(program / "source.mlir", f"--tuning={program.parent}/tuning.mlir")

    if DEVICE != "cpu":
        in_parallel(check, PROGRAMS)


class Tensor(ctypes.Structure):
    _fields_ = [(name, ctypes.c_void_p) for name in ("data", "sizes", "strides")]


def open_driver():
    """In place of the emulator, a stand-in checks the launches, though it computes nothing."""
    if DEVICE == "emulator":
        flags = ["-shared", "-fPIC", "-Wl,-soname,libcuda.so.1", "-o", "stand-in.so"]
        subprocess.run(["cc", STAND_IN, *flags], check=True)
        ctypes.CDLL("./stand-in.so")
    if DEVICE != "cuda":
        return None
    cuda, context = ctypes.CDLL("libcuda.so.1"), ctypes.c_void_p()
    assert cuda.cuInit(0) == cuda.cuCtxGetCurrent(ctypes.byref(context)) == 0
    if not context:
        assert cuda.cuDevicePrimaryCtxRetain(ctypes.byref(context), 0) == 0
        assert cuda.cuCtxSetCurrent(context) == 0
    return cuda


def call_object(program, cuda):
    """Links the stored object with today's runtime, and calls it."""
    stored, path = program / ("cpu.o" if DEVICE == "cpu" else "cuda.o"), program / "linked.so"
    flags = ["-shared", "-Wl,-z,defs", "-ldl", "-lm", "-pthread"]
    subprocess.run(["cc", stored, RUNTIME, *flags, "-o", path], check=True)
    library = ctypes.CDLL(str(path))
    library.softmax_f_error.restype = ctypes.c_char_p

    def place(array):
        address = ctypes.c_void_p(array.ctypes.data)
        if cuda:
            size = ctypes.c_size_t(array.nbytes)
            assert cuda.cuMemAlloc_v2(ctypes.byref(address), size) == 0
            assert cuda.cuMemcpyHtoD_v2(address, array.ctypes, size) == 0
        return address

    def describe(arrays):
        return (Tensor * len(arrays))(*(Tensor(place(a), ctypes.addressof(s)) for a, s in arrays))

    results = [np.full_like(each, -1) for each in load(program, "cpu")]
    operands = [
        [(each, (ctypes.c_int64 * each.ndim)(*each.shape)) for each in side]
        for side in (load(program, "in"), results)
    ]
    inputs, outputs = map(describe, operands)
    size = ctypes.c_size_t()
    assert library.softmax_f_query(inputs, None, ctypes.byref(size)) == 0
    workspace = np.zeros(size.value + 1, "u1")
    status = library.softmax_f(inputs, outputs, place(workspace), size, None)
    assert status == 0, f"{stored}: {library.softmax_f_error()}"
    for result, output in zip(results, outputs, strict=True):
        address, size = ctypes.c_void_p(output.data), ctypes.c_size_t(result.nbytes)
        assert not cuda or cuda.cuMemcpyDtoH_v2(result.ctypes, address, size) == 0
    if DEVICE != "emulator":
        expect_stored_results(program, results, str(stored), same_bits=True)


run_tests(globals())
# On the main thread, which has the context.
driver = open_driver()
for each in PROGRAMS:
    call_object(each, driver)
