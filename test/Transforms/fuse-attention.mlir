// RUN: softmax-opt %s --softmax-decompose | FileCheck %s

// CHECK-LABEL: func @transposes_a_bias_and_a_residual(
//  CHECK-SAME:     %[[Q:[a-z0-9]+]]: tensor<5x4x8xf16>, %[[K:[a-z0-9]+]]: tensor<7x2x8xf16>
//   CHECK-NOT:   {{linalg|softmax}}.
//       CHECK:   %[[HEADS:.+]] = tensor.expand_shape %[[Q]]
//   CHECK-NOT:   {{linalg|softmax}}.
//       CHECK:   softmax.rows axis 3 side [4, 5]
//   CHECK-DAG:     math.tanh
//   CHECK-DAG:     softmax.dot %arg{{[0-9]+}}, %arg{{[0-9]+}} : f16, f16
//       CHECK:     softmax.yield
//   CHECK-NOT:   {{linalg|softmax}}.
func.func @transposes_a_bias_and_a_residual(%q: tensor<5x4x8xf16>, %k: tensor<7x2x8xf16>,
    %b: tensor<5x7xf16>, %x: tensor<5x4x8xf16>) -> tensor<5x4x8xf16> {
  %qe = tensor.empty() : tensor<4x5x8xf16>
  %ke = tensor.empty() : tensor<2x7x8xf16>
  %oe = tensor.empty() : tensor<5x4x8xf16>
  %qt = linalg.transpose ins(%q : tensor<5x4x8xf16>) outs(%qe : tensor<4x5x8xf16>) permutation = [1, 0, 2]
  %kt = linalg.transpose ins(%k : tensor<7x2x8xf16>) outs(%ke : tensor<2x7x8xf16>) permutation = [1, 0, 2]
  %bias = math.tanh %b : tensor<5x7xf16>
  %o = softmax.attention %qt, %kt, %kt bias %bias
      : tensor<4x5x8xf16>, tensor<2x7x8xf16>, tensor<2x7x8xf16>, tensor<5x7xf16> -> tensor<4x5x8xf16>
  %ot = linalg.transpose ins(%o : tensor<4x5x8xf16>) outs(%oe : tensor<5x4x8xf16>) permutation = [1, 0, 2]
  %y = arith.addf %ot, %x : tensor<5x4x8xf16>
  return %y : tensor<5x4x8xf16>
}

// CHECK-LABEL: func @collapsed_batch(
//   CHECK-NOT:   tensor.collapse_shape
//       CHECK:   %[[Y:.+]] = softmax.rows axis 3 side [4, 5]
//       CHECK:   return %[[Y]]
func.func @collapsed_batch(%x: tensor<2x3x7x8xf32>) -> tensor<2x3x7x8xf32> {
  %q = tensor.collapse_shape %x [[0, 1], [2], [3]] : tensor<2x3x7x8xf32> into tensor<6x7x8xf32>
  %o = softmax.attention %q, %q, %q : tensor<6x7x8xf32>, tensor<6x7x8xf32>, tensor<6x7x8xf32> -> tensor<6x7x8xf32>
  %y = tensor.expand_shape %o [[0, 1], [2], [3]] output_shape [2, 3, 7, 8] : tensor<6x7x8xf32> into tensor<2x3x7x8xf32>
  return %y : tensor<2x3x7x8xf32>
}

// CHECK-LABEL: func @negative_collapsed_keys(
//       CHECK:   tensor.collapse_shape
//       CHECK:   softmax.rows axis 1 side [2, 3]
func.func @negative_collapsed_keys(%q: tensor<5x8xf32>, %x: tensor<2x3x8xf32>) -> tensor<5x8xf32> {
  %k = tensor.collapse_shape %x [[0, 1], [2]] : tensor<2x3x8xf32> into tensor<6x8xf32>
  %o = softmax.attention %q, %k, %k : tensor<5x8xf32>, tensor<6x8xf32>, tensor<6x8xf32> -> tensor<5x8xf32>
  return %o : tensor<5x8xf32>
}

// Queries and values are read as they are stored, also if they are constant.
// CHECK-LABEL: func @negative_computed_operands(
//   CHECK-DAG:   %[[ONES:.+]] = arith.constant dense<1.0
//   CHECK-DAG:   %[[V:.+]] = softmax.rows axes []
//       CHECK:   softmax.rows axis 1 side [2, 3] {{.*}} ins(%[[ONES]], %arg0, %[[V]] :
func.func @negative_computed_operands(%k: tensor<7x8xf32>) -> tensor<5x8xf32> {
  %q = arith.constant dense<1.0> : tensor<5x8xf32>
  %v = arith.negf %k : tensor<7x8xf32>
  %o = softmax.attention %q, %k, %v : tensor<5x8xf32>, tensor<7x8xf32>, tensor<7x8xf32> -> tensor<5x8xf32>
  return %o : tensor<5x8xf32>
}

// CHECK-LABEL: func @negative_softmax_as_the_bias(
//       CHECK:   softmax.rows axis 1 ins
//       CHECK:   softmax.rows axis 1 side [2, 3]
func.func @negative_softmax_as_the_bias(%q: tensor<7x8xf32>, %b: tensor<7x7xf32>) -> tensor<7x8xf32> {
  %bias = softmax.log_softmax %b axis 1 : tensor<7x7xf32> -> tensor<7x7xf32>
  %o = softmax.attention %q, %q, %q bias %bias
      : tensor<7x8xf32>, tensor<7x8xf32>, tensor<7x8xf32>, tensor<7x7xf32> -> tensor<7x8xf32>
  return %o : tensor<7x8xf32>
}

// CHECK-LABEL: func @only_the_logsumexp(
//       CHECK:   %[[Y:.+]] = softmax.rows axis 1 side [2, 3] {{.*}} outs(%{{.+}} : tensor<7xf32>)
//       CHECK:   return %[[Y]]
func.func @only_the_logsumexp(%q: tensor<7x8xf32>) -> tensor<7xf32> {
  %o, %l = softmax.attention %q, %q, %q
      : tensor<7x8xf32>, tensor<7x8xf32>, tensor<7x8xf32> -> tensor<7x8xf32>, tensor<7xf32>
  return %l : tensor<7xf32>
}
