// RUN: softmax-opt %s --split-input-file --verify-diagnostics

func.func @no_axis_keyword(%x: tensor<4x8xf32>) {
  // expected-error @+1 {{expected 'axis' or 'axes'}}
  %r = softmax.softmax %x dim 1 : tensor<4x8xf32> -> tensor<4x8xf32>
  return
}

// -----

func.func @axis_is_not_an_integer(%x: tensor<4x8xf32>) {
  // expected-error @+1 {{expected integer value}}
  %r = softmax.softmax %x axis last : tensor<4x8xf32> -> tensor<4x8xf32>
  return
}

// -----

func.func @axis_past_64_bits(%x: tensor<4x8xf32>) {
  // expected-error @+1 {{integer value too large}}
  %r = softmax.softmax %x axis 99999999999999999999 : tensor<4x8xf32> -> tensor<4x8xf32>
  return
}

// -----

func.func @axes_without_brackets(%x: tensor<4x8xf32>) {
  // expected-error @+1 {{expected '['}}
  %r = softmax.softmax %x axes 1 : tensor<4x8xf32> -> tensor<4x8xf32>
  return
}

// -----

func.func @temperature_is_a_string(%x: tensor<4x8xf32>) {
  // expected-error @+1 {{expected a number}}
  %r = softmax.softmax %x axis 1 temperature "hot" : tensor<4x8xf32> -> tensor<4x8xf32>
  return
}

// -----

func.func @temperature_is_a_bool(%x: tensor<4x8xf32>) {
  // expected-error @+1 {{expected a number}}
  %r = softmax.softmax %x axis 1 temperature true : tensor<4x8xf32> -> tensor<4x8xf32>
  return
}

// -----

func.func @temperature_is_missing(%x: tensor<4x8xf32>) {
  // expected-error @+1 {{expected a number}}
  %r = softmax.softmax %x axis 1 temperature : tensor<4x8xf32> -> tensor<4x8xf32>
  return
}

// -----

func.func @smoothing_is_not_a_number(%x: tensor<4x8xf32>, %y: tensor<4xi64>) {
  // expected-error @+1 {{expected a number}}
  %r = softmax.cross_entropy %x, %y axis 1 label_smoothing unit : tensor<4x8xf32>, tensor<4xi64> -> tensor<f32>
  return
}

// -----

func.func @option_twice(%x: tensor<4x8xf32>, %y: tensor<4xi64>) {
  // expected-error @+1 {{`reduction` clause can appear at most once}}
  %r = softmax.cross_entropy %x, %y axis 1 reduction sum reduction sum : tensor<4x8xf32>, tensor<4xi64> -> tensor<f32>
  return
}
