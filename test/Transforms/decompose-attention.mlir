// RUN: softmax-opt %s --softmax-decompose | FileCheck %s

//   CHECK-DAG: #[[$Q:.+]] = affine_map<(d0, d1, d2, d3) -> (d0, d2)>
//   CHECK-DAG: #[[$K:.+]] = affine_map<(d0, d1, d2, d3) -> (d1, d2)>
//   CHECK-DAG: #[[$V:.+]] = affine_map<(d0, d1, d2, d3) -> (d1, d3)>
//   CHECK-DAG: #[[$O:.+]] = affine_map<(d0, d1, d2, d3) -> (d0, d3)>
//   CHECK-DAG: #[[$SHARED:.+]] = affine_map<(d0, d1, d2, d3, d4) -> (0, d2, d3)>
//   CHECK-DAG: #[[$GROUPED:.+]] = affine_map<(d0, d1, d2, d3, d4, d5) -> (d0, d3, d4)>

// CHECK-LABEL: func @textbook(
//       CHECK:   softmax.rows axis 1 side [2, 3] maps [#[[$Q]], #[[$K]], #[[$V]], #[[$O]],
//       CHECK:   ^bb0(%[[Q:.+]]: f16, %[[K:.+]]: f16, %[[V:.+]]: f16):
//   CHECK-DAG:     %[[WIDE:.+]] = arith.extf %[[V]]
//   CHECK-DAG:     %[[DOT:.+]] = softmax.dot %[[Q]], %[[K]] : f16, f16 -> f32
//   CHECK-DAG:     %[[SCALE:.+]] = arith.constant 2.500000e-01
//       CHECK:     %[[S:.+]] = arith.mulf %[[DOT]], %[[SCALE]]
//       CHECK:     %[[E:.+]] = math.exp %[[S]]
//       CHECK:     %[[L:.+]] = softmax.sum %[[E]]
//       CHECK:     %[[P:.+]] = arith.divf %[[E]], %[[L]]
//       CHECK:     %[[TERM:.+]] = arith.mulf %[[P]], %[[WIDE]]
//       CHECK:     %[[MEAN:.+]] = softmax.sum %[[TERM]]
//       CHECK:     %[[BLIND:.+]] = arith.cmpf oeq, %[[L]], %[[ZERO:.+]] :
//       CHECK:     arith.select %[[BLIND]], %[[ZERO]], %[[MEAN]]
//       CHECK:     math.log %[[L]]
func.func @textbook(%q: tensor<5x16xf16>, %k: tensor<7x16xf16>, %v: tensor<7x3xf16>)
    -> (tensor<5x3xf16>, tensor<5xf32>) {
  %o, %l = softmax.attention %q, %k, %v
      : tensor<5x16xf16>, tensor<7x16xf16>, tensor<7x3xf16> -> tensor<5x3xf16>, tensor<5xf32>
  return %o, %l : tensor<5x3xf16>, tensor<5xf32>
}

// CHECK-LABEL: func @one_key_head_needs_no_split(
//   CHECK-NOT:   expand_shape
//       CHECK:   softmax.rows axis 2 side [3, 4] maps [#{{[^,]+}}, #[[$SHARED]],
func.func @one_key_head_needs_no_split(%q: tensor<?x5x8xf32>, %k: tensor<1x7x8xf32>)
    -> tensor<?x5x8xf32> {
  %o = softmax.attention %q, %k, %k
      : tensor<?x5x8xf32>, tensor<1x7x8xf32>, tensor<1x7x8xf32> -> tensor<?x5x8xf32>
  return %o : tensor<?x5x8xf32>
}

// CHECK-LABEL: func @equal_heads_need_no_split(
//   CHECK-NOT:   expand_shape
//       CHECK:   softmax.rows axis 2 side [3, 4]
func.func @equal_heads_need_no_split(%x: tensor<4x5x8xf32>) -> tensor<4x5x8xf32> {
  %o = softmax.attention %x, %x, %x
      : tensor<4x5x8xf32>, tensor<4x5x8xf32>, tensor<4x5x8xf32> -> tensor<4x5x8xf32>
  return %o : tensor<4x5x8xf32>
}

// CHECK-LABEL: func @grouped_heads(
//  CHECK-SAME:     %[[Q:[^:]+]]: tensor<6x5x8xf32>, %[[K:[^:]+]]: tensor<2x7x8xf32>, %[[B:[^:]+]]:
//       CHECK:   %[[QS:.+]] = tensor.expand_shape %[[Q]] {{.*}} into tensor<2x3x5x8xf32>
//       CHECK:   %[[BS:.+]] = tensor.expand_shape %[[B]] {{.*}} into tensor<2x3x1x7xf32>
//       CHECK:   %[[O:.+]] = softmax.rows axis 3 side [4, 5] maps [#{{[^,]+}}, #[[$GROUPED]],
//  CHECK-SAME:     ins(%[[QS]], %[[K]], %[[K]], %[[BS]] :
//       CHECK:   %[[R:.+]] = tensor.collapse_shape %[[O]]
//       CHECK:   return %[[R]]
func.func @grouped_heads(%q: tensor<6x5x8xf32>, %k: tensor<2x7x8xf32>, %b: tensor<6x1x7xf32>)
    -> tensor<6x5x8xf32> {
  %o = softmax.attention %q, %k, %k bias %b
      : tensor<6x5x8xf32>, tensor<2x7x8xf32>, tensor<2x7x8xf32>, tensor<6x1x7xf32>
      -> tensor<6x5x8xf32>
  return %o : tensor<6x5x8xf32>
}

// CHECK-LABEL: func @bounds_are_apart_from_the_mask(
//       CHECK:   ^bb0(%{{.+}}: f32, %{{.+}}: f32, %[[V:.+]]: f32, %{{.+}}: i32, %[[MASK:.+]]: i1):
//       CHECK:     %[[DOT:.+]] = softmax.dot
//       CHECK:     %[[J:.+]] = softmax.index 1
//       CHECK:     %[[VALID:.+]] = arith.cmpi slt, %[[J]],
//       CHECK:     %[[PAST:.+]] = arith.cmpi sle, %[[J]],
//       CHECK:     %[[NEAR:.+]] = arith.cmpi sge, %[[J]],
//       CHECK:     %[[WINDOW:.+]] = arith.andi %[[PAST]], %[[NEAR]]
//       CHECK:     %[[BOUNDS:.+]] = arith.andi %[[VALID]], %[[WINDOW]]
//       CHECK:     %[[MASKED:.+]] = arith.select %[[MASK]], %[[DOT]],
//       CHECK:     arith.select %[[BOUNDS]], %[[MASKED]],
//       CHECK:     arith.select %[[VALID]], %[[V]],
func.func @bounds_are_apart_from_the_mask(%x: tensor<5x8xf32>, %m: tensor<5xi1>, %n: tensor<i32>)
    -> tensor<5x8xf32> {
  %o = softmax.attention %x, %x, %x mask %m lengths %n scale 1.0 causal window_left 2
      : tensor<5x8xf32>, tensor<5x8xf32>, tensor<5x8xf32>, tensor<5xi1>, tensor<i32>
      -> tensor<5x8xf32>
  return %o : tensor<5x8xf32>
}
