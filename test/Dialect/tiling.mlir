// RUN: softmax-opt %s --split-input-file --verify-diagnostics --transform-interpreter \
// RUN:   --canonicalize --cse | FileCheck %s

!op = !transform.any_op

// CHECK-LABEL: func @operands_follow_their_roles(
//  CHECK-SAME:     %[[X:[^:]+]]: {{[^%]+}}%[[LABELS:[^:]+]]: {{[^%]+}}%[[W:[^:]+]]:
//       CHECK:   scf.for %[[AT:.+]] = %c0 to %c8 step %c2 iter_args(%[[OUT:.+]] =
//       CHECK:     %[[XS:.+]] = tensor.extract_slice %[[X]][0, %[[AT]]] [10, 2]
//       CHECK:     %[[LS:.+]] = tensor.extract_slice %[[LABELS]][%[[AT]]] [2]
//       CHECK:     %[[Y:.+]] = softmax.cross_entropy %[[XS]], %[[LS]] axis 0 weight %[[W]]
//       CHECK:     tensor.insert_slice %[[Y]] into %[[OUT]][0, %[[AT]]] [1, 2]
func.func @operands_follow_their_roles(%x: tensor<10x8xf32>, %labels: tensor<8xi64>,
                                       %w: tensor<10xf32>) -> tensor<1x8xf32> {
  %y = softmax.cross_entropy %x, %labels axis 0 weight %w reduction none
      : tensor<10x8xf32>, tensor<8xi64>, tensor<10xf32> -> tensor<1x8xf32>
  return %y : tensor<1x8xf32>
}

module attributes {transform.with_named_sequence} {
  transform.named_sequence @__transform_main(%root: !op {transform.readonly}) {
    %op = transform.structured.match ops{["softmax.cross_entropy"]} in %root : (!op) -> !op
    %tiled, %loop = transform.structured.tile_using_for %op tile_sizes [0, 2]
        : (!op) -> (!op, !op)
    transform.yield
  }
}

// -----

!op = !transform.any_op

// CHECK-LABEL: func @body_sees_the_whole_domain(
//  CHECK-SAME:     %[[X:[^:]+]]: tensor<?x8xf32>
//       CHECK:   %[[ROWS:.+]] = tensor.dim %[[X]], %c0
//       CHECK:   scf.forall (%[[TILE:.+]]) in
//       CHECK:     %[[AT:.+]] = affine.apply #{{.+}}(%[[TILE]])
//       CHECK:     softmax.rows axis 1 schedule #softmax.schedule<vector = 1, vectors = 1, threads = 32
//       CHECK:       %[[OWN:.+]] = softmax.index 0
//       CHECK:       %[[ROW:.+]] = arith.addi %[[OWN]], %[[AT]]
//       CHECK:       arith.subi %[[ROWS]], %[[ROW]]
func.func @body_sees_the_whole_domain(%x: tensor<?x8xf32>, %init: tensor<?xi64>) -> tensor<?xi64> {
  %y = softmax.rows axis 1
      schedule #softmax.schedule<vector = 1, vectors = 1, threads = 32, keep = input>
      ins(%x : tensor<?x8xf32>) outs(%init : tensor<?xi64>) {
  ^bb0(%s: f32):
    %row = softmax.index 0
    %rows = softmax.size 0
    %left = arith.subi %rows, %row : index
    %n = arith.index_cast %left : index to i64
    softmax.yield %n : i64
  }
  return %y : tensor<?xi64>
}

module attributes {transform.with_named_sequence} {
  transform.named_sequence @__transform_main(%root: !op {transform.readonly}) {
    %op = transform.structured.match ops{["softmax.rows"]} in %root : (!op) -> !op
    %tiled, %loop = transform.structured.tile_using_forall %op tile_sizes [4]
        : (!op) -> (!op, !op)
    transform.yield
  }
}

// -----

!op = !transform.any_op

// CHECK-LABEL: func @on_memrefs(
//  CHECK-SAME:     %[[Y:[^:]+]]: memref<8x?xf32>
//       CHECK:   scf.for %[[AT:.+]] = %c0 to %c8 step %c2
//       CHECK:     %[[TILE:.+]] = memref.subview %[[Y]][%[[AT]], 0] [2, %{{.+}}]
//       CHECK:     softmax.rows axis 1 outs(%[[TILE]] :
func.func @on_memrefs(%y: memref<8x?xf32>, %c: f32) {
  softmax.rows axis 1 outs(%y : memref<8x?xf32>) {
    %l = softmax.sum %c : f32
    softmax.yield %l : f32
  }
  return
}

module attributes {transform.with_named_sequence} {
  transform.named_sequence @__transform_main(%root: !op {transform.readonly}) {
    %op = transform.structured.match ops{["softmax.rows"]} in %root : (!op) -> !op
    %tiled, %loop = transform.structured.tile_using_for %op tile_sizes [2]
        : (!op) -> (!op, !op)
    transform.yield
  }
}

// -----

!op = !transform.any_op

// CHECK-LABEL: func @only_the_destination_has_the_width(
//       CHECK:   scf.for
//       CHECK:     softmax.rows axis 1 outs(%{{.+}} : tensor<2x?xf32>)
func.func @only_the_destination_has_the_width(%init: tensor<8x?xf32>, %c: f32) -> tensor<8x?xf32> {
  %y = softmax.rows axis 1 outs(%init : tensor<8x?xf32>) {
    %l = softmax.sum %c : f32
    softmax.yield %l : f32
  }
  return %y : tensor<8x?xf32>
}

module attributes {transform.with_named_sequence} {
  transform.named_sequence @__transform_main(%root: !op {transform.readonly}) {
    %op = transform.structured.match ops{["softmax.rows"]} in %root : (!op) -> !op
    %tiled, %loop = transform.structured.tile_using_for %op tile_sizes [2]
        : (!op) -> (!op, !op)
    transform.yield
  }
}

// -----

!op = !transform.any_op

// CHECK-LABEL: func @fused_as_a_producer(
//       CHECK:   scf.for
//       CHECK:     %[[P:.+]] = softmax.softmax %{{.+}} axis 1 : tensor<2x4xf32>
//       CHECK:     linalg.matmul ins(%[[P]],
func.func @fused_as_a_producer(%x: tensor<8x4xf32>, %v: tensor<4x3xf32>, %init: tensor<8x3xf32>)
    -> tensor<8x3xf32> {
  %p = softmax.softmax %x axis 1 : tensor<8x4xf32> -> tensor<8x4xf32>
  %o = linalg.matmul ins(%p, %v : tensor<8x4xf32>, tensor<4x3xf32>)
      outs(%init : tensor<8x3xf32>) -> tensor<8x3xf32>
  return %o : tensor<8x3xf32>
}

module attributes {transform.with_named_sequence} {
  transform.named_sequence @__transform_main(%root: !op {transform.readonly}) {
    %op = transform.structured.match ops{["linalg.matmul"]} in %root : (!op) -> !op
    %tiled, %loop = transform.structured.fuse %op tile_sizes [2, 0, 0] : (!op) -> (!op, !op)
    transform.yield
  }
}

// -----

!op = !transform.any_op

// CHECK-LABEL: func @negative_part_of_a_row(
//       CHECK:   %[[P:.+]] = softmax.softmax %{{.+}} axis 1 : tensor<8x4xf32>
//       CHECK:   scf.for %[[AT:.+]] = %c0
//       CHECK:     tensor.extract_slice %[[P]][0, %[[AT]]] [8, 2]
func.func @negative_part_of_a_row(%x: tensor<8x4xf32>, %v: tensor<4x3xf32>, %init: tensor<8x3xf32>)
    -> tensor<8x3xf32> {
  // expected-remark @below {{did not fuse this op into a loop that may tile its dimension 1: it is reduced}}
  %p = softmax.softmax %x axis 1 : tensor<8x4xf32> -> tensor<8x4xf32>
  %o = linalg.matmul ins(%p, %v : tensor<8x4xf32>, tensor<4x3xf32>)
      outs(%init : tensor<8x3xf32>) -> tensor<8x3xf32>
  return %o : tensor<8x3xf32>
}

module attributes {transform.with_named_sequence} {
  transform.named_sequence @__transform_main(%root: !op {transform.readonly}) {
    %op = transform.structured.match ops{["linalg.matmul"]} in %root : (!op) -> !op
    %tiled, %loop = transform.structured.fuse %op tile_sizes [0, 0, 2] : (!op) -> (!op, !op)
    transform.yield
  }
}

// -----

!op = !transform.any_op

// CHECK-LABEL: func @attention_by_batch_and_query(
//  CHECK-SAME:     %[[Q:[^:]+]]: tensor<4x6x8x4xf32>, %[[K:[^:]+]]: tensor<1x2x5x4xf32>, %[[N:[^:]+]]:
//       CHECK:   scf.for %[[B:.+]] = %c0
//       CHECK:     scf.for %[[I:.+]] = %c0
//   CHECK-DAG:       %[[QS:.+]] = tensor.extract_slice %[[Q]][%[[B]], 0, %[[I]], 0] [2, 6, 4, 4]
//   CHECK-DAG:       %[[NS:.+]] = tensor.extract_slice %[[N]][%[[B]]] [2]
//       CHECK:       softmax.attention %[[QS]], %[[K]], %[[K]] lengths %[[NS]]
func.func @attention_by_batch_and_query(%q: tensor<4x6x8x4xf32>, %k: tensor<1x2x5x4xf32>,
                                        %n: tensor<4xi32>) -> tensor<4x6x8x4xf32> {
  %o = softmax.attention %q, %k, %k lengths %n
      : tensor<4x6x8x4xf32>, tensor<1x2x5x4xf32>, tensor<1x2x5x4xf32>, tensor<4xi32>
      -> tensor<4x6x8x4xf32>
  return %o : tensor<4x6x8x4xf32>
}

module attributes {transform.with_named_sequence} {
  transform.named_sequence @__transform_main(%root: !op {transform.readonly}) {
    %op = transform.structured.match ops{["softmax.attention"]} in %root : (!op) -> !op
    %tiled, %loop:2 = transform.structured.tile_using_for %op tile_sizes [2, 0, 4]
        : (!op) -> (!op, !op, !op)
    transform.yield
  }
}

// -----

!op = !transform.any_op

// CHECK-LABEL: func @contraction_keeps_its_tiles(
//       CHECK:   scf.for
//       CHECK:     softmax.rows {{.*}} #softmax.tiles<{{.*}} : tensor<2x4xf32>, tensor<6x4xf32>,
func.func @contraction_keeps_its_tiles(%q: tensor<8x4xf32>, %k: tensor<6x4xf32>, %init: tensor<8x4xf32>)
    -> tensor<8x4xf32> {
  %y = softmax.rows axis 1 side [2, 3] maps [
      affine_map<(i, j, d, e) -> (i, d)>, affine_map<(i, j, d, e) -> (j, d)>,
      affine_map<(i, j, d, e) -> (j, e)>, affine_map<(i, j, d, e) -> (i, e)>]
      schedule [#softmax.tiles<engine = fma, queries = 16, keys = 32, warps = 4>]
      ins(%q, %k, %k : tensor<8x4xf32>, tensor<6x4xf32>, tensor<6x4xf32>)
      outs(%init : tensor<8x4xf32>) {
  ^bb0(%a: f32, %b: f32, %v: f32):
    %s = softmax.dot %a, %b : f32, f32 -> f32
    %m, %o = softmax.online_sum %s weight %v : f32
    softmax.yield %o : f32
  }
  return %y : tensor<8x4xf32>
}

module attributes {transform.with_named_sequence} {
  transform.named_sequence @__transform_main(%root: !op {transform.readonly}) {
    %op = transform.structured.match ops{["softmax.rows"]} in %root : (!op) -> !op
    %tiled, %loop = transform.structured.tile_using_for %op tile_sizes [2]
        : (!op) -> (!op, !op)
    transform.yield
  }
}
