// RUN: softmax-opt %s --canonicalize --cse --loop-invariant-code-motion | FileCheck %s

// The sum of a constant is not that constant, and an empty row has no maximum.
// CHECK-LABEL: func @reductions_of_an_invariant_stay(
//       CHECK:   %[[ONE:.+]] = arith.constant 1.0
//       CHECK:   softmax.rows
//   CHECK-DAG:     %[[N:.+]] = softmax.sum %[[ONE]]
//   CHECK-DAG:     %[[M:.+]] = softmax.max %[[ONE]]
//       CHECK:     arith.addf %[[N]], %[[M]]
func.func @reductions_of_an_invariant_stay(%x: tensor<4x?xf32>, %o: tensor<4xf32>) -> tensor<4xf32> {
  %0 = softmax.rows axis 1 ins(%x : tensor<4x?xf32>) outs(%o : tensor<4xf32>) {
  ^bb0(%s: f32):
    %one = arith.constant 1.0 : f32
    %n = softmax.sum %one : f32
    %m = softmax.max %one : f32
    %r = arith.addf %n, %m : f32
    softmax.yield %r : f32
  }
  return %0 : tensor<4xf32>
}

// CHECK-LABEL: func @only_programs_on_memrefs_have_effects(
//   CHECK-NOT:   tensor<4xf32>)
//       CHECK:   softmax.rows axis 0 ins(%{{.+}} : memref<4xf32>)
func.func @only_programs_on_memrefs_have_effects(%x: tensor<4xf32>, %m: memref<4xf32>) {
  %0 = softmax.rows axis 0 ins(%x : tensor<4xf32>) outs(%x : tensor<4xf32>) {
  ^bb0(%s: f32):
    softmax.yield %s : f32
  }
  softmax.rows axis 0 ins(%m : memref<4xf32>) outs(%m : memref<4xf32>) {
  ^bb0(%s: f32):
    softmax.yield %s : f32
  }
  return
}
