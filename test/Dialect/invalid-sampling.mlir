// RUN: softmax-opt %s --split-input-file --verify-diagnostics

func.func @g1_axes(%x: tensor<4x8xf32>) {
  // expected-error @+1 {{expects exactly one axis}}
  %0 = softmax.filtered_softmax %x axes [0, 1] : tensor<4x8xf32> -> tensor<4x8xf32>
  return
}

// -----

func.func @g1_width(%x: tensor<16777217xf32>) {
  // expected-error @+1 {{expects rows of at most 16777216 elements, but got 16777217}}
  %0 = softmax.filtered_softmax %x axis 0 : tensor<16777217xf32> -> tensor<16777217xf32>
  return
}

// -----

func.func @g2_setting(%x: tensor<4x8xf32>, %s: tensor<8xf32>) {
  // expected-error @+1 {{expects size 4 in dimension 0 of 'top_p'}}
  %0 = softmax.filtered_softmax %x axis 1 top_p %s : tensor<4x8xf32>, tensor<8xf32> -> tensor<4x8xf32>
  return
}

// -----

func.func @g2_seed(%x: tensor<4x8xf32>, %s: tensor<3xi64>) {
  // expected-error @+1 {{expects size 4 in dimension 0 of 'seed'}}
  %0 = softmax.sample %x axis 1 seed %s : tensor<4x8xf32>, tensor<3xi64> -> tensor<4xi64>
  return
}

// -----

func.func @d7_width(%x: tensor<4x16777217xf32>, %init: tensor<4xf32>, %k: index) {
  %0 = softmax.rows axis 1 ins(%x : tensor<4x16777217xf32>) outs(%init : tensor<4xf32>) {
  ^bb0(%s: f32):
    // expected-error @+1 {{expects rows of at most 16777216 elements}}
    %value, %at = softmax.threshold %s count %k : f32
    softmax.yield %value : f32
  }
  return
}

// -----

func.func @d8_no_share(%x: tensor<4x8xf32>, %init: tensor<4xf32>, %k: index) {
  %0 = softmax.rows axis 1 ins(%x : tensor<4x8xf32>) outs(%init : tensor<4xf32>) {
  ^bb0(%s: f32):
    // expected-error @+1 {{expects either a count, or a weight and a share}}
    %value, %at = softmax.threshold %s weight %s : f32
    softmax.yield %value : f32
  }
  return
}

// -----

func.func @r12_share(%x: tensor<4x8xf32>, %init: tensor<4xf32>, %k: index) {
  %0 = softmax.rows axis 1 ins(%x : tensor<4x8xf32>) outs(%init : tensor<4xf32>) {
  ^bb0(%s: f32):
    // expected-error @+1 {{expects one limit per row}}
    %value, %at = softmax.threshold %s weight %s share %s : f32
    softmax.yield %value : f32
  }
  return
}
