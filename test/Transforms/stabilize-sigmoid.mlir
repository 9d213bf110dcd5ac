// RUN: softmax-opt %s --softmax-stabilize=remarks --verify-diagnostics | FileCheck %s
// RUN: softmax-opt %s --softmax-stabilize --softmax-stabilize | FileCheck %s

!matrix = tensor<8x64xf32>
!column = tensor<8xf32>

// CHECK-LABEL: func @softplus(
//       CHECK:   ^bb0(%[[GAP:.+]]: f32, %{{.+}}: f32, %{{.+}}: f32):
//       CHECK:   %[[TOP:.+]] = arith.maximumf %{{.+}}, %[[GAP]]
//       CHECK:   %[[ABS:.+]] = math.absf %[[GAP]]
//  CHECK-NEXT:   %[[NEG:.+]] = arith.negf %[[ABS]]
//  CHECK-NEXT:   %[[E:.+]] = math.exp %[[NEG]]
//  CHECK-NEXT:   %[[REST:.+]] = math.log1p %[[E]]
//  CHECK-NEXT:   %[[SUM:.+]] = arith.addf %[[TOP]], %[[REST]]
//  CHECK-NEXT:   softmax.yield %[[SUM]]
func.func @softplus(%x: !matrix, %v: !matrix, %t: !column, %o: !matrix) -> !matrix {
  %y = softmax.rows axis 1 ins(%x, %v, %t : !matrix, !matrix, !column) outs(%o : !matrix) {
  ^bb0(%s: f32, %w: f32, %c: f32):
    %one = arith.constant 1.0 : f32
    %e = math.exp %s : f32
    %u = arith.addf %one, %e : f32
    // expected-remark @below {{with log1p}}
    %r = math.log %u : f32
    softmax.yield %r : f32
  }
  return %y : !matrix
}

// CHECK-LABEL: func @softplus_by_log1p(
//       CHECK:   ^bb0(%[[GAP:.+]]: f32, %{{.+}}: f32, %{{.+}}: f32):
//       CHECK:   %[[TOP:.+]] = arith.maximumf %{{.+}}, %[[GAP]]
//       CHECK:   %[[ABS:.+]] = math.absf %[[GAP]]
//  CHECK-NEXT:   %[[NEG:.+]] = arith.negf %[[ABS]]
//  CHECK-NEXT:   %[[E:.+]] = math.exp %[[NEG]]
//  CHECK-NEXT:   %[[REST:.+]] = math.log1p %[[E]]
//  CHECK-NEXT:   %[[SUM:.+]] = arith.addf %[[TOP]], %[[REST]]
func.func @softplus_by_log1p(%x: !matrix, %v: !matrix, %t: !column, %o: !matrix) -> !matrix {
  %y = softmax.rows axis 1 ins(%x, %v, %t : !matrix, !matrix, !column) outs(%o : !matrix) {
  ^bb0(%s: f32, %w: f32, %c: f32):
    %e = math.exp %s : f32
    // expected-remark @below {{with log1p}}
    %r = math.log1p %e : f32
    softmax.yield %r : f32
  }
  return %y : !matrix
}

// CHECK-LABEL: func @log_sigmoid(
//       CHECK:   ^bb0(%[[GAP:.+]]: f32, %{{.+}}: f32, %{{.+}}: f32):
//       CHECK:   %[[ODDS:.+]] = arith.negf %[[GAP]]
//       CHECK:   %[[TOP:.+]] = arith.maximumf %[[ODDS]],
//       CHECK:   %[[ABS:.+]] = math.absf %[[GAP]]
//  CHECK-NEXT:   %[[NEG:.+]] = arith.negf %[[ABS]]
//  CHECK-NEXT:   %[[E:.+]] = math.exp %[[NEG]]
//  CHECK-NEXT:   %[[REST:.+]] = math.log1p %[[E]]
//  CHECK-NEXT:   %[[SUM:.+]] = arith.addf %[[TOP]], %[[REST]]
//  CHECK-NEXT:   arith.negf %[[SUM]]
func.func @log_sigmoid(%x: !matrix, %v: !matrix, %t: !column, %o: !matrix) -> !matrix {
  %y = softmax.rows axis 1 ins(%x, %v, %t : !matrix, !matrix, !column) outs(%o : !matrix) {
  ^bb0(%s: f32, %w: f32, %c: f32):
    %one = arith.constant 1.0 : f32
    %n = arith.negf %s : f32
    %e = math.exp %n : f32
    %u = arith.addf %one, %e : f32
    %p = arith.divf %one, %u : f32
    // expected-remark @below {{with log1p}}
    %r = math.log %p : f32
    softmax.yield %r : f32
  }
  return %y : !matrix
}

// CHECK-LABEL: func @log_of_the_complement(
//       CHECK:   ^bb0(%[[GAP:.+]]: f32, %{{.+}}: f32, %{{.+}}: f32):
//       CHECK:   %[[TOP:.+]] = arith.maximumf %[[GAP]],
//       CHECK:   %[[ABS:.+]] = math.absf %[[GAP]]
//  CHECK-NEXT:   %[[NEG:.+]] = arith.negf %[[ABS]]
//  CHECK-NEXT:   %[[E:.+]] = math.exp %[[NEG]]
//  CHECK-NEXT:   %[[REST:.+]] = math.log1p %[[E]]
//  CHECK-NEXT:   %[[SUM:.+]] = arith.addf %[[TOP]], %[[REST]]
//  CHECK-NEXT:   arith.negf %[[SUM]]
func.func @log_of_the_complement(%x: !matrix, %v: !matrix, %t: !column, %o: !matrix) -> !matrix {
  %y = softmax.rows axis 1 ins(%x, %v, %t : !matrix, !matrix, !column) outs(%o : !matrix) {
  ^bb0(%s: f32, %w: f32, %c: f32):
    %one = arith.constant 1.0 : f32
    %n = arith.negf %s : f32
    %e = math.exp %n : f32
    %u = arith.addf %one, %e : f32
    %p = arith.divf %one, %u : f32
    %q = arith.subf %one, %p : f32
    // expected-remark @below {{with log1p}}
    %r = math.log %q : f32
    softmax.yield %r : f32
  }
  return %y : !matrix
}

// CHECK-LABEL: func @logaddexp(
//       CHECK:   ^bb0(%[[S:.+]]: f32, %[[W:.+]]: f32, %[[C:.+]]: f32):
//       CHECK:   %[[SAME:.+]] = arith.cmpf oeq, %[[S]], %[[W]]
//       CHECK:   %[[GAP:.+]] = arith.select %[[SAME]]
//       CHECK:   %[[TOP:.+]] = arith.maximumf %[[S]], %[[W]]
//       CHECK:   %[[ABS:.+]] = math.absf %[[GAP]]
//  CHECK-NEXT:   %[[NEG:.+]] = arith.negf %[[ABS]]
//  CHECK-NEXT:   %[[E:.+]] = math.exp %[[NEG]]
//  CHECK-NEXT:   %[[REST:.+]] = math.log1p %[[E]]
//  CHECK-NEXT:   %[[SUM:.+]] = arith.addf %[[TOP]], %[[REST]]
func.func @logaddexp(%x: !matrix, %v: !matrix, %t: !column, %o: !matrix) -> !matrix {
  %y = softmax.rows axis 1 ins(%x, %v, %t : !matrix, !matrix, !column) outs(%o : !matrix) {
  ^bb0(%s: f32, %w: f32, %c: f32):
    %a = math.exp %s : f32
    %b = math.exp %w : f32
    %u = arith.addf %a, %b : f32
    // expected-remark @below {{with log1p}}
    %r = math.log %u : f32
    softmax.yield %r : f32
  }
  return %y : !matrix
}

// CHECK-LABEL: func @a_share_of_two(
//       CHECK:   ^bb0(%[[S:.+]]: f32, %[[W:.+]]: f32, %[[C:.+]]: f32):
//  CHECK-NEXT:   %[[ODDS:.+]] = arith.subf %[[W]], %[[S]]
//       CHECK:   math.exp %[[ODDS]]
//   CHECK-NOT:   math.exp
func.func @a_share_of_two(%x: !matrix, %v: !matrix, %t: !column, %o: !matrix) -> !matrix {
  %y = softmax.rows axis 1 ins(%x, %v, %t : !matrix, !matrix, !column) outs(%o : !matrix) {
  ^bb0(%s: f32, %w: f32, %c: f32):
    %a = math.exp %s : f32
    %b = math.exp %w : f32
    %u = arith.addf %a, %b : f32
    // expected-remark @below {{as a sigmoid}}
    %r = arith.divf %a, %u : f32
    softmax.yield %r : f32
  }
  return %y : !matrix
}

// CHECK-LABEL: func @negative_a_term_of_unknown_sign(
//       CHECK:   %[[U:.+]] = arith.addf
//  CHECK-NEXT:   math.log %[[U]]
func.func @negative_a_term_of_unknown_sign(%x: !matrix, %v: !matrix, %t: !column, %o: !matrix) -> !matrix {
  %y = softmax.rows axis 1 ins(%x, %v, %t : !matrix, !matrix, !column) outs(%o : !matrix) {
  ^bb0(%s: f32, %w: f32, %c: f32):
    %e = math.exp %s : f32
    %u = arith.addf %e, %w : f32
    %r = math.log %u : f32
    softmax.yield %r : f32
  }
  return %y : !matrix
}

// CHECK-LABEL: func @negative_sigmoid_is_safe(
//       CHECK:   %[[U:.+]] = arith.addf
//  CHECK-NEXT:   arith.divf %{{.+}}, %[[U]]
func.func @negative_sigmoid_is_safe(%x: !matrix, %v: !matrix, %t: !column, %o: !matrix) -> !matrix {
  %y = softmax.rows axis 1 ins(%x, %v, %t : !matrix, !matrix, !column) outs(%o : !matrix) {
  ^bb0(%s: f32, %w: f32, %c: f32):
    %one = arith.constant 1.0 : f32
    %n = arith.negf %s : f32
    %e = math.exp %n : f32
    %u = arith.addf %one, %e : f32
    %r = arith.divf %one, %u : f32
    softmax.yield %r : f32
  }
  return %y : !matrix
}
