# REQUIRES: stock-mlir-opt
# RUN: %python %s %root %llvm_tools %runtime

# What the two whole pipelines leave is upstream's: stock tools read it, and it still runs.

import ctypes
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
from harness import run

root, tools, runtime = map(Path, sys.argv[1:])


def pipe(text, *command):
    return subprocess.run(command, input=text, stdout=subprocess.PIPE, text=True, check=True).stdout


HEAD = "tensor<1x?x64xf16>"
ATTENTION = f"""func.func @f(%x: {HEAD}) -> {HEAD} {{
  %o = softmax.attention %x, %x, %x : {HEAD}, {HEAD}, {HEAD} -> {HEAD}
  return %o : {HEAD}
}}"""
SOFTMAX = (root / "examples/softmax.mlir").read_text()
for source, x in [
    (SOFTMAX, np.float32([[1000, 1000]])),
    (ATTENTION, np.full((1, 3, 64), 0.5, "f2")),
]:
    for text in (source, f"module {{ module @inner {{\n{source} }} }}"):
        stock = pipe(pipe(text, "softmax-opt", "--softmax-to-nvvm=arch=sm_90a"), tools / "mlir-opt")
        found = run(stock, [x], "--explain", device="emulator", check=False)
        assert (found[0] == 0.5).all() and "#softmax." in found.printed, found.printed

lowered = pipe(SOFTMAX, "softmax-opt", "--softmax-to-llvm")
for code in (
    pipe(lowered, tools / "mlir-translate", "--mlir-to-llvmir"),
    pipe(SOFTMAX, "softmax-compile", "-", "--device=cpu", "--emit=llvm", "-o", "-"),
):
    with tempfile.TemporaryDirectory() as folder:
        flags = "--filetype=obj", "--relocation-model=pic", "-o", f"{folder}/f.o"
        pipe(code, tools / "llc", *flags)
        pipe("", "cc", "-shared", f"{folder}/f.o", runtime, "-lm", "-o", f"{folder}/f.so")
        function = ctypes.CDLL(f"{folder}/f.so").softmax_softmax
    x, y, sizes = np.full((2, 4), 1000, "f4"), np.zeros((2, 4), "f4"), np.int64([2, 4])
    workspace = np.zeros(1 << 18)
    tensors = [(ctypes.c_void_p * 3)(a.ctypes.data, sizes.ctypes.data, None) for a in (x, y)]
    assert function(*tensors, workspace.ctypes, ctypes.c_size_t(workspace.nbytes), None) == 0
    assert (y == 0.25).all()
