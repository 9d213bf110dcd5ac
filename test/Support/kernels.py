"""Runs a kernel written by hand, on one block, from a 64x64 f16 input to a 128x4 f32 result."""

import re

import numpy as np
from harness import run

INPUT = np.random.default_rng(0).integers(-8, 9, (64, 64)).astype("f2")
SHARED, GLOBAL = "!llvm.ptr<3>", "!llvm.ptr<1>"

# A body has the thread's number %t, the tensors %x and %y, and the map %map of %x. Numbers such as
# %c7, %cm7 (minus 7) and %w7 (an i64), and places in shared memory such as %s7, define themselves.
MODULE = """
!x = memref<64x64xf16, strided<[?, ?], offset: ?>>
!y = memref<128x4xf32, strided<[?, ?], offset: ?>>
module attributes {gpu.container_module} {
  gpu.module @kernels [#nvvm.target<chip = "CHIP", features = "+ptx80">] {
    llvm.mlir.global external @tiles() {addr_space = 3 : i32, alignment = 1024}
        : !llvm.array<0 x i8>
    gpu.func @k(%map: !llvm.ptr, %x: !llvm.ptr<1>, %y: !llvm.ptr<1>) kernel
        attributes {nvvm.maxnreg = 128 : i32, softmax.tensor_maps = 1} {
      %shared = llvm.mlir.addressof @tiles : !llvm.ptr<3>
      %thread = gpu.thread_id x
      %t = arith.index_cast %thread : index to i32
      %first = arith.cmpi eq, %t, %c0 : i32
      BODY
      gpu.return
    }
  }
  func.func @f(%in: !x, %out: !y, %workspace: memref<?xi8>) attributes {
      softmax.in_place = array<i64>, softmax.sizes = @f.sizes, softmax.workspace = @f.workspace,
      softmax.signature = (tensor<64x64xf16>) -> tensor<128x4xf32>} {
    %0 = memref.extract_aligned_pointer_as_index %in : !x -> index
    %1 = memref.extract_aligned_pointer_as_index %out : !y -> index
    %from = arith.index_cast %0 : index to i64
    %to = arith.index_cast %1 : index to i64
    %x = llvm.inttoptr %from : i64 to !llvm.ptr<1>
    %y = llvm.inttoptr %to : i64 to !llvm.ptr<1>
    %map = softmax.internal.tensor_map %from[%w64, %w64] [%w128] rows 64 : !llvm.ptr
    gpu.launch_func @kernels::@k blocks in (%w1, %w1, %w1) threads in (%wTHREADS, %w1, %w1) : i64
        dynamic_shared_memory_size %c8208
        args(%map : !llvm.ptr, %x : !llvm.ptr<1>, %y : !llvm.ptr<1>)
    return
  }
  func.func private @f.workspace(%in: !x, %out: !y) -> index {
    %0 = arith.constant 0 : index
    return %0 : index
  }
  func.func private @f.sizes(%in: !x) -> (index, index) {
    %0 = arith.constant 128 : index
    %1 = arith.constant 4 : index
    return %0, %1 : index, index
  }
}"""


def define_numbers(text, before):
    lines = []
    for kind, minus, number in sorted(set(re.findall(r"%([cws])(m?)(\d+)\b", text))):
        value = {
            "c": f"arith.constant {'-' * len(minus)}{number} : i32",
            "w": f"arith.constant {number} : i64",
            "s": f"llvm.getelementptr %shared[{number}] : ({SHARED}) -> {SHARED}, i8",
        }
        lines.append(f"%{kind}{minus}{number} = {value[kind]}\n")
    return text.replace(before, "".join(lines) + before)


def write_module(body, threads, chip="sm_90a"):
    text = MODULE.replace("THREADS", str(threads)).replace("CHIP", chip)
    return text.replace("BODY", body)


def run_module(text, *edits, **options):
    """Runs `text`, after replacing in turn the first of each pair in `edits` by the second."""
    for old, new in zip(edits[::2], edits[1::2], strict=True):
        assert old in text, old
        text = text.replace(old, new, 1)
    device, func, host = text.partition("func.func")
    text = define_numbers(device, "%thread =") + func + define_numbers(host, "%from =")
    return run(text, [INPUT], check=False, **options)[0]
