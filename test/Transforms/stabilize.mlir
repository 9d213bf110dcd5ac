// RUN: softmax-opt %s --softmax-stabilize=remarks --verify-diagnostics | FileCheck %s
// RUN: softmax-opt %s --softmax-stabilize --softmax-stabilize | FileCheck %s

!matrix = tensor<?x?xf32>
!column = tensor<?xf32>

// CHECK-LABEL: func @quotient(
//       CHECK:   ^bb0(%[[S:.+]]: f32, %[[W:.+]]: f32):
//  CHECK-NEXT:   %[[M:.+]] = softmax.max %[[S]]
//  CHECK-NEXT:   %[[P:.+]] = softmax.pivot %[[M]]
//  CHECK-NEXT:   %[[D:.+]] = softmax.shift %[[S]], %[[P]]
//  CHECK-NEXT:   %[[E:.+]] = math.exp %[[D]]
//  CHECK-NEXT:   %[[L:.+]] = softmax.sum %[[E]]
//  CHECK-NEXT:   %[[Y:.+]] = arith.divf %[[E]], %[[L]]
//  CHECK-NEXT:   softmax.yield %[[Y]]
func.func @quotient(%x: !matrix, %v: !matrix, %o: !matrix) -> !matrix {
  %y = softmax.rows axis 1 ins(%x, %v : !matrix, !matrix) outs(%o : !matrix) {
  ^bb0(%s: f32, %w: f32):
    %e = math.exp %s : f32
    // expected-remark @+1 {{stabilized a sum of exponentials}}
    %l = softmax.sum %e : f32
    %p = arith.divf %e, %l : f32
    softmax.yield %p : f32
  }
  return %y : !matrix
}

// CHECK-LABEL: func @reciprocal_and_twin_exponentials(
//       CHECK:   ^bb0(%[[S:.+]]: f32, %[[W:.+]]: f32):
//       CHECK:   %[[M:.+]] = softmax.max %[[S]]
//       CHECK:   %[[P:.+]] = softmax.pivot %[[M]]
//       CHECK:   %[[D:.+]] = softmax.shift %[[S]], %[[P]]
//       CHECK:   %[[E:.+]] = math.exp %[[D]]
//       CHECK:   %[[L:.+]] = softmax.sum %[[E]]
//   CHECK-NOT:   math.exp
//       CHECK:   arith.divf %{{.+}}, %[[L]]
func.func @reciprocal_and_twin_exponentials(%x: !matrix, %v: !matrix, %o: !matrix) -> !matrix {
  %y = softmax.rows axis 1 ins(%x, %v : !matrix, !matrix) outs(%o : !matrix) {
  ^bb0(%s: f32, %w: f32):
    %e = math.exp %s : f32
    // expected-remark @+1 {{stabilized a sum of exponentials}}
    %l = softmax.sum %e : f32
    %one = arith.constant 1.0 : f32
    %r = arith.divf %one, %l : f32
    %again = math.exp %s : f32
    %p = arith.mulf %r, %again : f32
    softmax.yield %p : f32
  }
  return %y : !matrix
}

// CHECK-LABEL: func @logarithm(
//       CHECK:   ^bb0(%[[S:.+]]: f32, %[[W:.+]]: f32):
//       CHECK:   %[[M:.+]] = softmax.max %[[S]]
//       CHECK:   %[[P:.+]] = softmax.pivot %[[M]]
//       CHECK:   %[[D:.+]] = softmax.shift %[[S]], %[[P]]
//       CHECK:   %[[E:.+]] = math.exp %[[D]]
//       CHECK:   %[[L:.+]] = softmax.sum %[[E]]
//       CHECK:   %[[LOG:.+]] = math.log %[[L]]
//       CHECK:   %[[INF:.+]] = arith.cmpf oeq, %[[P]]
//       CHECK:   %[[REST:.+]] = arith.select %[[INF]], %{{.+}}, %[[LOG]]
//       CHECK:   %[[Y:.+]] = arith.addf %[[P]], %[[REST]]
//       CHECK:   softmax.yield %[[Y]]
func.func @logarithm(%x: !matrix, %v: !matrix, %o: !column) -> !column {
  %y = softmax.rows axis 1 ins(%x, %v : !matrix, !matrix) outs(%o : !column) {
  ^bb0(%s: f32, %w: f32):
    %e = math.exp %s : f32
    // expected-remark @+1 {{stabilized a sum of exponentials}}
    %l = softmax.sum %e : f32
    %r = math.log %l : f32
    softmax.yield %r : f32
  }
  return %y : !column
}

// The maximum goes first, or it would round the logarithm away.
// CHECK-LABEL: func @difference_of_a_logarithm(
//       CHECK:   ^bb0(%[[S:.+]]: f32, %[[W:.+]]: f32):
//       CHECK:   %[[M:.+]] = softmax.max %[[S]]
//       CHECK:   %[[P:.+]] = softmax.pivot %[[M]]
//       CHECK:   %[[D:.+]] = softmax.shift %[[S]], %[[P]]
//       CHECK:   %[[E:.+]] = math.exp %[[D]]
//       CHECK:   %[[REST:.+]] = arith.select
//       CHECK:   %[[Y:.+]] = arith.subf %[[D]], %[[REST]]
//       CHECK:   softmax.yield %[[Y]]
func.func @difference_of_a_logarithm(%x: !matrix, %v: !matrix, %o: !matrix) -> !matrix {
  %y = softmax.rows axis 1 ins(%x, %v : !matrix, !matrix) outs(%o : !matrix) {
  ^bb0(%s: f32, %w: f32):
    %e = math.exp %s : f32
    // expected-remark @+1 {{stabilized a sum of exponentials}}
    %l = softmax.sum %e : f32
    %r = math.log %l : f32
    %p = arith.subf %s, %r : f32
    softmax.yield %p : f32
  }
  return %y : !matrix
}

// CHECK-LABEL: func @weighted_mean_shares_a_pivot(
//       CHECK:   ^bb0(%[[S:.+]]: f32, %[[W:.+]]: f32):
//       CHECK:   %[[M:.+]] = softmax.max %[[S]]
//       CHECK:   %[[P:.+]] = softmax.pivot %[[M]]
//       CHECK:   %[[D:.+]] = softmax.shift %[[S]], %[[P]]
//       CHECK:   %[[E:.+]] = math.exp %[[D]]
//       CHECK:   %[[EW:.+]] = arith.mulf %[[E]], %[[W]]
//       CHECK:   %[[A:.+]] = softmax.sum %[[EW]]
//   CHECK-NOT:   softmax.max
//       CHECK:   %[[L:.+]] = softmax.sum %[[E]]
//       CHECK:   arith.divf %[[A]], %[[L]]
func.func @weighted_mean_shares_a_pivot(%x: !matrix, %v: !matrix, %o: !column) -> !column {
  %y = softmax.rows axis 1 ins(%x, %v : !matrix, !matrix) outs(%o : !column) {
  ^bb0(%s: f32, %w: f32):
    %e = math.exp %s : f32
    %ew = arith.mulf %e, %w : f32
    // expected-remark @+1 {{stabilized a sum of exponentials}}
    %a = softmax.sum %ew : f32
    // expected-remark @+1 {{stabilized a sum of exponentials}}
    %l = softmax.sum %e : f32
    %r = arith.divf %a, %l : f32
    softmax.yield %r : f32
  }
  return %y : !column
}

// CHECK-LABEL: func @zero_weights_move_into_the_score(
//       CHECK:   ^bb0(%[[S:.+]]: f32, %[[W:.+]]: f32):
//       CHECK:   %[[ZERO:.+]] = arith.cmpf oeq, %[[W]]
//       CHECK:   %[[NONE:.+]] = arith.constant 0xFF800000
//       CHECK:   %[[T:.+]] = arith.select %[[ZERO]], %[[NONE]], %[[S]]
//       CHECK:   softmax.max %[[T]]
//       CHECK:   %[[EW:.+]] = arith.mulf %{{.+}}, %[[W]]
//       CHECK:   %[[L:.+]] = softmax.sum %[[EW]]
//       CHECK:   arith.divf %[[EW]], %[[L]]
func.func @zero_weights_move_into_the_score(%x: !matrix, %v: !matrix, %o: !matrix) -> !matrix {
  %y = softmax.rows axis 1 ins(%x, %v : !matrix, !matrix) outs(%o : !matrix) {
  ^bb0(%s: f32, %w: f32):
    %e = math.exp %s : f32
    %ew = arith.mulf %e, %w : f32
    // expected-remark @+1 {{stabilized a sum of exponentials}}
    %l = softmax.sum %ew : f32
    %p = arith.divf %ew, %l : f32
    softmax.yield %p : f32
  }
  return %y : !matrix
}

// CHECK-LABEL: func @a_mask_moves_into_the_score(
//       CHECK:   ^bb0(%[[S:.+]]: f32, %[[W:.+]]: f32):
//       CHECK:   %[[KEEP:.+]] = arith.cmpf ogt, %[[W]]
//       CHECK:   %[[NONE:.+]] = arith.constant 0xFF800000
//       CHECK:   %[[T:.+]] = arith.select %[[KEEP]], %[[S]], %[[NONE]]
//       CHECK:   softmax.max %[[T]]
func.func @a_mask_moves_into_the_score(%x: !matrix, %v: !matrix, %o: !matrix) -> !matrix {
  %y = softmax.rows axis 1 ins(%x, %v : !matrix, !matrix) outs(%o : !matrix) {
  ^bb0(%s: f32, %w: f32):
    %zero = arith.constant 0.0 : f32
    %keep = arith.cmpf ogt, %w, %zero : f32
    %e = math.exp %s : f32
    %k = arith.select %keep, %e, %zero : f32
    // expected-remark @+1 {{stabilized a sum of exponentials}}
    %l = softmax.sum %k : f32
    %p = arith.divf %k, %l : f32
    softmax.yield %p : f32
  }
  return %y : !matrix
}

// CHECK-LABEL: func @a_product_of_exponentials(
//       CHECK:   ^bb0(%[[S:.+]]: f32, %[[W:.+]]: f32):
//       CHECK:   %[[T:.+]] = arith.subf %[[S]], %[[W]]
//       CHECK:   softmax.max %[[T]]
func.func @a_product_of_exponentials(%x: !matrix, %v: !matrix, %o: !column) -> !column {
  %y = softmax.rows axis 1 ins(%x, %v : !matrix, !matrix) outs(%o : !column) {
  ^bb0(%s: f32, %w: f32):
    %e = math.exp %s : f32
    %f = math.exp %w : f32
    %q = arith.divf %e, %f : f32
    // expected-remark @+1 {{stabilized a sum of exponentials}}
    %l = softmax.sum %q : f32
    %r = math.log %l : f32
    softmax.yield %r : f32
  }
  return %y : !column
}

// The constant becomes a term with the exponent -14.
// CHECK-LABEL: func @an_epsilon_is_aligned_with_the_sum(
//       CHECK:   ^bb0(%[[S:.+]]: f32, %[[W:.+]]: f32):
//  CHECK-NEXT:   %[[M:.+]] = softmax.max %[[S]]
//  CHECK-NEXT:   %[[P:.+]] = softmax.pivot %[[M]]
//       CHECK:   %[[C:.+]] = arith.constant -1.400000e+01
//       CHECK:   %[[TOP:.+]] = arith.maximumf %[[P]], %[[C]]
//   CHECK-NOT:   math.exp %[[S]]
//       CHECK:   softmax.yield
func.func @an_epsilon_is_aligned_with_the_sum(%x: !matrix, %v: !matrix, %o: !matrix) -> !matrix {
  %y = softmax.rows axis 1 ins(%x, %v : !matrix, !matrix) outs(%o : !matrix) {
  ^bb0(%s: f32, %w: f32):
    %e = math.exp %s : f32
    // expected-remark @+1 {{stabilized a sum of exponentials}}
    %l = softmax.sum %e : f32
    %eps = arith.constant 1.0e-6 : f32
    %d = arith.addf %l, %eps : f32
    %p = arith.divf %e, %d : f32
    softmax.yield %p : f32
  }
  return %y : !matrix
}

// CHECK-LABEL: func @negative_the_sum_is_the_result(
//       CHECK:   ^bb0(%[[S:.+]]: f32, %[[W:.+]]: f32):
//  CHECK-NEXT:   %[[E:.+]] = math.exp %[[S]]
//  CHECK-NEXT:   %[[L:.+]] = softmax.sum %[[E]]
//  CHECK-NEXT:   softmax.yield %[[L]]
func.func @negative_the_sum_is_the_result(%x: !matrix, %v: !matrix, %o: !column) -> !column {
  %y = softmax.rows axis 1 ins(%x, %v : !matrix, !matrix) outs(%o : !column) {
  ^bb0(%s: f32, %w: f32):
    %e = math.exp %s : f32
    // expected-remark @+1 {{this sum is needed as it is written, and can overflow}}
    %l = softmax.sum %e : f32
    softmax.yield %l : f32
  }
  return %y : !column
}

// CHECK-LABEL: func @negative_already_subtracted(
//       CHECK:   ^bb0(%[[S:.+]]: f32, %[[W:.+]]: f32):
//  CHECK-NEXT:   softmax.max %[[S]]
//   CHECK-NOT:   softmax.max
func.func @negative_already_subtracted(%x: !matrix, %v: !matrix, %o: !matrix) -> !matrix {
  %y = softmax.rows axis 1 ins(%x, %v : !matrix, !matrix) outs(%o : !matrix) {
  ^bb0(%s: f32, %w: f32):
    %m = softmax.max %s : f32
    %d = arith.subf %s, %m : f32
    %e = math.exp %d : f32
    %l = softmax.sum %e : f32
    %p = arith.divf %e, %l : f32
    softmax.yield %p : f32
  }
  return %y : !matrix
}

// CHECK-LABEL: func @a_quotient_with_no_sum(
//       CHECK:   ^bb0(%[[S:.+]]: f32, %[[W:.+]]: f32):
//  CHECK-NEXT:   %[[D:.+]] = arith.subf %[[S]], %[[W]]
//  CHECK-NEXT:   %[[E:.+]] = math.exp %[[D]]
//  CHECK-NEXT:   softmax.yield %[[E]]
func.func @a_quotient_with_no_sum(%x: !matrix, %v: !matrix, %o: !matrix) -> !matrix {
  %y = softmax.rows axis 1 ins(%x, %v : !matrix, !matrix) outs(%o : !matrix) {
  ^bb0(%s: f32, %w: f32):
    %e = math.exp %s : f32
    %f = math.exp %w : f32
    // expected-remark @+1 {{carried an exponent up to this op}}
    %p = arith.divf %e, %f : f32
    softmax.yield %p : f32
  }
  return %y : !matrix
}
