// RUN: softmax-opt %s --split-input-file --verify-diagnostics

func.func @n1_rank_1(%q: tensor<8xf32>, %k: tensor<8xf32>, %v: tensor<3xf32>) {
  // expected-error @+1 {{expects 'query' to have rank 2 or more}}
  %o = softmax.attention %q, %k, %v
      : tensor<8xf32>, tensor<8xf32>, tensor<3xf32> -> tensor<3xf32>
  return
}

// -----

func.func @n1_other_rank(%q: tensor<2x4x5x8xf32>, %k: tensor<4x7x8xf32>, %v: tensor<2x4x7x3xf32>) {
  // expected-error @+1 {{expects 'key' to have rank 4, but got}}
  %o = softmax.attention %q, %k, %v
      : tensor<2x4x5x8xf32>, tensor<4x7x8xf32>, tensor<2x4x7x3xf32> -> tensor<2x4x5x3xf32>
  return
}

// -----

func.func @n1_heads_do_not_divide(%q: tensor<2x4x5x8xf32>, %k: tensor<2x3x7x8xf32>, %v: tensor<2x3x7x3xf32>) {
  // expected-error @+1 {{expects the heads of 'key' to divide the 4 of 'query', but got 3}}
  %o = softmax.attention %q, %k, %v
      : tensor<2x4x5x8xf32>, tensor<2x3x7x8xf32>, tensor<2x3x7x3xf32> -> tensor<2x4x5x3xf32>
  return
}

// -----

func.func @n1_no_key_head(%q: tensor<2x4x5x8xf32>, %k: tensor<2x0x7x8xf32>, %v: tensor<2x0x7x3xf32>) {
  // expected-error @+1 {{to divide the 4 of 'query', but got 0}}
  %o = softmax.attention %q, %k, %v
      : tensor<2x4x5x8xf32>, tensor<2x0x7x8xf32>, tensor<2x0x7x3xf32> -> tensor<2x4x5x3xf32>
  return
}

// -----

func.func @n1_heads_of_the_value(%q: tensor<2x4x5x8xf32>, %k: tensor<2x2x7x8xf32>, %v: tensor<2x1x7x3xf32>) {
  // expected-error @+1 {{expects size 2 in dimension 1 of 'value', to match 'key', but got 1}}
  %o = softmax.attention %q, %k, %v
      : tensor<2x4x5x8xf32>, tensor<2x2x7x8xf32>, tensor<2x1x7x3xf32> -> tensor<2x4x5x3xf32>
  return
}

// -----

func.func @n1_batch(%q: tensor<2x4x5x8xf32>, %k: tensor<3x4x7x8xf32>, %v: tensor<2x4x7x3xf32>) {
  // expected-error @+1 {{expects size 2 in dimension 0 of 'key', to match 'query', but got 3}}
  %o = softmax.attention %q, %k, %v
      : tensor<2x4x5x8xf32>, tensor<3x4x7x8xf32>, tensor<2x4x7x3xf32> -> tensor<2x4x5x3xf32>
  return
}

// -----

func.func @n1_depth(%q: tensor<2x4x5x8xf32>, %k: tensor<2x4x7x16xf32>, %v: tensor<2x4x7x3xf32>) {
  // expected-error @+1 {{expects size 8 in dimension 3 of 'key', to match 'query', but got 16}}
  %o = softmax.attention %q, %k, %v
      : tensor<2x4x5x8xf32>, tensor<2x4x7x16xf32>, tensor<2x4x7x3xf32> -> tensor<2x4x5x3xf32>
  return
}

// -----

func.func @n1_fewer_values(%q: tensor<2x4x5x8xf32>, %k: tensor<2x4x7x8xf32>, %v: tensor<2x4x1x3xf32>) {
  // expected-error @+1 {{expects size 7 in dimension 2 of 'value', to match 'key', but got 1}}
  %o = softmax.attention %q, %k, %v
      : tensor<2x4x5x8xf32>, tensor<2x4x7x8xf32>, tensor<2x4x1x3xf32> -> tensor<2x4x5x3xf32>
  return
}

// -----

func.func @n1_result(%q: tensor<2x4x5x8xf32>, %k: tensor<2x4x7x8xf32>, %v: tensor<2x4x7x3xf32>) {
  // expected-error @+1 {{expects size 3 in dimension 3 of 'result', to match 'value', but got 8}}
  %o = softmax.attention %q, %k, %v
      : tensor<2x4x5x8xf32>, tensor<2x4x7x8xf32>, tensor<2x4x7x3xf32> -> tensor<2x4x5x8xf32>
  return
}

// -----

func.func @n1_logsumexp(%q: tensor<2x4x5x8xf32>, %k: tensor<2x4x7x8xf32>, %v: tensor<2x4x7x3xf32>) {
  // expected-error @+1 {{expects size 5 in dimension 2 of 'logsumexp', to match 'query', but got 7}}
  %o:2 = softmax.attention %q, %k, %v
      : tensor<2x4x5x8xf32>, tensor<2x4x7x8xf32>, tensor<2x4x7x3xf32> -> tensor<2x4x5x3xf32>, tensor<2x4x7xf32>
  return
}

// -----

func.func @n2_dynamic_depth(%q: tensor<2x4x5x?xf32>, %k: tensor<2x4x7x8xf32>, %v: tensor<2x4x7x3xf32>) {
  // expected-error @+1 {{expects the last size of 'query' to be static and in [1, 256], but got ?}}
  %o = softmax.attention %q, %k, %v
      : tensor<2x4x5x?xf32>, tensor<2x4x7x8xf32>, tensor<2x4x7x3xf32> -> tensor<2x4x5x3xf32>
  return
}

// -----

func.func @n2_too_many_features(%q: tensor<2x4x5x8xf32>, %k: tensor<2x4x7x8xf32>, %v: tensor<2x4x7x257xf32>) {
  // expected-error @+1 {{expects the last size of 'value' to be static and in [1, 256], but got 257}}
  %o = softmax.attention %q, %k, %v
      : tensor<2x4x5x8xf32>, tensor<2x4x7x8xf32>, tensor<2x4x7x257xf32> -> tensor<2x4x5x3xf32>
  return
}

// -----

func.func @n3_mask(%q: tensor<2x4x5x8xf32>, %k: tensor<2x4x7x8xf32>, %v: tensor<2x4x7x3xf32>, %x: tensor<5x5xi1>) {
  // expected-error @+1 {{expects size 7 in dimension 1 of 'mask', to match 'key', but got 5}}
  %o = softmax.attention %q, %k, %v mask %x
      : tensor<2x4x5x8xf32>, tensor<2x4x7x8xf32>, tensor<2x4x7x3xf32>, tensor<5x5xi1> -> tensor<2x4x5x3xf32>
  return
}

// -----

func.func @n3_bias(%q: tensor<2x4x5x8xf32>, %k: tensor<2x4x7x8xf32>, %v: tensor<2x4x7x3xf32>, %x: tensor<1x2x4x5x7xf32>) {
  // expected-error @+1 {{expects 'bias' to have rank 4 or less}}
  %o = softmax.attention %q, %k, %v bias %x
      : tensor<2x4x5x8xf32>, tensor<2x4x7x8xf32>, tensor<2x4x7x3xf32>, tensor<1x2x4x5x7xf32> -> tensor<2x4x5x3xf32>
  return
}

// -----

func.func @n4_length_per_query(%q: tensor<2x4x5x8xf32>, %k: tensor<2x4x7x8xf32>, %v: tensor<2x4x7x3xf32>, %x: tensor<2x4x5xi32>) {
  // expected-error @+1 {{expects 'lengths' to have rank 2 or less}}
  %o = softmax.attention %q, %k, %v lengths %x
      : tensor<2x4x5x8xf32>, tensor<2x4x7x8xf32>, tensor<2x4x7x3xf32>, tensor<2x4x5xi32> -> tensor<2x4x5x3xf32>
  return
}

// -----

func.func @n4_lengths(%q: tensor<2x4x5x8xf32>, %k: tensor<2x4x7x8xf32>, %v: tensor<2x4x7x3xf32>, %x: tensor<4xi64>) {
  // expected-error @+1 {{expects size 2 in dimension 0 of 'lengths', to match 'query', but got 4}}
  %o = softmax.attention %q, %k, %v lengths %x
      : tensor<2x4x5x8xf32>, tensor<2x4x7x8xf32>, tensor<2x4x7x3xf32>, tensor<4xi64> -> tensor<2x4x5x3xf32>
  return
}

// -----

func.func @n5_scale(%q: tensor<2x4x5x8xf32>, %k: tensor<2x4x7x8xf32>, %v: tensor<2x4x7x3xf32>) {
  // expected-error @+1 {{expects a finite scale}}
  %o = softmax.attention %q, %k, %v scale 0x7FF0000000000000
      : tensor<2x4x5x8xf32>, tensor<2x4x7x8xf32>, tensor<2x4x7x3xf32> -> tensor<2x4x5x3xf32>
  return
}

// -----

func.func @n5_window(%q: tensor<2x4x5x8xf32>, %k: tensor<2x4x7x8xf32>, %v: tensor<2x4x7x3xf32>) {
  // expected-error @+1 {{expects 'window_right' to be 0 or more, but got -1}}
  %o = softmax.attention %q, %k, %v window_right -1
      : tensor<2x4x5x8xf32>, tensor<2x4x7x8xf32>, tensor<2x4x7x3xf32> -> tensor<2x4x5x3xf32>
  return
}
