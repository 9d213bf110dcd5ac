// RUN: softmax-opt %s --split-input-file --verify-diagnostics

func.func @h1_rank(%x: tensor<2x4x8xf32>, %w: tensor<5x8xf32>, %y: tensor<4xi64>) {
  // expected-error @+1 {{expects 'input' to have rank 2, but got 'tensor<2x4x8xf32>'}}
  %0 = softmax.linear_cross_entropy %x, %w, %y
      : tensor<2x4x8xf32>, tensor<5x8xf32>, tensor<4xi64> -> tensor<f32>
  return
}

// -----

func.func @h1_depth(%x: tensor<4x8xf32>, %w: tensor<8x5xf32>, %y: tensor<4xi64>) {
  // expected-error @+1 {{expects size 8 in dimension 1 of 'weight', to match 'input', but got 5}}
  %0 = softmax.linear_cross_entropy %x, %w, %y
      : tensor<4x8xf32>, tensor<8x5xf32>, tensor<4xi64> -> tensor<f32>
  return
}

// -----

func.func @h1_bias(%x: tensor<4x8xf32>, %w: tensor<5x8xf32>, %y: tensor<4xi64>, %b: tensor<8xf32>) {
  // expected-error @+1 {{expects size 5 in dimension 0 of 'bias', to match 'weight', but got 8}}
  %0 = softmax.linear_cross_entropy %x, %w, %y bias %b
      : tensor<4x8xf32>, tensor<5x8xf32>, tensor<4xi64>, tensor<8xf32> -> tensor<f32>
  return
}

// -----

func.func @h2_labels(%x: tensor<4x8xf32>, %w: tensor<5x8xf32>, %y: tensor<5xi64>) {
  // expected-error @+1 {{expects size 4 in dimension 0 of 'target', to match 'input', but got 5}}
  %0 = softmax.linear_cross_entropy %x, %w, %y
      : tensor<4x8xf32>, tensor<5x8xf32>, tensor<5xi64> -> tensor<f32>
  return
}

// -----

func.func @h2_probabilities(%x: tensor<4x8xf32>, %w: tensor<5x8xf32>, %y: tensor<4x8xf32>) {
  // expected-error @+1 {{expects size 5 in dimension 1 of 'target', to match 'weight', but got 8}}
  %0 = softmax.linear_cross_entropy %x, %w, %y
      : tensor<4x8xf32>, tensor<5x8xf32>, tensor<4x8xf32> -> tensor<f32>
  return
}

// -----

func.func @h3_softcap(%x: tensor<4x8xf32>, %w: tensor<5x8xf32>, %y: tensor<4xi64>) {
  // expected-error @+1 {{expects softcap to be finite and positive}}
  %0 = softmax.linear_cross_entropy %x, %w, %y softcap 0.0
      : tensor<4x8xf32>, tensor<5x8xf32>, tensor<4xi64> -> tensor<f32>
  return
}

// -----

func.func @h3_z_loss(%x: tensor<4x8xf32>, %w: tensor<5x8xf32>, %y: tensor<4xi64>) {
  // expected-error @+1 {{expects z_loss to be finite and not negative}}
  %0 = softmax.linear_cross_entropy %x, %w, %y z_loss -1.0
      : tensor<4x8xf32>, tensor<5x8xf32>, tensor<4xi64> -> tensor<f32>
  return
}

// -----

func.func @h4_temperature(%x: tensor<4x8xf32>, %w: tensor<5x8xf32>, %y: tensor<4xi64>) {
  // expected-error @+1 {{expects temperature to be finite and positive}}
  %0:2 = softmax.linear_log_probs %x, %w, %y temperature 0.0
      : tensor<4x8xf32>, tensor<5x8xf32>, tensor<4xi64> -> tensor<4xf32>, tensor<4xf32>
  return
}
