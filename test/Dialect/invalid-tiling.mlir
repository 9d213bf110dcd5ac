// RUN: not softmax-opt %s --split-input-file --transform-interpreter 2>&1 \
// RUN:   --mlir-print-op-on-diagnostic=false | FileCheck %s

!op = !transform.any_op

func.func @four_zeros(%x: tensor<4xf32>) -> tensor<4xf32> {
  // CHECK: :[[@LINE+1]]:8: error: {{.*}} cannot be tiled along dimension 0: it is reduced, and a tile would be normalized alone
  %y = softmax.softmax %x axis 0 : tensor<4xf32> -> tensor<4xf32>
  return %y : tensor<4xf32>
}

module attributes {transform.with_named_sequence} {
  transform.named_sequence @__transform_main(%root: !op {transform.readonly}) {
    %op = transform.structured.match ops{["softmax.softmax"]} in %root : (!op) -> !op
    %tiled, %loop = transform.structured.tile_using_for %op tile_sizes [2]
        : (!op) -> (!op, !op)
    transform.yield
  }
}

// -----

!op = !transform.any_op

func.func @dynamic_row(%x: tensor<?x?xf32>, %init: tensor<?xf32>) -> tensor<?xf32> {
  // CHECK: :[[@LINE+1]]:8: error: {{.*}} cannot be tiled along dimension 1: it is reduced
  %y = softmax.rows axis 1 ins(%x : tensor<?x?xf32>) outs(%init : tensor<?xf32>) {
  ^bb0(%s: f32):
    %m = softmax.max %s : f32
    softmax.yield %m : f32
  }
  return %y : tensor<?xf32>
}

module attributes {transform.with_named_sequence} {
  transform.named_sequence @__transform_main(%root: !op {transform.readonly}) {
    %op = transform.structured.match ops{["softmax.rows"]} in %root : (!op) -> !op
    %tiled, %loop = transform.structured.tile_using_forall %op tile_sizes [2, 2]
        : (!op) -> (!op, !op)
    transform.yield
  }
}

// -----

!op = !transform.any_op

func.func @side(%x: tensor<9xf32>) -> tensor<4xi64> {
  // CHECK: :[[@LINE+1]]:12: error: {{.*}} cannot be tiled along dimension 1: it is the side dimension
  %p, %i = softmax.topk %x axis 0 k 4 : tensor<9xf32> -> tensor<4xf32>, tensor<4xi64>
  return %i : tensor<4xi64>
}

module attributes {transform.with_named_sequence} {
  transform.named_sequence @__transform_main(%root: !op {transform.readonly}) {
    %op = transform.structured.match ops{["softmax.topk"]} in %root : (!op) -> !op
    %tiled, %loop = transform.structured.tile_using_for %op tile_sizes [0, 2]
        : (!op) -> (!op, !op)
    transform.yield
  }
}

// -----

!op = !transform.any_op

func.func @sum_over_rows(%x: tensor<4xf32>) -> tensor<f32> {
  // CHECK: :[[@LINE+1]]:8: error: {{.*}} cannot be tiled along dimension 0: the loss is reduced over all rows
  %y = softmax.bce_with_logits %x, %x reduction sum : tensor<4xf32>, tensor<4xf32> -> tensor<f32>
  return %y : tensor<f32>
}

module attributes {transform.with_named_sequence} {
  transform.named_sequence @__transform_main(%root: !op {transform.readonly}) {
    %op = transform.structured.match ops{["softmax.bce_with_logits"]} in %root : (!op) -> !op
    %tiled, %loop = transform.structured.tile_using_for %op tile_sizes [2]
        : (!op) -> (!op, !op)
    transform.yield
  }
}

// -----

!op = !transform.any_op

func.func @gradient_of_a_mean(%x: tensor<4x9xf32>, %labels: tensor<4xi64>, %dy: tensor<f32>)
    -> tensor<4x9xf32> {
  // CHECK: :[[@LINE+1]]:8: error: {{.*}} cannot be tiled along dimension 0: the loss is reduced over all rows
  %y = softmax.cross_entropy_backward %x, %labels, %dy axis 1
      : tensor<4x9xf32>, tensor<4xi64>, tensor<f32> -> tensor<4x9xf32>
  return %y : tensor<4x9xf32>
}

module attributes {transform.with_named_sequence} {
  transform.named_sequence @__transform_main(%root: !op {transform.readonly}) {
    %op = transform.structured.match ops{["softmax.cross_entropy_backward"]} in %root : (!op) -> !op
    %tiled, %loop = transform.structured.tile_using_for %op tile_sizes [2]
        : (!op) -> (!op, !op)
    transform.yield
  }
}

// -----

!op = !transform.any_op

func.func @grouped_heads(%q: tensor<6x8x4xf32>, %k: tensor<2x6x4xf32>) -> tensor<6x8x4xf32> {
  // CHECK: :[[@LINE+1]]:8: error: {{.*}} cannot be tiled along dimension 0: a tile would lose its place
  %o = softmax.attention %q, %k, %k
      : tensor<6x8x4xf32>, tensor<2x6x4xf32>, tensor<2x6x4xf32> -> tensor<6x8x4xf32>
  return %o : tensor<6x8x4xf32>
}

module attributes {transform.with_named_sequence} {
  transform.named_sequence @__transform_main(%root: !op {transform.readonly}) {
    %op = transform.structured.match ops{["softmax.attention"]} in %root : (!op) -> !op
    %tiled, %loop = transform.structured.tile_using_for %op tile_sizes [2]
        : (!op) -> (!op, !op)
    transform.yield
  }
}

// -----

!op = !transform.any_op

func.func @causal_queries(%q: tensor<6x8x4xf32>, %k: tensor<2x6x4xf32>) -> tensor<6x8x4xf32> {
  // CHECK: :[[@LINE+1]]:8: error: {{.*}} cannot be tiled along dimension 1: a tile would lose its place
  %o = softmax.attention %q, %k, %k causal
      : tensor<6x8x4xf32>, tensor<2x6x4xf32>, tensor<2x6x4xf32> -> tensor<6x8x4xf32>
  return %o : tensor<6x8x4xf32>
}

module attributes {transform.with_named_sequence} {
  transform.named_sequence @__transform_main(%root: !op {transform.readonly}) {
    %op = transform.structured.match ops{["softmax.attention"]} in %root : (!op) -> !op
    %tiled, %loop = transform.structured.tile_using_for %op tile_sizes [0, 2]
        : (!op) -> (!op, !op)
    transform.yield
  }
}

// -----

!op = !transform.any_op

func.func @keys(%q: tensor<6x8x4xf32>, %k: tensor<2x6x4xf32>) -> tensor<6x8x4xf32> {
  // CHECK: :[[@LINE+1]]:8: error: {{.*}} cannot be tiled along dimension 3: it is reduced
  %o = softmax.attention %q, %k, %k
      : tensor<6x8x4xf32>, tensor<2x6x4xf32>, tensor<2x6x4xf32> -> tensor<6x8x4xf32>
  return %o : tensor<6x8x4xf32>
}

module attributes {transform.with_named_sequence} {
  transform.named_sequence @__transform_main(%root: !op {transform.readonly}) {
    %op = transform.structured.match ops{["softmax.attention"]} in %root : (!op) -> !op
    %tiled, %loop = transform.structured.tile_using_for %op tile_sizes [0, 0, 0, 2]
        : (!op) -> (!op, !op)
    transform.yield
  }
}

// -----

!op = !transform.any_op

func.func @depth(%q: tensor<8x4xf32>, %k: tensor<6x4xf32>, %init: tensor<8x4xf32>)
    -> tensor<8x4xf32> {
  // CHECK: :[[@LINE+1]]:8: error: {{.*}} cannot be tiled along dimension 2: it is a side dimension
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
    %tiled, %loop = transform.structured.tile_using_for %op tile_sizes [0, 0, 2]
        : (!op) -> (!op, !op)
    transform.yield
  }
}
