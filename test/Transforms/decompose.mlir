// RUN: softmax-opt %s --softmax-decompose | FileCheck %s

// CHECK-LABEL: func @as_written(
//  CHECK-SAME:     %[[X:.+]]: tensor<?x8xf32>
//       CHECK:   %[[ROWS:.+]] = tensor.dim %[[X]]
//       CHECK:   %[[INIT:.+]] = tensor.empty(%[[ROWS]])
//       CHECK:   %[[Y:.+]] = softmax.rows axis 1 ins(%[[X]] : {{.+}}) outs(%[[INIT]] :
//  CHECK-NEXT:   ^bb0(%[[S:.+]]: f32):
//  CHECK-NEXT:     %[[E:.+]] = math.exp %[[S]]
//  CHECK-NEXT:     %[[L:.+]] = softmax.sum %[[E]]
//  CHECK-NEXT:     %[[P:.+]] = arith.divf %[[E]], %[[L]]
//  CHECK-NEXT:     softmax.yield %[[P]]
//       CHECK:   return %[[Y]]
func.func @as_written(%x: tensor<?x8xf32>) -> tensor<?x8xf32> {
  %y = softmax.softmax %x axis -1 : tensor<?x8xf32> -> tensor<?x8xf32>
  return %y : tensor<?x8xf32>
}

// CHECK-LABEL: func @halves_compute_in_f32(
//       CHECK:   softmax.rows axis 0
//       CHECK:     %[[S:.+]] = arith.extf %{{.+}} : f16 to f32
//       CHECK:     math.exp %[[S]] : f32
//       CHECK:     %[[P:.+]] = arith.truncf %{{.+}} : f32 to bf16
//       CHECK:     softmax.yield %[[P]]
func.func @halves_compute_in_f32(%x: tensor<4x8xf16>) -> tensor<4x8xbf16> {
  %y = softmax.softmax %x axis 0 : tensor<4x8xf16> -> tensor<4x8xbf16>
  return %y : tensor<4x8xbf16>
}

// CHECK-LABEL: func @an_f64_result_computes_in_f64(
//       CHECK:   softmax.rows axes []
//       CHECK:     softmax.sum %{{.+}} : f64
func.func @an_f64_result_computes_in_f64(%x: tensor<f32>) -> tensor<f64> {
  %y = softmax.softmax %x axis 0 : tensor<f32> -> tensor<f64>
  return %y : tensor<f64>
}
