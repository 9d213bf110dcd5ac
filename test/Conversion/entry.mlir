// RUN: softmax-opt %s --softmax-decompose --softmax-to-loops | FileCheck %s --implicit-check-not=memref.alloc
// RUN: softmax-opt %s --softmax-decompose --softmax-to-loops --softmax-to-loops | FileCheck %s

!matrix = tensor<4x100xf32>

// The third intermediate takes the place of the first, so two views serve.
// CHECK-LABEL: func @chain(
//  CHECK-SAME:     %[[WORKSPACE:[a-z0-9]+]]: memref<?xi8>
//  CHECK-SAME:     softmax.in_place = array<i64: 0, 0>
//       CHECK:   memref.view %[[WORKSPACE]][%c0]
//       CHECK:   memref.view %[[WORKSPACE]][%c1792]
//   CHECK-NOT:   memref.view
// CHECK-LABEL: func private @chain.workspace(
//       CHECK:   return %c3584
func.func @chain(%x: !matrix) -> !matrix {
  %a = softmax.softmax %x axis 0 : !matrix -> !matrix
  %b = softmax.softmax %a axis 1 : !matrix -> !matrix
  %c = softmax.softmax %b axis 0 : !matrix -> !matrix
  %d = softmax.softmax %c axis 1 : !matrix -> !matrix
  return %d : !matrix
}

// The first result is written while the input is still needed.
// CHECK-LABEL: func @two_readers(
//  CHECK-SAME:     softmax.in_place = array<i64: 0, 1>
func.func @two_readers(%x: !matrix) -> (!matrix, !matrix) {
  %a = softmax.softmax %x axis 0 : !matrix -> !matrix
  %b = softmax.softmax %x axis 1 : !matrix -> !matrix
  return %a, %b : !matrix, !matrix
}

// CHECK-LABEL: func @wider_result(
//  CHECK-SAME:     softmax.in_place = array<i64>
func.func @wider_result(%x: !matrix) -> tensor<4x100xf64> {
  %a = softmax.softmax %x axis 0 : !matrix -> tensor<4x100xf64>
  return %a : tensor<4x100xf64>
}

// CHECK-LABEL: func private @two_dynamic_inputs.sizes(
//  CHECK-SAME:     %[[X:[a-z0-9]+]]: memref<{{.+}}>, %[[W:[a-z0-9]+]]: memref
//   CHECK-DAG:   %[[N:.+]] = memref.dim %[[X]]
//   CHECK-DAG:   %[[M:.+]] = memref.dim %[[W]]
//       CHECK:   softmax.internal.expect_size %[[M]], %[[N]] input 1 dim 0
//       CHECK:   return %[[N]]
func.func @two_dynamic_inputs(%x: tensor<?xf32>, %w: tensor<?xf32>) -> tensor<?xf32> {
  %y = softmax.rows axis 0 ins(%x, %w : tensor<?xf32>, tensor<?xf32>) outs(%x : tensor<?xf32>) {
  ^bb0(%s: f32, %t: f32):
    %p = arith.mulf %s, %t : f32
    softmax.yield %p : f32
  }
  return %y : tensor<?xf32>
}
