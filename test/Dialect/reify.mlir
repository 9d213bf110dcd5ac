// RUN: softmax-opt %s --resolve-ranked-shaped-type-result-dims \
// RUN:   | FileCheck %s --implicit-check-not=softmax.

// CHECK-LABEL: func @per_row(
//  CHECK-SAME:     %[[X:.+]]: tensor<?x?x?xf32>
//       CHECK:   %[[SIZE:.+]] = tensor.dim %[[X]], %c2
//       CHECK:   return %[[SIZE]]
func.func @per_row(%x: tensor<?x?x?xf32>) -> index {
  %c1 = arith.constant 1 : index
  %y = softmax.logsumexp %x axis -2 : tensor<?x?x?xf32> -> tensor<?x?xf32>
  %size = tensor.dim %y, %c1 : tensor<?x?xf32>
  return %size : index
}

// CHECK-LABEL: func @k_and_a_size_that_another_operand_has(
//       CHECK:   return %c5, %c3
func.func @k_and_a_size_that_another_operand_has(%x: tensor<?x?xf32>, %t: tensor<5xf32>)
    -> (index, index) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %p, %i = softmax.topk %x axis 1 k 3 temperature %t
      : tensor<?x?xf32>, tensor<5xf32> -> tensor<?x?xf32>, tensor<?x?xi64>
  %rows = tensor.dim %p, %c0 : tensor<?x?xf32>
  %k = tensor.dim %i, %c1 : tensor<?x?xi64>
  return %rows, %k : index, index
}

// CHECK-LABEL: func @second_result(
//  CHECK-SAME:     %[[X:[^:]+]]: tensor<?x?xf32>
//       CHECK:   %[[SIZE:.+]] = tensor.dim %[[X]], %c1
//       CHECK:   return %[[SIZE]]
func.func @second_result(%x: tensor<?x?xf32>, %labels: tensor<?xi64>) -> index {
  %c1 = arith.constant 1 : index
  %loss, %dx = softmax.cross_entropy_with_grad %x, %labels axis 1
      : tensor<?x?xf32>, tensor<?xi64> -> tensor<f32>, tensor<?x?xf32>
  %size = tensor.dim %dx, %c1 : tensor<?x?xf32>
  return %size : index
}

// CHECK-LABEL: func @row_program(
//  CHECK-SAME:     %[[INIT:[^:, ]+]]: tensor<?xf32>
//       CHECK:   %[[SIZE:.+]] = tensor.dim %[[INIT]], %c0
//       CHECK:   return %[[SIZE]]
func.func @row_program(%x: tensor<?x?xf32>, %init: tensor<?xf32>) -> index {
  %c0 = arith.constant 0 : index
  %y = softmax.rows axis 1 ins(%x : tensor<?x?xf32>) outs(%init : tensor<?xf32>) {
  ^bb0(%s: f32):
    %m = softmax.max %s : f32
    softmax.yield %m : f32
  }
  %size = tensor.dim %y, %c0 : tensor<?xf32>
  return %size : index
}

// CHECK-LABEL: func @attention(
//  CHECK-SAME:     %[[Q:[^:]+]]: tensor<?x?x8xf32>
//   CHECK-DAG:   %[[HEADS:.+]] = tensor.dim %[[Q]], %c0
//   CHECK-DAG:   %[[QUERIES:.+]] = tensor.dim %[[Q]], %c1
//       CHECK:   return %[[HEADS]], %[[QUERIES]], %c3
func.func @attention(%q: tensor<?x?x8xf32>, %k: tensor<2x?x8xf32>, %v: tensor<2x?x3xf32>)
    -> (index, index, index) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c2 = arith.constant 2 : index
  %o, %l = softmax.attention %q, %k, %v
      : tensor<?x?x8xf32>, tensor<2x?x8xf32>, tensor<2x?x3xf32> -> tensor<?x?x?xf32>, tensor<?x?xf32>
  %heads = tensor.dim %o, %c0 : tensor<?x?x?xf32>
  %queries = tensor.dim %l, %c1 : tensor<?x?xf32>
  %features = tensor.dim %o, %c2 : tensor<?x?x?xf32>
  return %heads, %queries, %features : index, index, index
}
