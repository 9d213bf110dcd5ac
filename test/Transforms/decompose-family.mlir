// RUN: softmax-opt %s --softmax-decompose | FileCheck %s --implicit-check-not=softmax.online
// RUN: softmax-opt %s --softmax-decompose --softmax-stabilize=remarks --softmax-fuse-online 2>&1 \
// RUN:   | FileCheck %s --check-prefix=ONLINE --implicit-check-not=unstable

// Each op is its textbook formula, and the general rules then give it one reducing sweep.

!matrix = tensor<8x64xf32>
!column = tensor<8xf32>
!labels = tensor<8xi64>

// CHECK-LABEL: func @temperature_per_row(
//       CHECK:   ^bb0(%[[X:.+]]: f32, %[[T:.+]]: f32):
//       CHECK:   %[[S:.+]] = arith.divf %[[X]], %[[T]]
//       CHECK:   %[[E:.+]] = math.exp %[[S]]
//       CHECK:   %[[L:.+]] = softmax.sum %[[E]]
//       CHECK:   %[[P:.+]] = arith.divf %[[E]], %[[L]]
//       CHECK:   %[[MASKED:.+]] = arith.cmpf oeq, %[[L]]
//       CHECK:   arith.select %[[MASKED]], %{{.+}}, %[[P]]
// ONLINE-LABEL: func @temperature_per_row(
//       ONLINE:   %{{.+}}, %[[L:.+]] = softmax.online_sum %{{.+}} rate
//   ONLINE-NOT:   softmax.{{sum|max}}
//       ONLINE:   arith.cmpf oeq, %[[L]]
func.func @temperature_per_row(%x: !matrix, %t: !column) -> !matrix {
  %y = softmax.softmax %x axis 1 temperature %t zero_masked_rows : !matrix, !column -> !matrix
  return %y : !matrix
}

// CHECK-LABEL: func @log_softmax(
//       CHECK:   softmax.rows axes [0, 1]
//       CHECK:   %[[P:.+]] = arith.divf
//       CHECK:   math.log %[[P]]
// ONLINE-LABEL: func @log_softmax(
//       ONLINE:   %{{.+}}, %[[L:.+]] = softmax.online_sum %[[X:.+]] :
//       ONLINE:   %[[D:.+]] = softmax.shift %[[X]],
//  ONLINE-NEXT:   %[[LOG:.+]] = math.log %[[L]]
//  ONLINE-NEXT:   arith.subf %[[D]], %[[LOG]]
func.func @log_softmax(%x: !matrix) -> !matrix {
  %y = softmax.log_softmax %x axes [-1, 0] : !matrix -> !matrix
  return %y : !matrix
}

// CHECK-LABEL: func @logsumexp(
//       CHECK:   %[[L:.+]] = softmax.sum
//       CHECK:   math.log %[[L]]
// ONLINE-LABEL: func @logsumexp(
//       ONLINE:   %{{.+}}, %[[L:.+]] = softmax.online_sum
//       ONLINE:   math.log %[[L]]
func.func @logsumexp(%x: !matrix) -> tensor<8x1xf32> {
  %y = softmax.logsumexp %x axis 1 : !matrix -> tensor<8x1xf32>
  return %y : tensor<8x1xf32>
}

// CHECK-LABEL: func @entropy(
//       CHECK:   %[[P:.+]] = arith.divf
//       CHECK:   %[[LOG:.+]] = math.log %[[P]]
//       CHECK:   arith.mulf %[[P]], %[[LOG]]
// ONLINE-LABEL: func @entropy(
//       ONLINE:   softmax.online_sum %[[X:.+]] :
//   ONLINE-NOT:   softmax.sum
//       ONLINE:   softmax.online_moment of %[[X]] score %[[X]] :
//   ONLINE-NOT:   softmax.sum
func.func @entropy(%x: !matrix) -> !column {
  %y = softmax.entropy %x axis 1 : !matrix -> !column
  return %y : !column
}

// CHECK-LABEL: func @kl_divergence(
// CHECK-COUNT-3: softmax.sum
// ONLINE-LABEL: func @kl_divergence(
//       ONLINE:   ^bb0(%[[S:.+]]: f32, %[[T:.+]]: f32):
//   ONLINE-NOT:   softmax.sum
//       ONLINE:   softmax.online_moment of %[[S]] score %[[S]] :
//       ONLINE:   softmax.online_moment of %[[T]] score %[[S]] weight %{{.+}} :
//   ONLINE-NOT:   softmax.sum
func.func @kl_divergence(%p: !matrix, %q: !matrix) -> !column {
  %y = softmax.kl_divergence %p, %q axis 1 : !matrix, !matrix -> !column
  return %y : !column
}

// The mean's two sums share one launch.
// CHECK-LABEL: func @cross_entropy(
//       CHECK:   %[[LOSSES:.+]] = softmax.rows axis 1
//       CHECK:   ^bb0(%[[X:.+]]: f32, %[[LABEL:.+]]: i64):
//       CHECK:   %[[AT:.+]] = arith.index_cast %[[LABEL]]
//       CHECK:   softmax.gather %[[X]] at %[[AT]]
//       CHECK:   softmax.rows axis 0 ins({{.*}}%[[LOSSES]]
// CHECK-COUNT-2: softmax.sum
//   CHECK-NOT:   softmax.rows
// ONLINE-LABEL: func @cross_entropy(
//       ONLINE:   %[[PIVOT:.+]] = softmax.pivot
//       ONLINE:   %[[LOGIT:.+]] = softmax.gather
//  ONLINE-NEXT:   arith.subf %[[LOGIT]], %[[PIVOT]]
func.func @cross_entropy(%x: !matrix, %labels: !labels) -> tensor<f32> {
  %y = softmax.cross_entropy %x, %labels axis 1 : !matrix, !labels -> tensor<f32>
  return %y : tensor<f32>
}

// CHECK-LABEL: func @probability_targets(
// ONLINE-LABEL: func @probability_targets(
//       ONLINE:   ^bb0(%[[X:.+]]: f32, %[[T:.+]]: f32):
//   ONLINE-DAG:   softmax.online_moment of %[[X]] weight %[[T]] :
//   ONLINE-DAG:   softmax.sum %[[T]] :
func.func @probability_targets(%x: !matrix, %t: !matrix) -> !column {
  %y = softmax.cross_entropy %x, %t axis 1 reduction none : !matrix, !matrix -> !column
  return %y : !column
}

// The denominator comes first, so that one program reads the logits and writes the gradient.
// CHECK-LABEL: func @loss_with_gradient(
//  CHECK-SAME:     %[[X:.+]]: tensor<8x64xf32>, %[[LABELS:.+]]: tensor<8xi64>
//       CHECK:   %[[KEPT:.+]] = softmax.rows axis 0 ins(%[[LABELS]] :
//       CHECK:   %[[BOTH:.+]]:2 = softmax.rows axis 1 ins(%[[X]], %[[LABELS]], %[[KEPT]] :
//       CHECK:   %[[LOSS:.+]] = softmax.rows axis 0 ins(%[[BOTH]]#0, %[[KEPT]] :
//       CHECK:   return %[[LOSS]], %[[BOTH]]#1
// ONLINE-LABEL: func @loss_with_gradient(
func.func @loss_with_gradient(%x: !matrix, %labels: !labels) -> (tensor<f32>, !matrix) {
  %y, %dx = softmax.cross_entropy_with_grad %x, %labels axis 1
      : !matrix, !labels -> tensor<f32>, !matrix
  return %y, %dx : tensor<f32>, !matrix
}

// CHECK-LABEL: func @bce(
//       CHECK:   softmax.rows axes []
// CHECK-COUNT-2: math.log %
// ONLINE-LABEL: func @bce(
//   ONLINE-NOT:   math.log %
//       ONLINE:   math.log1p
//   ONLINE-NOT:   math.log
func.func @bce(%x: !matrix, %t: !matrix) -> !matrix {
  %y = softmax.bce_with_logits %x, %t reduction none : !matrix, !matrix -> !matrix
  return %y : !matrix
}

// CHECK-LABEL: func @topk(
//       CHECK:   softmax.rows axis 1 side 2
//       CHECK:   %[[TOP:.+]], %{{.+}} = softmax.largest
//       CHECK:   math.exp %[[TOP]]
// ONLINE-LABEL: func @topk(
//       ONLINE:   %[[TOP:.+]], %{{.+}} = softmax.largest %[[X:.+]] dim 2
//       ONLINE:   softmax.online_sum %[[X]]
//       ONLINE:   %[[PIVOT:.+]] = softmax.pivot
//       ONLINE:   arith.subf %[[TOP]], %[[PIVOT]]
func.func @topk(%x: !matrix) -> (tensor<8x3xf32>, tensor<8x3xi32>) {
  %p, %i = softmax.topk %x axis 1 k 3 : !matrix -> tensor<8x3xf32>, tensor<8x3xi32>
  return %p, %i : tensor<8x3xf32>, tensor<8x3xi32>
}

// CHECK-LABEL: func @partial(
//       CHECK:   softmax.max
//       CHECK:   softmax.sum
// ONLINE-LABEL: func @partial(
//       ONLINE:   %[[M:.+]], %[[L:.+]] = softmax.online_sum
//  ONLINE-NEXT:   softmax.yield %[[M]], %[[L]]
func.func @partial(%x: !matrix) -> (!column, !column) {
  %m, %l = softmax.partial %x axis 1 : !matrix -> !column, !column
  return %m, %l : !column, !column
}

// CHECK-LABEL: func @cross_entropy_partial(
//       CHECK:   %[[AT:.+]] = arith.subi
//       CHECK:   softmax.gather %{{.+}} at %[[AT]]
// ONLINE-LABEL: func @cross_entropy_partial(
//       ONLINE:   softmax.online_sum
func.func @cross_entropy_partial(%x: !matrix, %labels: !labels, %first: tensor<i64>)
    -> (!column, !column, !column) {
  %m, %l, %z = softmax.cross_entropy_partial %x, %labels axis 1 offset %first
      : !matrix, !labels, tensor<i64> -> !column, !column, !column
  return %m, %l, %z : !column, !column, !column
}

// CHECK-LABEL: func @merge(
// ONLINE-LABEL: func @merge(
//       ONLINE:   ^bb0(%[[M:.+]]: f32, %[[L:.+]]: f32):
//       ONLINE:   softmax.online_sum %[[M]] weight %[[L]]
func.func @merge(%ms: !matrix, %ls: !matrix) -> (!column, !column) {
  %m, %l = softmax.merge %ms, %ls axis 1 : !matrix, !matrix -> !column, !column
  return %m, %l : !column, !column
}

// CHECK-LABEL: func @softmax_backward(
//       CHECK:   ^bb0(%[[Y:.+]]: f32, %[[DY:.+]]: f32):
//       CHECK:   %[[TERM:.+]] = arith.mulf %[[Y]], %[[DY]]
//       CHECK:   %[[DOT:.+]] = softmax.sum %[[TERM]]
//       CHECK:   %[[REST:.+]] = arith.subf %[[DY]], %[[DOT]]
//       CHECK:   arith.mulf %[[Y]], %[[REST]]
// ONLINE-LABEL: func @softmax_backward(
func.func @softmax_backward(%y: !matrix, %dy: !matrix) -> !matrix {
  %dx = softmax.softmax_backward %y, %dy axis 1 : !matrix, !matrix -> !matrix
  return %dx : !matrix
}

// CHECK-LABEL: func @log_softmax_backward(
//       CHECK:   ^bb0(%[[Y:.+]]: f32, %[[DY:.+]]: f32):
//       CHECK:   %[[P:.+]] = math.exp %[[Y]]
//       CHECK:   %[[TOTAL:.+]] = softmax.sum %[[DY]]
//       CHECK:   arith.mulf %[[P]], %[[TOTAL]]
// ONLINE-LABEL: func @log_softmax_backward(
//   ONLINE-NOT:   softmax.{{max|online_sum}}
func.func @log_softmax_backward(%y: !matrix, %dy: !matrix) -> !matrix {
  %dx = softmax.log_softmax_backward %y, %dy axis 1 : !matrix, !matrix -> !matrix
  return %dx : !matrix
}

// CHECK-LABEL: func @backward_from_the_input(
// CHECK-COUNT-4: softmax.rows
// ONLINE-LABEL: func @backward_from_the_input(
//   ONLINE-NOT:   softmax.{{max|sum}} %
//       ONLINE:   return
func.func @backward_from_the_input(%x: !matrix, %dy: !column, %labels: !labels)
    -> (!matrix, !matrix, !matrix, !matrix) {
  %a = softmax.logsumexp_backward %x, %dy axis 1 : !matrix, !column -> !matrix
  %b = softmax.entropy_backward %x, %dy axis 1 : !matrix, !column -> !matrix
  %c = softmax.cross_entropy_backward %x, %labels, %dy axis 1 reduction none
      : !matrix, !labels, !column -> !matrix
  %d = softmax.bce_with_logits_backward %x, %x, %x reduction none
      : !matrix, !matrix, !matrix -> !matrix
  return %a, %b, %c, %d : !matrix, !matrix, !matrix, !matrix
}

// CHECK-LABEL: func @topk_backward(
// CHECK-COUNT-2: softmax.side_sum
// ONLINE-LABEL: func @topk_backward(
//       ONLINE:   softmax.online_sum
func.func @topk_backward(%x: !matrix, %p: tensor<8x3xf32>, %i: tensor<8x3xi64>) -> !matrix {
  %dx = softmax.topk_backward %x, %p, %i, %p axis 1
      : !matrix, tensor<8x3xf32>, tensor<8x3xi64>, tensor<8x3xf32> -> !matrix
  return %dx : !matrix
}

// CHECK-LABEL: func @an_unused_gradient_is_not_computed(
//       CHECK:   tensor.empty
//   CHECK-NOT:   {{tensor.empty|math.log}}
//       CHECK:   return
// ONLINE-LABEL: func @an_unused_gradient_is_not_computed(
func.func @an_unused_gradient_is_not_computed(%p: !matrix, %q: !matrix, %dy: !column) -> !matrix {
  %dp, %dq = softmax.kl_divergence_backward %p, %q, %dy axis 1
      : !matrix, !matrix, !column -> !matrix, !matrix
  return %dq : !matrix
}
