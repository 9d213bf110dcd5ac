// RUN: softmax-opt %s --one-shot-bufferize=bufferize-function-boundaries --canonicalize \
// RUN:   | FileCheck %s --implicit-check-not=tensor --implicit-check-not=memref.copy

// CHECK-LABEL: func @named_op_becomes_stable(
//  CHECK-SAME:     %[[X:.+]]: memref<?x8xf32
//       CHECK:   %[[ROWS:.+]] = memref.dim %[[X]], %c0
//       CHECK:   %[[Y:.+]] = memref.alloc(%[[ROWS]])
//       CHECK:   softmax.rows axis 1 ins(%[[X]] : {{.+}}) outs(%[[Y]] :
//       CHECK:     softmax.max
//       CHECK:   return %[[Y]]
func.func @named_op_becomes_stable(%x: tensor<?x8xf32>) -> tensor<?x8xf32> {
  %y = softmax.softmax %x axis 1 : tensor<?x8xf32> -> tensor<?x8xf32>
  return %y : tensor<?x8xf32>
}

// CHECK-LABEL: func @row_program_writes_its_destination(
//  CHECK-SAME:     %[[X:[^:]+]]: memref<4x8xf32{{.*}}, %[[INIT:.+]]: memref<4xf32
//   CHECK-NOT:   memref.alloc
//       CHECK:   softmax.rows axis 1 ins(%[[X]] : {{.+}}) outs(%[[INIT]] :
func.func @row_program_writes_its_destination(%x: tensor<4x8xf32>, %init: tensor<4xf32>)
    -> tensor<4xf32> {
  %y = softmax.rows axis 1 ins(%x : tensor<4x8xf32>) outs(%init : tensor<4xf32>) {
  ^bb0(%s: f32):
    %m = softmax.max %s : f32
    softmax.yield %m : f32
  }
  return %y : tensor<4xf32>
}

// The input is still to be read, so the fill may not overwrite it.
// CHECK-LABEL: func @named_op_reads_its_operands(
//  CHECK-SAME:     %[[X:[^:]+]]: memref<4x8xf32
//       CHECK:   %[[OTHER:.+]] = memref.alloc
//       CHECK:   linalg.fill {{.+}} outs(%[[OTHER]] :
//       CHECK:   softmax.rows axis 1 ins(%[[X]] :
func.func @named_op_reads_its_operands(%x: tensor<4x8xf32>, %c: f32)
    -> (tensor<4x8xf32>, tensor<4xf32>) {
  %filled = linalg.fill ins(%c : f32) outs(%x : tensor<4x8xf32>) -> tensor<4x8xf32>
  %y = softmax.logsumexp %x axis 1 : tensor<4x8xf32> -> tensor<4xf32>
  return %filled, %y : tensor<4x8xf32>, tensor<4xf32>
}
