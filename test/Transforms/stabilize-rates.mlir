// RUN: softmax-opt %s --softmax-stabilize=remarks --verify-diagnostics | FileCheck %s
// RUN: softmax-opt %s --softmax-stabilize --softmax-stabilize | FileCheck %s

!matrix = tensor<8x64xf32>
!column = tensor<8xf32>

// The maximum is subtracted before the rate applies.
// CHECK-LABEL: func @constant(
//       CHECK:   ^bb0(%[[S:.+]]: f32, %[[W:.+]]: f32, %[[C:.+]]: f32):
//       CHECK:   %[[RATE:.+]] = arith.constant 2.500000e-01
//       CHECK:   softmax.max %[[S]]
//       CHECK:   %[[SCALED:.+]] = softmax.shift %[[S]], %{{.+}} rate %[[RATE]]
//  CHECK-NEXT:   math.exp %[[SCALED]]
func.func @constant(%x: !matrix, %v: !matrix, %t: !column, %o: !matrix) -> !matrix {
  %y = softmax.rows axis 1 ins(%x, %v, %t : !matrix, !matrix, !column) outs(%o : !matrix) {
  ^bb0(%s: f32, %w: f32, %c: f32):
    %four = arith.constant 4.0 : f32
    %z = arith.divf %s, %four : f32
    %e = math.exp %z : f32
    // expected-remark @below {{stabilized a sum}}
    %l = softmax.sum %e : f32
    %r = arith.divf %e, %l : f32
    softmax.yield %r : f32
  }
  return %y : !matrix
}

// CHECK-LABEL: func @the_sign_goes_in_before_the_mask(
//       CHECK:   ^bb0(%[[S:.+]]: f32, %[[W:.+]]: f32, %[[C:.+]]: f32):
//       CHECK:   %[[UNIT:.+]] = arith.constant -1.0
//       CHECK:   %[[FLIPPED:.+]] = arith.mulf %[[S]], %[[UNIT]]
//  CHECK-NEXT:   %[[MASKED:.+]] = arith.select %{{.+}}, %[[FLIPPED]]
//  CHECK-NEXT:   softmax.max %[[MASKED]]
func.func @the_sign_goes_in_before_the_mask(%x: !matrix, %v: !matrix, %t: !column, %o: !matrix) -> !matrix {
  %y = softmax.rows axis 1 ins(%x, %v, %t : !matrix, !matrix, !column) outs(%o : !matrix) {
  ^bb0(%s: f32, %w: f32, %c: f32):
    %k = arith.constant -2.0 : f32
    %low = arith.constant 0xFF800000 : f32
    %z = arith.mulf %k, %s : f32
    %keep = arith.cmpf ogt, %w, %c : f32
    %m = arith.select %keep, %z, %low : f32
    %e = math.exp %m : f32
    // expected-remark @below {{stabilized a sum}}
    %l = softmax.sum %e : f32
    %r = arith.divf %e, %l : f32
    softmax.yield %r : f32
  }
  return %y : !matrix
}

// The rate may be infinite, and the exponent is still 0 at the maximum.
// CHECK-LABEL: func @per_row(
//       CHECK:   ^bb0(%[[S:.+]]: f32, %[[W:.+]]: f32, %[[C:.+]]: f32):
//       CHECK:   math.absf %[[C]]
//       CHECK:   %[[RATE:.+]] = arith.maximumf
//       CHECK:   softmax.max
//       CHECK:   %[[POWER:.+]] = softmax.shift %{{.+}}, %{{.+}} rate %[[RATE]]
//  CHECK-NEXT:   math.exp %[[POWER]]
func.func @per_row(%x: !matrix, %v: !matrix, %t: !column, %o: !matrix) -> !matrix {
  %y = softmax.rows axis 1 ins(%x, %v, %t : !matrix, !matrix, !column) outs(%o : !matrix) {
  ^bb0(%s: f32, %w: f32, %c: f32):
    %z = arith.divf %s, %c : f32
    %e = math.exp %z : f32
    // expected-remark @below {{stabilized a sum}}
    %l = softmax.sum %e : f32
    %r = arith.divf %e, %l : f32
    softmax.yield %r : f32
  }
  return %y : !matrix
}

// CHECK-LABEL: func @one_maximum_is_enough(
//       CHECK:   softmax.max
//   CHECK-NOT:   softmax.max
//       CHECK:   return
func.func @one_maximum_is_enough(%x: !matrix, %v: !matrix, %t: !column, %o: !matrix) -> !matrix {
  %y = softmax.rows axis 1 ins(%x, %v, %t : !matrix, !matrix, !column) outs(%o : !matrix) {
  ^bb0(%s: f32, %w: f32, %c: f32):
    %m = softmax.max %s : f32
    %d = arith.subf %s, %m : f32
    %z = arith.divf %d, %c : f32
    %e = math.exp %z : f32
    // expected-remark @below {{stabilized a sum}}
    %l = softmax.sum %e : f32
    %r = arith.divf %e, %l : f32
    softmax.yield %r : f32
  }
  return %y : !matrix
}

// CHECK-LABEL: func @two_terms_under_a_sum(
//       CHECK:   ^bb0(%[[S:.+]]: f32, %[[W:.+]]: f32, %[[C:.+]]: f32):
//       CHECK:   %[[LARGER:.+]] = arith.maximumf %[[S]], %[[W]]
//       CHECK:   softmax.max %[[LARGER]]
func.func @two_terms_under_a_sum(%x: !matrix, %v: !matrix, %t: !column, %o: !column) -> !column {
  %y = softmax.rows axis 1 ins(%x, %v, %t : !matrix, !matrix, !column) outs(%o : !column) {
  ^bb0(%s: f32, %w: f32, %c: f32):
    %a = math.exp %s : f32
    %b = math.exp %w : f32
    %e = arith.addf %a, %b : f32
    // expected-remark @below {{stabilized a sum}}
    %l = softmax.sum %e : f32
    %r = math.log %l : f32
    softmax.yield %r : f32
  }
  return %y : !column
}

// CHECK-LABEL: func @through_a_rounding(
//       CHECK:   ^bb0(%[[S:.+]]: f32, %[[W:.+]]: f32, %[[C:.+]]: f32):
//       CHECK:   %[[D:.+]] = softmax.shift %[[S]],
//   CHECK-NOT:   arith.truncf
//       CHECK:   %[[LOG:.+]] = math.log
//  CHECK-NEXT:   arith.subf %[[D]], %[[LOG]]
func.func @through_a_rounding(%x: !matrix, %v: !matrix, %t: !column, %o: !matrix) -> !matrix {
  %y = softmax.rows axis 1 ins(%x, %v, %t : !matrix, !matrix, !column) outs(%o : !matrix) {
  ^bb0(%s: f32, %w: f32, %c: f32):
    %e = math.exp %s : f32
    // expected-remark @below {{stabilized a sum}}
    %l = softmax.sum %e : f32
    %p = arith.divf %e, %l : f32
    %h = arith.truncf %p : f32 to bf16
    %q = arith.extf %h : bf16 to f32
    %r = math.log %q : f32
    softmax.yield %r : f32
  }
  return %y : !matrix
}

// CHECK-LABEL: func @negative_a_factor_along_the_row(
//       CHECK:   ^bb0(%[[S:.+]]: f32, %[[W:.+]]: f32, %[[C:.+]]: f32):
//       CHECK:   %[[Z:.+]] = arith.mulf %[[S]], %[[W]]
//  CHECK-NEXT:   softmax.max %[[Z]]
func.func @negative_a_factor_along_the_row(%x: !matrix, %v: !matrix, %t: !column, %o: !matrix) -> !matrix {
  %y = softmax.rows axis 1 ins(%x, %v, %t : !matrix, !matrix, !column) outs(%o : !matrix) {
  ^bb0(%s: f32, %w: f32, %c: f32):
    %z = arith.mulf %s, %w : f32
    %e = math.exp %z : f32
    // expected-remark @below {{stabilized a sum}}
    %l = softmax.sum %e : f32
    %r = arith.divf %e, %l : f32
    softmax.yield %r : f32
  }
  return %y : !matrix
}

// CHECK-LABEL: func @terms_with_no_common_factor_are_summed_apart(
//       CHECK:   ^bb0(%[[S:.+]]: f32, %[[W:.+]]: f32, %{{.+}}: f32):
//       CHECK:   softmax.max %[[S]]
//       CHECK:   softmax.sum %[[W]]
func.func @terms_with_no_common_factor_are_summed_apart(%x: !matrix, %v: !matrix, %t: !column, %o: !column) -> !column {
  %y = softmax.rows axis 1 ins(%x, %v, %t : !matrix, !matrix, !column) outs(%o : !column) {
  ^bb0(%s: f32, %w: f32, %c: f32):
    %e = math.exp %s : f32
    %u = arith.addf %e, %w : f32
    // expected-remark @below {{stabilized a sum of exponentials}}
    %l = softmax.sum %u : f32
    %r = math.log %l : f32
    softmax.yield %r : f32
  }
  return %y : !column
}
