// REQUIRES: stock-mlir-opt
// DEFINE: %{dialect} = --load-dialect-plugin=%build/lib/SoftmaxPlugin.so
// DEFINE: %{passes} = --load-pass-plugin=%build/lib/SoftmaxPlugin.so
// DEFINE: %{opt} = %llvm_tools/mlir-opt %s

// RUN: not %{opt} 2>&1 | FileCheck %s --check-prefix=WITHOUT
// WITHOUT: Dialect `softmax' not found

// RUN: %{opt} %{dialect} --pass-pipeline='builtin.module(softmax-decompose,softmax-stabilize,softmax-fuse-online)' | FileCheck %s
//      CHECK: softmax.rows
// CHECK-NEXT: ^bb0(%[[S:[a-z0-9_]+]]: f32
//      CHECK:   softmax.online_sum %[[S]]

// Both flags may be given, and the whole pipeline does what it does in softmax-opt.
// RUN: softmax-opt %s --softmax-to-nvvm=arch=sm_80 -o %t
// RUN: %{opt} %{dialect} %{passes} --pass-pipeline='builtin.module(softmax-to-nvvm{arch=sm_80})' | diff - %t

// Input without our ops needs only the passes.
// RUN: %llvm_tools/mlir-opt %S/Inputs/linalg.mlir %{passes} --pass-pipeline='builtin.module(softmax-raise,softmax-decompose)' \
// RUN:   | FileCheck %s --check-prefix=RAISED --implicit-check-not=linalg.softmax
// RAISED: softmax.rows

func.func @softmax(%x: tensor<8x100xf32>) -> tensor<8x100xf32> {
  %y = softmax.softmax %x axis 1 : tensor<8x100xf32> -> tensor<8x100xf32>
  return %y : tensor<8x100xf32>
}
