// A label out of range fails softmax-run, which then writes no file.

// DEFINE: %{run} = not softmax-run %s --input=[[1,2,3],[1,2,3]] --input=[0,3] --output=%t/loss.npy
// RUN: rm -rf %t && mkdir %t
// RUN: %{run} --device=cpu 2>&1 >/dev/null | FileCheck %s
// RUN: %{run} --device=emulator 2>&1 >/dev/null | FileCheck %s
// RUN: %{run} --device=reference 2>&1 >/dev/null | FileCheck %s
// RUN: rmdir %t

// So does the IR that any pass leaves.
// DEFINE: %{rest} = not softmax-run - --input=[[1,2,3],[1,2,3]] --input=[0,3]
// RUN: softmax-opt %s --softmax-decompose --canonicalize --cse --softmax-raise --softmax-stabilize \
// RUN:   --softmax-fuse-online --canonicalize | %{rest} --device=cpu 2>&1 | FileCheck %s
// RUN: softmax-opt %s --softmax-decompose --softmax-to-loops --canonicalize \
// RUN:   | %{rest} --device=cpu 2>&1 | FileCheck %s
// RUN: softmax-opt %s --softmax-decompose --softmax-schedule --softmax-to-gpu --canonicalize \
// RUN:   | %{rest} --device=emulator 2>&1 | FileCheck %s
// RUN: softmax-opt %s --softmax-to-nvvm | %{rest} --device=emulator 2>&1 | FileCheck %s
// RUN: softmax-opt %s --softmax-to-linalg --canonicalize \
// RUN:   | %{rest} --device=cpu 2>&1 | FileCheck %s --check-prefix=LINALG

// CHECK: error: {{.*}}label out of range: 3 is not in [0, 3)
// LINALG: error: label out of range
func.func @f(%x: tensor<2x3xf32>, %labels: tensor<2xi64>) -> tensor<f32> {
  %loss = softmax.cross_entropy %x, %labels axis 1 : tensor<2x3xf32>, tensor<2xi64> -> tensor<f32>
  return %loss : tensor<f32>
}
