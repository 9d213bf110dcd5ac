// DEFINE: %{run} = softmax-run %s --device=cpu
// RUN: rm -rf %t && mkdir %t && cd %t

// RUN: not %{run} 2>&1 | FileCheck %s --check-prefix=WHICH
// WHICH: error: choose a function with --entry: found @one, @two

// RUN: not %{run} --entry=three 2>&1 | FileCheck %s --check-prefix=UNKNOWN
// UNKNOWN: error: expected a public function @three, but found @one, @two

// RUN: not %{run} --entry=two --input=[1] 2>&1 | FileCheck %s --check-prefix=FEW
// FEW: error: @two: expected 2 inputs, but found 1: argument 1, a tensor<?xf32>, has no --input

// RUN: not %{run} --entry=one --input=[1,2] --input=[1] 2>&1 | FileCheck %s --check-prefix=MANY
// MANY: error: @one: expected 1 input, but found 2

// RUN: not %{run} --entry=one --input=nowhere.npy 2>&1 | FileCheck %s --check-prefix=NO-FILE
// NO-FILE: error: argument 0 of @one (nowhere.npy): cannot read the file: No such file

// RUN: not %{run} --entry=two --input=[1,2] --input=[1,2,3] 2>&1 | FileCheck %s --check-prefix=SIZES
// RUN: not softmax-run %s --device=reference --entry=two --input=[1,2] --input=[1,2,3] 2>&1 | FileCheck %s --check-prefix=SIZES
// SIZES: error: {{input|operand}} 1: expected size 2 in dimension 0, but found 3

// RUN: not softmax-run nowhere.mlir 2>&1 | FileCheck %s --check-prefix=NO-SOURCE
// NO-SOURCE: error: cannot read 'nowhere.mlir'

// RUN: env CUDA_VISIBLE_DEVICES=-1 not softmax-run %s --entry=one --input=[1,2] --device=cuda 2>&1 | FileCheck %s --check-prefix=NO-GPU
// NO-GPU: error: no CUDA GPU is available

// RUN: env CUDA_VISIBLE_DEVICES=-1 softmax-run %s --entry=one --input=[1,1] --benchmark 2>&1 | FileCheck %s --check-prefix=AUTO
// AUTO: device: cpu; no CUDA GPU is available
// AUTO: [0.5, 0.5]
// AUTO: us per call, {{.*}} on cpu

// No file is touched unless all can be written, and the check has passed.
// RUN: echo old > a.npy
// RUN: not %{run} --entry=two --input=[1] --input=[1] --output=a.npy 2>&1 | FileCheck %s --check-prefix=OUTPUTS
// RUN: not %{run} --entry=two --input=[1] --input=[1] --output=a.npy --output=no/b.npy 2>&1 | FileCheck %s --check-prefix=FOLDER
// RUN: not %{run} --entry=two --input=[1] --input=[1] --output=a.npy --output=/dev/full 2>&1 | FileCheck %s --check-prefix=FULL
// RUN: not %{run} --entry=one --input=[1000,1] --skip=stabilize --check --output=a.npy
// RUN: grep -x old a.npy
// RUN: ls | count 1
// OUTPUTS: error: @two: expected 2 --output, one for each result, but found 1
// FOLDER: error: cannot write 'no/b.npy': there is no folder 'no'
// FULL: error: cannot write '/dev/full': No space left on device

func.func @one(%x: tensor<2xf32>) -> tensor<2xf32> {
  %y = softmax.softmax %x axis 0 : tensor<2xf32> -> tensor<2xf32>
  return %y : tensor<2xf32>
}

func.func @two(%x: tensor<?xf32>, %w: tensor<?xf32>) -> (tensor<?xf32>, tensor<?xf32>) {
  %y = softmax.rows axis 0 ins(%x, %w : tensor<?xf32>, tensor<?xf32>) outs(%x : tensor<?xf32>) {
  ^bb0(%s: f32, %t: f32):
    %p = arith.mulf %s, %t : f32
    softmax.yield %p : f32
  }
  return %y, %x : tensor<?xf32>, tensor<?xf32>
}
