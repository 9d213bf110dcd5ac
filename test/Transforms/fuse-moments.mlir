// RUN: softmax-opt %s --softmax-stabilize --softmax-fuse-online | FileCheck %s
// RUN: softmax-opt %s --softmax-stabilize --softmax-fuse-online --softmax-stabilize --softmax-fuse-online | FileCheck %s

!matrix = tensor<8x64xf32>
!column = tensor<8xf32>

// CHECK-LABEL: func @softmin(
//       CHECK:   ^bb0(%[[S:.+]]: f32, %[[W:.+]]: f32, %[[C:.+]]: f32):
//  CHECK-NEXT:   %[[N:.+]] = arith.negf %[[S]]
//  CHECK-NEXT:   softmax.online_sum %[[N]]
//   CHECK-NOT:   softmax.{{sum|max}} %
//       CHECK:   return
func.func @softmin(%x: !matrix, %v: !matrix, %t: !column, %o: !matrix) -> !matrix {
  %y = softmax.rows axis 1 ins(%x, %v, %t : !matrix, !matrix, !column) outs(%o : !matrix) {
  ^bb0(%s: f32, %w: f32, %c: f32):
    %n = arith.negf %s : f32
    %e = math.exp %n : f32
    %l = softmax.sum %e : f32
    %r = arith.divf %e, %l : f32
    softmax.yield %r : f32
  }
  return %y : !matrix
}

// CHECK-LABEL: func @entropy_by_logsumexp(
//       CHECK:   ^bb0(%[[S:.+]]: f32, %[[W:.+]]: f32, %[[C:.+]]: f32):
//   CHECK-NOT:   softmax.{{sum|max}} %
//       CHECK:   softmax.online_moment of %[[S]] score %[[S]] :
//   CHECK-NOT:   softmax.{{sum|max}} %
//       CHECK:   return
func.func @entropy_by_logsumexp(%x: !matrix, %v: !matrix, %t: !column, %o: !column) -> !column {
  %y = softmax.rows axis 1 ins(%x, %v, %t : !matrix, !matrix, !column) outs(%o : !column) {
  ^bb0(%s: f32, %w: f32, %c: f32):
    %e = math.exp %s : f32
    %l = softmax.sum %e : f32
    %lse = math.log %l : f32
    %logp = arith.subf %s, %lse : f32
    %p = math.exp %logp : f32
    %u = arith.mulf %p, %logp : f32
    %r = softmax.sum %u : f32
    softmax.yield %r : f32
  }
  return %y : !column
}

// CHECK-LABEL: func @a_rate_and_a_weight(
//       CHECK:   ^bb0(%[[S:.+]]: f32, %[[W:.+]]: f32, %[[C:.+]]: f32):
//       CHECK:   softmax.online_sum %[[Z:.+]] rate %[[RATE:.+]] :
//   CHECK-NOT:   softmax.{{sum|max}} %
//       CHECK:   softmax.online_moment of %[[Z]] score %[[Z]] rate %[[RATE]] weight %[[W]] :
//   CHECK-NOT:   softmax.{{sum|max}} %
//       CHECK:   return
func.func @a_rate_and_a_weight(%x: !matrix, %v: !matrix, %t: !column, %o: !column) -> !column {
  %y = softmax.rows axis 1 ins(%x, %v, %t : !matrix, !matrix, !column) outs(%o : !column) {
  ^bb0(%s: f32, %w: f32, %c: f32):
    %z = arith.divf %s, %c : f32
    %e = math.exp %z : f32
    %l = softmax.sum %e : f32
    %p = arith.divf %e, %l : f32
    %logp = math.log %p : f32
    %u = arith.mulf %p, %logp : f32
    %uw = arith.mulf %u, %w : f32
    %r = softmax.sum %uw : f32
    softmax.yield %r : f32
  }
  return %y : !column
}

// CHECK-LABEL: func @a_mask(
//       CHECK:   ^bb0(%[[S:.+]]: f32, %[[W:.+]]: f32, %[[C:.+]]: f32):
//       CHECK:   %[[KEEP:.+]] = arith.cmpf ogt, %[[W]], %[[C]]
//       CHECK:   softmax.online_moment of %[[S]] mask %[[KEEP]] :
func.func @a_mask(%x: !matrix, %v: !matrix, %t: !column, %o: !column) -> !column {
  %y = softmax.rows axis 1 ins(%x, %v, %t : !matrix, !matrix, !column) outs(%o : !column) {
  ^bb0(%s: f32, %w: f32, %c: f32):
    %e = math.exp %s : f32
    %l = softmax.sum %e : f32
    %p = arith.divf %e, %l : f32
    %logp = math.log %p : f32
    %keep = arith.cmpf ogt, %w, %c : f32
    %zero = arith.constant 0.0 : f32
    %u = arith.select %keep, %logp, %zero : f32
    %r = softmax.sum %u : f32
    softmax.yield %r : f32
  }
  return %y : !column
}

// CHECK-LABEL: func @a_second_moment(
//       CHECK:   ^bb0(%[[S:.+]]: f32, %[[W:.+]]: f32, %[[C:.+]]: f32):
//       CHECK:   softmax.online_moment of %[[S]], %[[S]] score %[[S]] :
//   CHECK-NOT:   softmax.{{sum|max}} %
//       CHECK:   return
func.func @a_second_moment(%x: !matrix, %v: !matrix, %t: !column, %o: !column) -> !column {
  %y = softmax.rows axis 1 ins(%x, %v, %t : !matrix, !matrix, !column) outs(%o : !column) {
  ^bb0(%s: f32, %w: f32, %c: f32):
    %m = softmax.max %s : f32
    %d = arith.subf %s, %m : f32
    %e = math.exp %d : f32
    %dd = arith.mulf %d, %d : f32
    %u = arith.mulf %e, %dd : f32
    %r = softmax.sum %u : f32
    softmax.yield %r : f32
  }
  return %y : !column
}

// Multiplied out, a square would cancel.
// CHECK-LABEL: func @negative_a_product_of_sums(
//   CHECK-NOT:   online_moment
//       CHECK:   softmax.sum
func.func @negative_a_product_of_sums(%x: !matrix, %v: !matrix, %t: !column, %o: !column) -> !column {
  %y = softmax.rows axis 1 ins(%x, %v, %t : !matrix, !matrix, !column) outs(%o : !column) {
  ^bb0(%s: f32, %w: f32, %c: f32):
    %e = math.exp %s : f32
    %l = softmax.sum %e : f32
    %p = arith.divf %e, %l : f32
    %logp = math.log %p : f32
    %u = arith.addf %logp, %w : f32
    %uu = arith.mulf %u, %u : f32
    %r = softmax.sum %uu : f32
    softmax.yield %r : f32
  }
  return %y : !column
}

// CHECK-LABEL: func @negative_less_another_maximum(
//       CHECK:   ^bb0(%[[S:.+]]: f32, %[[W:.+]]: f32, %[[C:.+]]: f32):
//       CHECK:   %[[D:.+]] = arith.subf %[[W]],
//  CHECK-NEXT:   softmax.sum %[[D]]
func.func @negative_less_another_maximum(%x: !matrix, %v: !matrix, %t: !column, %o: !column) -> !column {
  %y = softmax.rows axis 1 ins(%x, %v, %t : !matrix, !matrix, !column) outs(%o : !column) {
  ^bb0(%s: f32, %w: f32, %c: f32):
    %m = softmax.max %s : f32
    %d = arith.subf %w, %m : f32
    %r = softmax.sum %d : f32
    softmax.yield %r : f32
  }
  return %y : !column
}

// An online sum would give NaN for an infinite weight where p is 0.
// CHECK-LABEL: func @negative_a_guarded_weight(
//       CHECK:   %[[U:.+]] = arith.select
//  CHECK-NEXT:   softmax.sum %[[U]]
func.func @negative_a_guarded_weight(%x: !matrix, %v: !matrix, %t: !column, %o: !column) -> !column {
  %y = softmax.rows axis 1 ins(%x, %v, %t : !matrix, !matrix, !column) outs(%o : !column) {
  ^bb0(%s: f32, %w: f32, %c: f32):
    %e = math.exp %s : f32
    %l = softmax.sum %e : f32
    %p = arith.divf %e, %l : f32
    %logp = math.log %p : f32
    %zero = arith.constant 0.0 : f32
    %none = arith.cmpf oeq, %p, %zero : f32
    %pw = arith.mulf %p, %w : f32
    %u = arith.select %none, %zero, %pw : f32
    %r = softmax.sum %u : f32
    softmax.yield %r : f32
  }
  return %y : !column
}
