// RUN: softmax-opt %s --softmax-stabilize -o %t --verify-diagnostics
// RUN: FileCheck %s < %t
// RUN: softmax-opt %t --softmax-stabilize | diff %t -

!row = tensor<8xf32>
!half = tensor<4xf32>
!square = tensor<4x4xf32>

// CHECK-LABEL: func @a_slice_moves_the_exponent(
//   CHECK-NOT:   math.exp
//       CHECK:   tensor.extract_slice %arg0
//   CHECK-NOT:   math.{{exp|log}}
//       CHECK:   return
func.func @a_slice_moves_the_exponent(%x: !row) -> !half {
  %e = math.exp %x : !row
  %part = tensor.extract_slice %e[2] [4] [1] : !row to !half
  %y = math.log %part : !half
  return %y : !half
}

// CHECK-LABEL: func @a_scatter_takes_each_segments_maximum(
//       CHECK:   %[[TOP:.+]] = softmax.foreign "segments" maximizes (%{{.+}}, %arg0
//       CHECK:   %[[BACK:.+]] = softmax.foreign "segments" gathers (%[[TOP]]
//       CHECK:   %[[SHARES:.+]] = softmax.rows {{.*}} ins(%arg0, %[[BACK]]
//       CHECK:   softmax.foreign "segments" adds (%{{.+}}, %[[SHARES]]
func.func @a_scatter_takes_each_segments_maximum(%x: !row, %places: tensor<8xi64>) -> !half {
  %zeros = arith.constant dense<0.0> : !half
  %e = math.exp %x : !row
  %sums = softmax.foreign "segments" adds (%zeros, %e : !half, !row)
      with (%places : tensor<8xi64>) outs(%zeros : !half) -> !half
  %y = math.log %sums : !half
  return %y : !half
}

// CHECK-LABEL: func @a_running_sum_adds_logarithms(
//       CHECK:   softmax.foreign "cumsum" scans_logarithms (%{{.+}} : tensor<8xf64>)
func.func @a_running_sum_adds_logarithms(%x: !row) -> !row {
  %e = math.exp %x : !row
  %sums = softmax.foreign "cumsum" scans (%e : !row) outs(%x : !row) -> !row
  %y = math.log %sums : !row
  return %y : !row
}

// CHECK-LABEL: func @a_running_product_adds_logarithms(
//       CHECK:   softmax.foreign "cumprod" sums (%{{.+}} : tensor<8xf64>)
func.func @a_running_product_adds_logarithms(%x: !row) -> !row {
  %e = math.exp %x : !row
  %products = softmax.foreign "cumprod" multiplies (%e : !row) outs(%x : !row) -> !row
  %y = math.log %products : !row
  return %y : !row
}

// CHECK-LABEL: func @so_does_a_reduction(
//   CHECK-NOT:   linalg.reduce
//       CHECK:   softmax.sum %{{.+}} : f64
func.func @so_does_a_reduction(%x: !row) -> tensor<f32> {
  %one = arith.constant dense<1.0> : tensor<f32>
  %e = math.exp %x : !row
  %product = linalg.reduce {arith.mulf} ins(%e : !row) outs(%one : tensor<f32>) dimensions = [0]
  return %product : tensor<f32>
}

// CHECK-LABEL: func @a_product_of_exponentials_takes_a_maximum_for_each_result(
//   CHECK-NOT:   linalg.matmul
//       CHECK:   ^bb0(%[[A:.+]]: f32, %[[B:.+]]: f32):
//       CHECK:   %[[SCORE:.+]] = arith.addf %[[A]], %[[B]]
//       CHECK:   softmax.max %[[SCORE]]
func.func @a_product_of_exponentials_takes_a_maximum_for_each_result(%a: !square, %b: !square) -> !square {
  %zeros = arith.constant dense<0.0> : !square
  %ea = math.exp %a : !square
  %eb = math.exp %b : !square
  %product = linalg.matmul ins(%ea, %eb : !square, !square) outs(%zeros : !square) -> !square
  %y = math.log %product : !square
  return %y : !square
}

// CHECK-LABEL: func @negative_silu(
//   CHECK-NOT:   softmax.rows
//       CHECK:   return
func.func @negative_silu(%x: !row) -> !row {
  %one = arith.constant dense<1.0> : !row
  %negated = arith.negf %x : !row
  %e = math.exp %negated : !row
  %sum = arith.addf %e, %one : !row
  %y = arith.divf %x, %sum : !row
  return %y : !row
}
