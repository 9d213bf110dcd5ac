// RUN: softmax-opt %s --softmax-internal-recognize | FileCheck %s

!matrix = tensor<4x8xf32>

// CHECK-LABEL: func @a_clamped_shift_with_a_rate(
//       CHECK:   ^bb0(%[[S:.+]]: f32):
//  CHECK-NEXT:   %[[RATE:.+]] = arith.constant 2.0
//  CHECK-NEXT:   %[[M:.+]] = softmax.max %[[S]]
//  CHECK-NEXT:   %[[P:.+]] = softmax.pivot %[[M]]
//  CHECK-NEXT:   %[[D:.+]] = softmax.shift %[[S]], %[[P]] rate %[[RATE]]
//  CHECK-NEXT:   softmax.yield %[[D]]
func.func @a_clamped_shift_with_a_rate(%x: !matrix) -> !matrix {
  %y = softmax.rows axis 1 ins(%x : !matrix) outs(%x : !matrix) {
  ^bb0(%s: f32):
    %two = arith.constant 2.0 : f32
    %lowest = arith.constant -3.40282347E+38 : f32
    %m = softmax.max %s : f32
    %p = arith.maximumf %lowest, %m : f32
    %d = arith.subf %s, %p : f32
    %r = arith.mulf %d, %two : f32
    softmax.yield %r : f32
  }
  return %y : !matrix
}

// CHECK-LABEL: func @negative_other_floors_and_factors(
//   CHECK-NOT:   softmax.pivot
//       CHECK:   %[[D:.+]] = softmax.shift %{{[a-z0-9]+}}, %{{[a-z0-9]+}} : f32
//  CHECK-NEXT:   arith.mulf %[[D]]
//   CHECK-NOT:   {{softmax.(pivot|shift)}}
func.func @negative_other_floors_and_factors(%x: !matrix) -> !matrix {
  %y = softmax.rows axis 1 ins(%x : !matrix) outs(%x : !matrix) {
  ^bb0(%s: f32):
    %minus = arith.constant -2.0 : f32
    %m = softmax.max %s : f32
    %d = arith.subf %s, %m : f32
    %r = arith.mulf %d, %minus : f32
    %floor = arith.maximumf %m, %minus : f32
    %t = arith.subf %s, %floor : f32
    %both = arith.addf %r, %t : f32
    softmax.yield %both : f32
  }
  return %y : !matrix
}

// CHECK-LABEL: func @a_rounding_for_storage(
//       CHECK:   arith.truncf %{{[a-z0-9]+}} {softmax.storage} : f32 to f16
func.func @a_rounding_for_storage(%x: !matrix, %o: tensor<4x8xf16>) -> tensor<4x8xf16> {
  %y = softmax.rows axis 1 ins(%x : !matrix) outs(%o : tensor<4x8xf16>) {
  ^bb0(%s: f32):
    %h = arith.truncf %s fastmath<contract> : f32 to f16
    softmax.yield %h : f16
  }
  return %y : tensor<4x8xf16>
}
