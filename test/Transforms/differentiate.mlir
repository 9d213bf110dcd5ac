// RUN: softmax-opt %s --split-input-file --verify-diagnostics --softmax-differentiate | FileCheck %s

// CHECK-LABEL: func @loss(
// CHECK-LABEL: func @loss_gradient(
//  CHECK-SAME:     %{{.+}}: tensor<4x9xf32>, %{{.+}}: tensor<4xi32>, %{{.+}}: tensor<4xf32>) -> tensor<4x9xf32>
//       CHECK:   softmax.rows axis 1
//       CHECK:     softmax.check_index
//   CHECK-NOT:   softmax.rows
//       CHECK:   return
func.func @loss(%x: tensor<4x9xf32>, %labels: tensor<4xi32>) -> tensor<4xf32> {
  %y = softmax.cross_entropy %x, %labels axis 1 reduction none
      : tensor<4x9xf32>, tensor<4xi32> -> tensor<4xf32>
  return %y : tensor<4xf32>
}

// -----

// A maximum that cancels has no gradient, so nothing counts its ties.
// CHECK-LABEL: func @shifted_gradient(
//   CHECK-NOT:   arith.cmpf
//       CHECK:   return
func.func @shifted(%x: tensor<4x9xf32>) -> tensor<4xf32> {
  %init = tensor.empty() : tensor<4xf32>
  %y = softmax.rows axis 1 ins(%x : tensor<4x9xf32>) outs(%init : tensor<4xf32>) {
  ^bb0(%s: f32):
    %m = softmax.max %s : f32
    %d = arith.subf %s, %m : f32
    %e = math.exp %d : f32
    %l = softmax.sum %e : f32
    %g = math.log %l : f32
    %r = arith.addf %g, %m : f32
    softmax.yield %r : f32
  }
  return %y : tensor<4xf32>
}

// -----

!q = tensor<5x8xf32>
!kv = tensor<7x8xf32>
!row = tensor<5xf32>

// CHECK-LABEL: func @result_is_a_sum(
//   CHECK-NOT:   softmax.max
//       CHECK:   return
func.func @result_is_a_sum(%q: !q, %k: !kv, %old: !q, %m: !row, %l: !row, %do: !q) -> !q {
  %o = softmax.rows axis 1 side [2, 3]
      maps [affine_map<(i, j, d, f) -> (i, d)>, affine_map<(i, j, d, f) -> (j, d)>,
            affine_map<(i, j, d, f) -> (j, f)>, affine_map<(i, j, d, f) -> (i, f)>]
      ins(%q, %k, %k : !q, !kv, !kv) outs(%q : !q) {
  ^bb0(%x: f32, %y: f32, %v: f32):
    %s = softmax.dot %x, %y : f32, f32 -> f32
    %e = math.exp %s : f32
    %total = softmax.sum %e : f32
    %p = arith.divf %e, %total : f32
    %term = arith.mulf %p, %v : f32
    %mean = softmax.sum %term : f32
    softmax.yield %mean : f32
  }
  %dq = softmax.gradient %o by %do for %q saved(%old, %m, %l : !q, !row, !row) : !q -> !q
  return %dq : !q
}

// -----

!q = tensor<5x8xbf16>
!kv = tensor<7x8xbf16>
!row = tensor<5xf32>

// With what was saved, no maximum is taken again, and no tensor holds the scores.
// CHECK-LABEL: func @backward(
//   CHECK-NOT:   {{softmax.max|5x7|7x5}}
//       CHECK:   softmax.rows axis 1 side [2, 3]
//   CHECK-NOT:   {{softmax.max|5x7|7x5}}
//       CHECK:   softmax.rows axis 0 side [2, 3]
//   CHECK-NOT:   {{softmax.max|5x7|7x5}}
//       CHECK:   return
func.func @backward(%q: !q, %k: !kv, %v: !kv, %old: !q, %m: !row, %l: !row, %do: !q)
    -> (!q, !kv, !kv) {
  %o = softmax.attention %q, %k, %v : !q, !kv, !kv -> !q
  %d:3 = softmax.gradient %o by %do for %q, %k, %v saved(%old, %m, %l : !q, !row, !row)
      : !q -> !q, !kv, !kv
  return %d#0, %d#1, %d#2 : !q, !kv, !kv
}

// -----

func.func @saved(%q: tensor<5x8xf32>) -> tensor<5xf32> {
  %o = softmax.attention %q, %q, %q : tensor<5x8xf32>, tensor<5x8xf32>, tensor<5x8xf32> -> tensor<5x8xf32>
  // expected-error @below {{expects the saved tensors to be ('tensor<5x8xf32>', 'tensor<5xf32>', 'tensor<5xf32>')}}
  %m = softmax.saved %o : tensor<5x8xf32> -> tensor<5xf32>
  return %m : tensor<5xf32>
}

// -----

func.func @branch(%x: tensor<4xf32>, %c: i1) -> tensor<4xf32> {
  // expected-error @below {{cannot differentiate scf.if}}
  %y = scf.if %c -> tensor<4xf32> {
    %e = math.exp %x : tensor<4xf32>
    scf.yield %e : tensor<4xf32>
  } else {
    scf.yield %x : tensor<4xf32>
  }
  return %y : tensor<4xf32>
}

// -----

// expected-error @below {{cannot add @f_gradient: the name is taken}}
func.func @f(%x: tensor<4xf32>) -> tensor<4xf32> {
  return %x : tensor<4xf32>
}
func.func private @f_gradient()

// -----

func.func @inner(%x: tensor<4xf32>) -> tensor<4xf32> {
  %y = math.exp %x : tensor<4xf32>
  // expected-error @below {{expects input 0 to be an argument}}
  %d = softmax.gradient %y by %x for %y : tensor<4xf32> -> tensor<4xf32>
  return %d : tensor<4xf32>
}

// -----

func.func @nothing(%x: tensor<4xf32>) {
  // expected-error @below {{expects at least one output and one input}}
  "softmax.gradient"(%x, %x) <{operandSegmentSizes = array<i32: 1, 1, 0, 0>}> : (tensor<4xf32>, tensor<4xf32>) -> ()
  return
}
