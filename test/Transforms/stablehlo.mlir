// RUN: softmax-opt %s --split-input-file --softmax-outline | FileCheck %s
// RUN: softmax-opt %s --split-input-file -o %t
// RUN: softmax-opt %t --split-input-file | diff %t -

// The matmul and the op that has no lowering come back as they were written.
// CHECK-LABEL: func private @main_softmax_0(
//       CHECK:   softmax.max
// CHECK-LABEL: func @main(
//  CHECK-NEXT:   %[[S:.+]] = stablehlo.dot_general %arg0, %arg1, contracting_dims = [1] x [0], precision = [HIGHEST, DEFAULT] : (tensor<2x3xf32>, tensor<3x4xf32>) -> tensor<2x4xf32>
//  CHECK-NEXT:   %[[Y:.+]] = call @main_softmax_0(%[[S]])
//  CHECK-NEXT:   %[[Z:.+]] = stablehlo.custom_call @theirs(%[[Y]]) {api_version = 2 : i32} : (tensor<2xf32>) -> tensor<2xui8>
//  CHECK-NEXT:   return %[[Z]]
func.func @main(%x: tensor<2x3xf32>, %w: tensor<3x4xf32>) -> tensor<2xui8> {
  %s = stablehlo.dot_general %x, %w, contracting_dims = [1] x [0], precision = [HIGHEST, DEFAULT] : (tensor<2x3xf32>, tensor<3x4xf32>) -> tensor<2x4xf32>
  %e = call @helper(%s) : (tensor<2x4xf32>) -> tensor<2x4xf32>
  %zero = stablehlo.constant dense<0.0> : tensor<f32>
  %l = stablehlo.reduce(%e init: %zero) applies stablehlo.add across dimensions = [1] : (tensor<2x4xf32>, tensor<f32>) -> tensor<2xf32>
  %y = stablehlo.log %l : tensor<2xf32>
  %z = stablehlo.custom_call @theirs(%y) {api_version = 2 : i32} : (tensor<2xf32>) -> tensor<2xui8>
  return %z : tensor<2xui8>
}
func.func private @helper(%x: tensor<2x4xf32>) -> tensor<2x4xf32> {
  %e = stablehlo.exponential %x : tensor<2x4xf32>
  return %e : tensor<2x4xf32>
}

// -----

// A loop carries the exponent beside the significand.
// CHECK-LABEL: func @powers(
//       CHECK:   "stablehlo.while"
//       CHECK:   }) : (tensor<i32>, tensor<3xf32>, tensor<3xf32>) ->
func.func @powers(%x: tensor<3xf32>, %n: tensor<i32>) -> tensor<3xf32> {
  %one = stablehlo.constant dense<1> : tensor<i32>
  %e = stablehlo.exponential %x : tensor<3xf32>
  %r:2 = stablehlo.while(%i = %n, %a = %e) : tensor<i32>, tensor<3xf32>
  cond {
    %more = stablehlo.compare GT, %i, %one, SIGNED : (tensor<i32>, tensor<i32>) -> tensor<i1>
    stablehlo.return %more : tensor<i1>
  } do {
    %left = stablehlo.subtract %i, %one : tensor<i32>
    %product = stablehlo.multiply %a, %e : tensor<3xf32>
    stablehlo.return %left, %product : tensor<i32>, tensor<3xf32>
  }
  %y = stablehlo.log %r#1 : tensor<3xf32>
  return %y : tensor<3xf32>
}

// -----

// Malformed ops stay for their own verifier to find.
// CHECK-LABEL: func @malformed(
//  CHECK-NEXT:   stablehlo.transpose %arg0, dims = [7, 0]
//  CHECK-NEXT:   stablehlo.dot_general %arg0, %arg0, contracting_dims = [1] x [0]
//  CHECK-NEXT:   stablehlo.reshape %arg0
func.func @malformed(%x: tensor<2x3xf32>) -> (tensor<3x2xf32>, tensor<2x3xf32>, tensor<5xf32>) {
  %a = stablehlo.transpose %x, dims = [7, 0] : (tensor<2x3xf32>) -> tensor<3x2xf32>
  %b = stablehlo.dot_general %x, %x, contracting_dims = [1] x [0] : (tensor<2x3xf32>, tensor<2x3xf32>) -> tensor<2x3xf32>
  %c = stablehlo.reshape %x : (tensor<2x3xf32>) -> tensor<5xf32>
  return %a, %b, %c : tensor<3x2xf32>, tensor<2x3xf32>, tensor<5xf32>
}

// -----

// Formulas are found inside `shard_map`, and through a running sum as JAX writes it for a GPU.
// CHECK-LABEL: func @sharded(
//  CHECK-NEXT:   sdy.manual_computation(%arg0) in_shardings=[<@mesh, [{"d"}, {}]>] out_shardings=[<@mesh, [{"d"}, {}]>] manual_axes={"d"} (%arg1: tensor<2x3xf32>) {
//       CHECK:     "stablehlo.reduce_window"
//       CHECK:       log_plus_one
//       CHECK:     padding = dense<{{.}}[0, 0], [2, 0]]>
//       CHECK:     sdy.return
//  CHECK-NEXT:   } : (tensor<8x3xf32>) -> tensor<8x3xf32>
func.func @sharded(%all: tensor<8x3xf32>) -> tensor<8x3xf32> {
  %r = sdy.manual_computation(%all) in_shardings=[<@mesh, [{"d"}, {}]>] out_shardings=[<@mesh, [{"d"}, {}]>] manual_axes={"d"} (%x: tensor<2x3xf32>) {
    %e = stablehlo.exponential %x : tensor<2x3xf32>
    %zero = stablehlo.constant dense<0.0> : tensor<f32>
    %zeros = stablehlo.broadcast_in_dim %zero, dims = [] : (tensor<f32>) -> tensor<2xf32>
    %sums:2 = chlo.scan(%e) inits (%zeros) dimension=1  attributes {is_associative = true, is_reverse = false} {
    ^bb0(%term: tensor<2xf32>, %before: tensor<2xf32>):
      %sum = stablehlo.add %term, %before : tensor<2xf32>
      stablehlo.return %sum, %sum : tensor<2xf32>, tensor<2xf32>
    } : (tensor<2x3xf32>, tensor<2xf32>) -> (tensor<2x3xf32>, tensor<2xf32>)
    %y = stablehlo.log %sums#0 : tensor<2x3xf32>
    sdy.return %y : tensor<2x3xf32>
  } : (tensor<8x3xf32>) -> tensor<8x3xf32>
  return %r : tensor<8x3xf32>
}
