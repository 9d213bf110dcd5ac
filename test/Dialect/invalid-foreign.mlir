// RUN: softmax-opt %s --split-input-file --verify-diagnostics

func.func @g1_two_types(%x: tensor<4xf32>, %init: tensor<4xf64>) -> tensor<4xf64> {
  // expected-error @+1 {{expects data and a result of one float type}}
  %y = softmax.foreign "flip" moves (%x : tensor<4xf32>) outs(%init : tensor<4xf64>) -> tensor<4xf64>
  return %y : tensor<4xf64>
}

// -----

func.func @g2_no_terms(%x: tensor<4xf32>) -> tensor<4xf32> {
  // expected-error @+1 {{expects 2 of data, but got 1}}
  %y = softmax.foreign "scatter" adds (%x : tensor<4xf32>) outs(%x : tensor<4xf32>) -> tensor<4xf32>
  return %y : tensor<4xf32>
}

// -----

func.func @u4_not_a_row_program(%x: f32) -> f32 {
  // expected-error @+1 {{cannot have softmax.stable}}
  %y = math.exp %x {softmax.stable} : f32
  return %y : f32
}

// -----

func.func @u8_not_a_number(%x: f32) -> f32 {
  // expected-error @+1 {{expects softmax.phase to be an i64}}
  %y = math.exp %x {softmax.phase = "forward"} : f32
  return %y : f32
}
