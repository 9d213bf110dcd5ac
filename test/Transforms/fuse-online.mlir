// RUN: softmax-opt %s --softmax-fuse-online | FileCheck %s
// RUN: softmax-opt %s --softmax-fuse-online --softmax-fuse-online | FileCheck %s

!matrix = tensor<?x?xf32>
!column = tensor<?xf32>

// CHECK-LABEL: func @clamped(
//       CHECK:   ^bb0(%[[S:.+]]: f32, %[[W:.+]]: f32):
//  CHECK-NEXT:   %[[M:.+]], %[[L:.+]] = softmax.online_sum %[[S]] : f32
//       CHECK:   %[[P:.+]] = softmax.pivot %[[M]]
//       CHECK:   %[[D:.+]] = softmax.shift %[[S]], %[[P]]
//       CHECK:   %[[E:.+]] = math.exp %[[D]]
//  CHECK-NEXT:   arith.divf %[[E]], %[[L]]
func.func @clamped(%x: !matrix, %v: !matrix, %o: !matrix) -> !matrix {
  %y = softmax.rows axis 1 ins(%x, %v : !matrix, !matrix) outs(%o : !matrix) {
  ^bb0(%s: f32, %w: f32):
    %m = softmax.max %s : f32
    %lowest = arith.constant -3.40282347E+38 : f32
    %p = arith.maximumf %m, %lowest : f32
    %d = arith.subf %s, %p : f32
    %e = math.exp %d : f32
    %l = softmax.sum %e : f32
    %r = arith.divf %e, %l : f32
    softmax.yield %r : f32
  }
  return %y : !matrix
}

// As written, a row of -inf sums to NaN, and an empty one to 0.
// CHECK-LABEL: func @unclamped(
//       CHECK:   ^bb0(%[[S:.+]]: f32, %[[W:.+]]: f32):
//  CHECK-NEXT:   %[[M:.+]], %[[L:.+]] = softmax.online_sum %[[S]] : f32
//       CHECK:   %[[MASKED:.+]] = arith.cmpf oeq, %[[M]]
//       CHECK:   %[[NAN:.+]] = arith.constant 0x7FC00000
//       CHECK:   %[[GUARDED:.+]] = arith.select %[[MASKED]], %[[NAN]], %[[L]]
//       CHECK:   softmax.size 1
//       CHECK:   %[[Y:.+]] = arith.select %{{.+}}, %{{.+}}, %[[GUARDED]]
//       CHECK:   softmax.yield %[[Y]]
func.func @unclamped(%x: !matrix, %v: !matrix, %o: !column) -> !column {
  %y = softmax.rows axis 1 ins(%x, %v : !matrix, !matrix) outs(%o : !column) {
  ^bb0(%s: f32, %w: f32):
    %m = softmax.max %s : f32
    %d = arith.subf %s, %m : f32
    %e = math.exp %d : f32
    %l = softmax.sum %e : f32
    softmax.yield %l : f32
  }
  return %y : !column
}

// Where the sum is not finite, one with smaller weights stands in.
// CHECK-LABEL: func @weighted(
//       CHECK:   ^bb0(%[[S:.+]]: f32, %[[W:.+]]: f32):
//  CHECK-NEXT:   %{{.+}}, %[[A:.+]] = softmax.online_sum %[[S]] weight %[[W]]
//       CHECK:   %[[SMALL:.+]] = arith.mulf %[[W]],
//  CHECK-NEXT:   %{{.+}}, %[[B:.+]] = softmax.online_sum %[[S]] weight %[[SMALL]]
//       CHECK:   %[[RESTORED:.+]] = arith.mulf %[[B]],
//  CHECK-NEXT:   %[[Y:.+]] = arith.select %{{.+}}, %[[A]], %[[RESTORED]]
//  CHECK-NEXT:   softmax.yield %[[Y]]
func.func @weighted(%x: !matrix, %v: !matrix, %o: !column) -> !column {
  %y = softmax.rows axis 1 ins(%x, %v : !matrix, !matrix) outs(%o : !column) {
  ^bb0(%s: f32, %w: f32):
    %m = softmax.max %s : f32
    %lowest = arith.constant -3.40282347E+38 : f32
    %p = arith.maximumf %m, %lowest : f32
    %d = arith.subf %s, %p : f32
    %e = math.exp %d : f32
    %ew = arith.mulf %w, %e : f32
    %a = softmax.sum %ew : f32
    softmax.yield %a : f32
  }
  return %y : !column
}

// CHECK-LABEL: func @the_normalizer_moves_out(
//       CHECK:   ^bb0(%[[S:.+]]: f32, %[[W:.+]]: f32):
//       CHECK:   %{{.+}}, %[[L:.+]] = softmax.online_sum %[[S]] : f32
//       CHECK:   %{{.+}}, %[[A:.+]] = softmax.online_sum %[[S]] weight %[[W]]
//       CHECK:   arith.divf %[[A]], %[[L]]
func.func @the_normalizer_moves_out(%x: !matrix, %v: !matrix, %o: !column) -> !column {
  %y = softmax.rows axis 1 ins(%x, %v : !matrix, !matrix) outs(%o : !column) {
  ^bb0(%s: f32, %w: f32):
    %m = softmax.max %s : f32
    %lowest = arith.constant -3.40282347E+38 : f32
    %p = arith.maximumf %m, %lowest : f32
    %d = arith.subf %s, %p : f32
    %e = math.exp %d : f32
    %l = softmax.sum %e : f32
    %q = arith.divf %e, %l : f32
    %qw = arith.mulf %q, %w : f32
    %a = softmax.sum %qw : f32
    softmax.yield %a : f32
  }
  return %y : !column
}

// CHECK-LABEL: func @negative_not_stabilized(
//       CHECK:   ^bb0(%[[S:.+]]: f32, %[[W:.+]]: f32):
//   CHECK-NOT:   softmax.online_sum
func.func @negative_not_stabilized(%x: !matrix, %v: !matrix, %o: !column) -> !column {
  %y = softmax.rows axis 1 ins(%x, %v : !matrix, !matrix) outs(%o : !column) {
  ^bb0(%s: f32, %w: f32):
    %e = math.exp %s : f32
    %l = softmax.sum %e : f32
    softmax.yield %l : f32
  }
  return %y : !column
}

// CHECK-LABEL: func @negative_maximum_of_another_value(
//       CHECK:   ^bb0(%[[S:.+]]: f32, %[[W:.+]]: f32):
//   CHECK-NOT:   softmax.online_sum
func.func @negative_maximum_of_another_value(%x: !matrix, %v: !matrix, %o: !column) -> !column {
  %y = softmax.rows axis 1 ins(%x, %v : !matrix, !matrix) outs(%o : !column) {
  ^bb0(%s: f32, %w: f32):
    %m = softmax.max %w : f32
    %lowest = arith.constant -3.40282347E+38 : f32
    %p = arith.maximumf %m, %lowest : f32
    %d = arith.subf %s, %p : f32
    %e = math.exp %d : f32
    %l = softmax.sum %e : f32
    softmax.yield %l : f32
  }
  return %y : !column
}

// CHECK-LABEL: func @negative_another_clamp(
//       CHECK:   ^bb0(%[[S:.+]]: f32, %[[W:.+]]: f32):
//   CHECK-NOT:   softmax.online_sum
func.func @negative_another_clamp(%x: !matrix, %v: !matrix, %o: !column) -> !column {
  %y = softmax.rows axis 1 ins(%x, %v : !matrix, !matrix) outs(%o : !column) {
  ^bb0(%s: f32, %w: f32):
    %m = softmax.max %s : f32
    %zero = arith.constant 0.0 : f32
    %p = arith.maximumf %m, %zero : f32
    %d = arith.subf %s, %p : f32
    %e = math.exp %d : f32
    %l = softmax.sum %e : f32
    softmax.yield %l : f32
  }
  return %y : !column
}

// CHECK-LABEL: func @negative_the_weight_needs_the_maximum(
//       CHECK:   ^bb0(%[[S:.+]]: f32, %[[W:.+]]: f32):
//   CHECK-NOT:   softmax.online_sum
func.func @negative_the_weight_needs_the_maximum(%x: !matrix, %v: !matrix, %o: !column) -> !column {
  %y = softmax.rows axis 1 ins(%x, %v : !matrix, !matrix) outs(%o : !column) {
  ^bb0(%s: f32, %w: f32):
    %m = softmax.max %s : f32
    %lowest = arith.constant -3.40282347E+38 : f32
    %p = arith.maximumf %m, %lowest : f32
    %d = arith.subf %s, %p : f32
    %e = math.exp %d : f32
    %t = math.tanh %d : f32
    %et = arith.mulf %e, %t : f32
    %a = softmax.sum %et : f32
    softmax.yield %a : f32
  }
  return %y : !column
}

// CHECK-LABEL: func @negative_not_linear(
//       CHECK:   ^bb0(%[[S:.+]]: f32, %[[W:.+]]: f32):
//   CHECK-NOT:   softmax.online_sum
func.func @negative_not_linear(%x: !matrix, %v: !matrix, %o: !column) -> !column {
  %y = softmax.rows axis 1 ins(%x, %v : !matrix, !matrix) outs(%o : !column) {
  ^bb0(%s: f32, %w: f32):
    %m = softmax.max %s : f32
    %lowest = arith.constant -3.40282347E+38 : f32
    %p = arith.maximumf %m, %lowest : f32
    %d = arith.subf %s, %p : f32
    %e = math.exp %d : f32
    %q = arith.divf %w, %e : f32
    %a = softmax.sum %q : f32
    softmax.yield %a : f32
  }
  return %y : !column
}
