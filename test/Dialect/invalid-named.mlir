// RUN: softmax-opt %s --split-input-file --verify-diagnostics

func.func @c1_axis_too_large(%x: tensor<4x8xf32>) {
  // expected-error @+1 {{expects an axis in [-2, 2), but got 2}}
  %r = softmax.softmax %x axis 2 : tensor<4x8xf32> -> tensor<4x8xf32>
  return
}

// -----

func.func @c1_axis_too_small(%x: tensor<4x8xf32>) {
  // expected-error @+1 {{expects an axis in [-2, 2), but got -3}}
  %r = softmax.softmax %x axis -3 : tensor<4x8xf32> -> tensor<4x8xf32>
  return
}

// -----

func.func @c1_lowest_axis(%x: tensor<4x8xf32>) {
  // expected-error @+1 {{expects an axis in [-2, 2), but got -9223372036854775808}}
  %r = softmax.logsumexp %x axis -9223372036854775808 : tensor<4x8xf32> -> tensor<4xf32>
  return
}

// -----

func.func @c1_rank_0(%x: tensor<f32>) {
  // expected-error @+1 {{expects an axis in [-1, 1), but got 1}}
  %r = softmax.softmax %x axis 1 : tensor<f32> -> tensor<f32>
  return
}

// -----

func.func @c1_no_axis(%x: tensor<4x8xf32>) {
  // expected-error @+1 {{expects at least one axis, but got none}}
  %r = softmax.log_softmax %x axes [] : tensor<4x8xf32> -> tensor<4x8xf32>
  return
}

// -----

func.func @c1_axis_twice(%x: tensor<4x8xf32>) {
  // expected-error @+1 {{expects distinct axes, but got dimension 1 twice in [1, -1]}}
  %r = softmax.entropy %x axes [1, -1] : tensor<4x8xf32> -> tensor<4xf32>
  return
}

// -----

func.func @c1_topk_over_two_axes(%x: tensor<4x8xf32>) {
  // expected-error @+1 {{expects exactly one axis, but got [0, 1]}}
  %r:2 = softmax.topk %x axes [0, 1] k 2 : tensor<4x8xf32> -> tensor<4x2xf32>, tensor<4x2xi64>
  return
}

// -----

func.func @c1_topk_backward_without_axis(%x: tensor<4x8xf32>, %p: tensor<4x2xf32>, %i: tensor<4x2xi64>, %dp: tensor<4x2xf32>) {
  // expected-error @+1 {{expects exactly one axis, but got []}}
  %r = softmax.topk_backward %x, %p, %i, %dp axes [] : tensor<4x8xf32>, tensor<4x2xf32>, tensor<4x2xi64>, tensor<4x2xf32> -> tensor<4x8xf32>
  return
}

// -----

func.func @c1_cross_entropy_of_rank_0(%x: tensor<f32>, %y: tensor<i64>) {
  // expected-error @+1 {{expects an input of rank 1 or more, but got 'tensor<f32>'}}
  %r = softmax.cross_entropy %x, %y axis 0 : tensor<f32>, tensor<i64> -> tensor<f32>
  return
}

// -----

func.func @c1_partial_over_two_axes(%x: tensor<4x8xf32>, %y: tensor<i64>, %o: tensor<i64>) {
  // expected-error @+1 {{expects exactly one axis, but got [0, 1]}}
  %r:3 = softmax.cross_entropy_partial %x, %y axes [0, 1] offset %o : tensor<4x8xf32>, tensor<i64>, tensor<i64> -> tensor<f32>, tensor<f32>, tensor<f32>
  return
}

// -----

func.func @c2_other_rank(%x: tensor<4x8xf32>) {
  // expected-error @+1 {{expects 'result' to have rank 2, but got 'tensor<4xf32>'}}
  %r = softmax.softmax %x axis 1 : tensor<4x8xf32> -> tensor<4xf32>
  return
}

// -----

func.func @c2_other_size(%x: tensor<4x8xf32>) {
  // expected-error @+1 {{expects size 8 in dimension 1 of 'result', to match 'input', but got 9}}
  %r = softmax.log_softmax %x axis 1 : tensor<4x8xf32> -> tensor<4x9xf32>
  return
}

// -----

func.func @c2_grad(%y: tensor<4x8xf32>, %dy: tensor<4x9xf32>) {
  // expected-error @+1 {{expects size 8 in dimension 1 of 'grad', to match 'output', but got 9}}
  %r = softmax.softmax_backward %y, %dy axis 1 : tensor<4x8xf32>, tensor<4x9xf32> -> tensor<4x8xf32>
  return
}

// -----

func.func @c2_sizes_that_the_input_leaves_open(%y: tensor<4x?xf32>, %dy: tensor<4x8xf32>) {
  // expected-error @+1 {{expects size 8 in dimension 1 of 'result', to match 'grad', but got 9}}
  %r = softmax.log_softmax_backward %y, %dy axis 1 : tensor<4x?xf32>, tensor<4x8xf32> -> tensor<4x9xf32>
  return
}

// -----

func.func @c2_logsumexp_backward(%x: tensor<4x8xf32>, %dy: tensor<4xf32>) {
  // expected-error @+1 {{expects size 8 in dimension 1 of 'result', to match 'input', but got 9}}
  %r = softmax.logsumexp_backward %x, %dy axis 1 : tensor<4x8xf32>, tensor<4xf32> -> tensor<4x9xf32>
  return
}

// -----

func.func @c2_entropy_backward(%x: tensor<4x8xf32>, %dy: tensor<4xf32>) {
  // expected-error @+1 {{expects size 8 in dimension 1 of 'result', to match 'input', but got 9}}
  %r = softmax.entropy_backward %x, %dy axis 1 : tensor<4x8xf32>, tensor<4xf32> -> tensor<4x9xf32>
  return
}

// -----

func.func @c2_kl(%p: tensor<4x8xf32>, %q: tensor<4x9xf32>) {
  // expected-error @+1 {{expects size 8 in dimension 1 of 'q', to match 'p', but got 9}}
  %r = softmax.kl_divergence %p, %q axis 1 : tensor<4x8xf32>, tensor<4x9xf32> -> tensor<4xf32>
  return
}

// -----

func.func @c2_kl_backward_q(%p: tensor<4x8xf32>, %q: tensor<4x9xf32>, %dy: tensor<4xf32>) {
  // expected-error @+1 {{expects size 8 in dimension 1 of 'q', to match 'p', but got 9}}
  %r:2 = softmax.kl_divergence_backward %p, %q, %dy axis 1 : tensor<4x8xf32>, tensor<4x9xf32>, tensor<4xf32> -> tensor<4x8xf32>, tensor<4x8xf32>
  return
}

// -----

func.func @c2_kl_p_gradient(%p: tensor<4x8xf32>, %q: tensor<4x8xf32>, %dy: tensor<4xf32>) {
  // expected-error @+1 {{expects size 8 in dimension 1 of 'p_gradient', to match 'p', but got 9}}
  %r:2 = softmax.kl_divergence_backward %p, %q, %dy axis 1 : tensor<4x8xf32>, tensor<4x8xf32>, tensor<4xf32> -> tensor<4x9xf32>, tensor<4x8xf32>
  return
}

// -----

func.func @c2_kl_q_gradient(%p: tensor<4x8xf32>, %q: tensor<4x8xf32>, %dy: tensor<4xf32>) {
  // expected-error @+1 {{expects size 8 in dimension 1 of 'q_gradient', to match 'p', but got 9}}
  %r:2 = softmax.kl_divergence_backward %p, %q, %dy axis 1 : tensor<4x8xf32>, tensor<4x8xf32>, tensor<4xf32> -> tensor<4x8xf32>, tensor<4x9xf32>
  return
}

// -----

func.func @c3_rank(%x: tensor<4x8xf32>) {
  // expected-error @+1 {{expects 'result' to have an element per row, in rank 1 or 2, but got 'tensor<f32>'}}
  %r = softmax.logsumexp %x axis 1 : tensor<4x8xf32> -> tensor<f32>
  return
}

// -----

func.func @c3_rank_0(%x: tensor<f32>) {
  // expected-error @+1 {{expects 'result' to have an element per row, in rank 0, but got 'tensor<1xf32>'}}
  %r = softmax.logsumexp %x axis 0 : tensor<f32> -> tensor<1xf32>
  return
}

// -----

func.func @c3_kept_axis_is_dynamic(%x: tensor<4x8xf32>) {
  // expected-error @+1 {{expects 'result' to have an element per row, and so size 1 in dimension 1, but got ?}}
  %r = softmax.entropy %x axis 1 : tensor<4x8xf32> -> tensor<4x?xf32>
  return
}

// -----

func.func @c3_size_after_the_axis(%x: tensor<4x8xf32>) {
  // expected-error @+1 {{expects size 8 in dimension 0 of 'result', to match 'input', but got 4}}
  %r = softmax.logsumexp %x axis 0 : tensor<4x8xf32> -> tensor<4xf32>
  return
}

// -----

func.func @c3_logsumexp_grad(%x: tensor<4x8xf32>, %dy: tensor<5xf32>) {
  // expected-error @+1 {{expects size 4 in dimension 0 of 'grad', to match 'input', but got 5}}
  %r = softmax.logsumexp_backward %x, %dy axis 1 : tensor<4x8xf32>, tensor<5xf32> -> tensor<4x8xf32>
  return
}

// -----

func.func @c3_entropy_grad(%x: tensor<4x8xf32>, %dy: tensor<5xf32>) {
  // expected-error @+1 {{expects size 4 in dimension 0 of 'grad', to match 'input', but got 5}}
  %r = softmax.entropy_backward %x, %dy axis 1 : tensor<4x8xf32>, tensor<5xf32> -> tensor<4x8xf32>
  return
}

// -----

func.func @c3_kl(%p: tensor<?x8xf32>, %q: tensor<4x8xf32>) {
  // expected-error @+1 {{expects size 4 in dimension 0 of 'result', to match 'q', but got 5}}
  %r = softmax.kl_divergence %p, %q axis 1 : tensor<?x8xf32>, tensor<4x8xf32> -> tensor<5xf32>
  return
}

// -----

func.func @c3_kl_grad(%p: tensor<4x8xf32>, %q: tensor<4x8xf32>, %dy: tensor<5xf32>) {
  // expected-error @+1 {{expects size 4 in dimension 0 of 'grad', to match 'p', but got 5}}
  %r:2 = softmax.kl_divergence_backward %p, %q, %dy axis 1 : tensor<4x8xf32>, tensor<4x8xf32>, tensor<5xf32> -> tensor<4x8xf32>, tensor<4x8xf32>
  return
}

// -----

func.func @c4_shape(%x: tensor<4x8xf32>, %t: tensor<5xf32>) {
  // expected-error @+1 {{expects size 4 in dimension 0 of 'temperature', to match 'input', but got 5}}
  %r = softmax.softmax %x axis 1 temperature %t : tensor<4x8xf32>, tensor<5xf32> -> tensor<4x8xf32>
  return
}

// -----

func.func @c4_backward(%y: tensor<4x8xf32>, %dy: tensor<4x8xf32>, %t: tensor<5xf32>) {
  // expected-error @+1 {{expects size 4 in dimension 0 of 'temperature', to match 'output', but got 5}}
  %r = softmax.softmax_backward %y, %dy axis 1 temperature %t : tensor<4x8xf32>, tensor<4x8xf32>, tensor<5xf32> -> tensor<4x8xf32>
  return
}

// -----

func.func @c4_topk(%x: tensor<4x8xf32>, %t: tensor<5xf32>) {
  // expected-error @+1 {{expects size 4 in dimension 0 of 'temperature', to match 'input', but got 5}}
  %r:2 = softmax.topk %x axis 1 k 2 temperature %t : tensor<4x8xf32>, tensor<5xf32> -> tensor<4x2xf32>, tensor<4x2xi64>
  return
}

// -----

func.func @c4_topk_backward(%x: tensor<4x8xf32>, %p: tensor<4x2xf32>, %i: tensor<4x2xi64>, %dp: tensor<4x2xf32>, %t: tensor<5xf32>) {
  // expected-error @+1 {{expects size 4 in dimension 0 of 'temperature', to match 'input', but got 5}}
  %r = softmax.topk_backward %x, %p, %i, %dp axis 1 temperature %t : tensor<4x8xf32>, tensor<4x2xf32>, tensor<4x2xi64>, tensor<4x2xf32>, tensor<5xf32> -> tensor<4x8xf32>
  return
}

// -----

func.func @c4_nan(%x: tensor<4x8xf32>) {
  // expected-error @+1 {{expects a temperature that is a number, but got NaN}}
  %r = softmax.softmax %x axis 1 temperature 0x7FF8000000000000 : tensor<4x8xf32> -> tensor<4x8xf32>
  return
}

// -----

func.func @c4_both_forms(%x: tensor<4xf32>, %t: tensor<f32>) {
  // expected-error @+1 {{expects one temperature, but got an operand and a constant}}
  %r = "softmax.softmax"(%x, %t) <{axes = array<i64: 0>, constant_temperature = 2.0 : f64}> : (tensor<4xf32>, tensor<f32>) -> tensor<4xf32>
  return
}

// -----

func.func @k1_zero(%x: tensor<4x8xf32>) {
  // expected-error @+1 {{expects k in [1, 1024], but got 0}}
  %r:2 = softmax.topk %x axis 1 k 0 : tensor<4x8xf32> -> tensor<4x0xf32>, tensor<4x0xi64>
  return
}

// -----

func.func @k1_negative(%x: tensor<4x8xf32>) {
  // expected-error @+1 {{expects k in [1, 1024], but got -9223372036854775808}}
  %r:2 = softmax.topk %x axis 1 k -9223372036854775808 : tensor<4x8xf32> -> tensor<4x?xf32>, tensor<4x?xi64>
  return
}

// -----

func.func @k1_too_many(%x: tensor<99xf32>) {
  // expected-error @+1 {{expects k in [1, 1024], but got 1025}}
  %r:2 = softmax.topk %x axis 0 k 1025 : tensor<99xf32> -> tensor<1025xf32>, tensor<1025xi64>
  return
}

// -----

func.func @k1_row_too_short(%x: tensor<4x8xf32>) {
  // expected-error @+1 {{expects rows of 9 to 4294967296 elements with 'i64' indices, but got 8}}
  %r:2 = softmax.topk %x axis 1 k 9 : tensor<4x8xf32> -> tensor<4x9xf32>, tensor<4x9xi64>
  return
}

// -----

func.func @k1_row_too_long(%x: tensor<4294967297xf32>) {
  // expected-error @+1 {{expects rows of 1 to 4294967296 elements with 'i64' indices, but got 4294967297}}
  %r:2 = softmax.topk %x axis 0 k 1 : tensor<4294967297xf32> -> tensor<1xf32>, tensor<1xi64>
  return
}

// -----

func.func @k1_row_too_long_for_i32(%x: tensor<2147483649xf32>) {
  // expected-error @+1 {{expects rows of 1 to 2147483648 elements with 'i32' indices, but got 2147483649}}
  %r:2 = softmax.topk %x axis 0 k 1 : tensor<2147483649xf32> -> tensor<1xf32>, tensor<1xi32>
  return
}

// -----

func.func @topk_values(%x: tensor<4x8xf32>) {
  // expected-error @+1 {{expects size 2 along the axis of 'values', but got 8}}
  %r:2 = softmax.topk %x axis 1 k 2 : tensor<4x8xf32> -> tensor<4x8xf32>, tensor<4x2xi64>
  return
}

// -----

func.func @topk_indices(%x: tensor<4x8xf32>) {
  // expected-error @+1 {{expects size 4 in dimension 0 of 'indices', to match 'input', but got 5}}
  %r:2 = softmax.topk %x axis 1 k 2 : tensor<4x8xf32> -> tensor<4x2xf32>, tensor<5x2xi64>
  return
}

// -----

func.func @k2_dynamic(%x: tensor<4x8xf32>, %p: tensor<4x2xf32>, %i: tensor<4x?xi64>, %dp: tensor<4x2xf32>) {
  // expected-error @+1 {{expects a static size in [1, 64] along the axis of 'indices', but got ?}}
  %r = softmax.topk_backward %x, %p, %i, %dp axis 1 : tensor<4x8xf32>, tensor<4x2xf32>, tensor<4x?xi64>, tensor<4x2xf32> -> tensor<4x8xf32>
  return
}

// -----

func.func @k2_too_many(%x: tensor<99xf32>, %p: tensor<65xf32>, %i: tensor<65xi64>, %dp: tensor<65xf32>) {
  // expected-error @+1 {{expects a static size in [1, 64] along the axis of 'values', but got 65}}
  %r = softmax.topk_backward %x, %p, %i, %dp axis 0 : tensor<99xf32>, tensor<65xf32>, tensor<65xi64>, tensor<65xf32> -> tensor<99xf32>
  return
}

// -----

func.func @topk_backward_rank(%x: tensor<4x8xf32>, %p: tensor<4xf32>, %i: tensor<4x2xi64>, %dp: tensor<4x2xf32>) {
  // expected-error @+1 {{expects 'values' to have rank 2, but got}}
  %r = softmax.topk_backward %x, %p, %i, %dp axis 1 : tensor<4x8xf32>, tensor<4xf32>, tensor<4x2xi64>, tensor<4x2xf32> -> tensor<4x8xf32>
  return
}

// -----

func.func @topk_backward_grad(%x: tensor<4x8xf32>, %p: tensor<4x2xf32>, %i: tensor<4x2xi64>, %dp: tensor<4x8xf32>) {
  // expected-error @+1 {{expects size 2 along the axis of 'grad', but got 8}}
  %r = softmax.topk_backward %x, %p, %i, %dp axis 1 : tensor<4x8xf32>, tensor<4x2xf32>, tensor<4x2xi64>, tensor<4x8xf32> -> tensor<4x8xf32>
  return
}

// -----

func.func @topk_backward_result(%x: tensor<4x8xf32>, %p: tensor<4x2xf32>, %i: tensor<4x2xi64>, %dp: tensor<4x2xf32>) {
  // expected-error @+1 {{expects size 8 in dimension 1 of 'result', to match 'input', but got 9}}
  %r = softmax.topk_backward %x, %p, %i, %dp axis 1 : tensor<4x8xf32>, tensor<4x2xf32>, tensor<4x2xi64>, tensor<4x2xf32> -> tensor<4x9xf32>
  return
}

// -----

func.func @labels(%x: tensor<4x8xf32>, %y: tensor<5xi64>) {
  // expected-error @+1 {{expects size 4 in dimension 0 of 'target', to match 'input', but got 5}}
  %r = softmax.cross_entropy %x, %y axis 1 : tensor<4x8xf32>, tensor<5xi64> -> tensor<f32>
  return
}

// -----

func.func @probabilities(%x: tensor<4x8xf32>, %y: tensor<4xf32>) {
  // expected-error @+1 {{expects 'target' to have rank 2, but got}}
  %r = softmax.cross_entropy %x, %y axis 1 : tensor<4x8xf32>, tensor<4xf32> -> tensor<f32>
  return
}

// -----

func.func @mean_per_row(%x: tensor<4x8xf32>, %y: tensor<4xi64>) {
  // expected-error @+1 {{expects 'result' to have rank 0, but got}}
  %r = softmax.cross_entropy %x, %y axis 1 : tensor<4x8xf32>, tensor<4xi64> -> tensor<4xf32>
  return
}

// -----

func.func @no_reduction_in_rank_0(%x: tensor<4x8xf32>, %y: tensor<4xi64>) {
  // expected-error @+1 {{expects 'result' to have an element per row}}
  %r = softmax.cross_entropy %x, %y axis 1 reduction none : tensor<4x8xf32>, tensor<4xi64> -> tensor<f32>
  return
}

// -----

func.func @cross_entropy_grad(%x: tensor<4x8xf32>, %y: tensor<4xi64>, %dy: tensor<4xf32>) {
  // expected-error @+1 {{expects 'grad' to have rank 0, but got}}
  %r = softmax.cross_entropy_backward %x, %y, %dy axis 1 reduction sum : tensor<4x8xf32>, tensor<4xi64>, tensor<4xf32> -> tensor<4x8xf32>
  return
}

// -----

func.func @cross_entropy_backward_result(%x: tensor<4x8xf32>, %y: tensor<4xi64>, %dy: tensor<f32>) {
  // expected-error @+1 {{expects size 8 in dimension 1 of 'result', to match 'input', but got 9}}
  %r = softmax.cross_entropy_backward %x, %y, %dy axis 1 : tensor<4x8xf32>, tensor<4xi64>, tensor<f32> -> tensor<4x9xf32>
  return
}

// -----

func.func @cross_entropy_gradient(%x: tensor<4x8xf32>, %y: tensor<4xi64>) {
  // expected-error @+1 {{expects size 8 in dimension 1 of 'gradient', to match 'input', but got 9}}
  %r:2 = softmax.cross_entropy_with_grad %x, %y axis 1 : tensor<4x8xf32>, tensor<4xi64> -> tensor<f32>, tensor<4x9xf32>
  return
}

// -----

func.func @l1_rank(%x: tensor<4x8xf32>, %y: tensor<4xi64>, %w: tensor<4x8xf32>) {
  // expected-error @+1 {{expects 'weight' to have rank 1, but got}}
  %r = softmax.cross_entropy %x, %y axis 1 weight %w : tensor<4x8xf32>, tensor<4xi64>, tensor<4x8xf32> -> tensor<f32>
  return
}

// -----

func.func @l1_size(%x: tensor<4x8xf32>, %y: tensor<4xi64>, %w: tensor<4xf32>) {
  // expected-error @+1 {{expects size 8 in dimension 0 of 'weight', to match 'input', but got 4}}
  %r = softmax.cross_entropy %x, %y axis 1 weight %w : tensor<4x8xf32>, tensor<4xi64>, tensor<4xf32> -> tensor<f32>
  return
}

// -----

func.func @l2_negative(%x: tensor<4x8xf32>, %y: tensor<4xi64>) {
  // expected-error @+1 {{expects label_smoothing in [0, 1], but got -5}}
  %r = softmax.cross_entropy %x, %y axis 1 label_smoothing -0.5 : tensor<4x8xf32>, tensor<4xi64> -> tensor<f32>
  return
}

// -----

func.func @l2_above_one(%x: tensor<4x8xf32>, %y: tensor<4xi64>) {
  // expected-error @+1 {{expects label_smoothing in [0, 1], but got 2}}
  %r = softmax.cross_entropy %x, %y axis 1 label_smoothing 2 : tensor<4x8xf32>, tensor<4xi64> -> tensor<f32>
  return
}

// -----

func.func @l2_nan(%x: tensor<4x8xf32>, %y: tensor<4xi64>) {
  // expected-error @+1 {{expects label_smoothing in [0, 1], but got nan}}
  %r = softmax.cross_entropy %x, %y axis 1 label_smoothing 0x7FF8000000000000 : tensor<4x8xf32>, tensor<4xi64> -> tensor<f32>
  return
}

// -----

func.func @l3(%x: tensor<4x8xf32>, %y: tensor<4x8xf32>) {
  // expected-error @+1 {{expects integer labels with ignore_index, but got a target of 'f32'}}
  %r = softmax.cross_entropy %x, %y axis 1 ignore_index 0 : tensor<4x8xf32>, tensor<4x8xf32> -> tensor<f32>
  return
}

// -----

func.func @bce_target(%x: tensor<4x8xf32>, %y: tensor<4x9xf32>) {
  // expected-error @+1 {{expects size 8 in dimension 1 of 'target', to match 'input', but got 9}}
  %r = softmax.bce_with_logits %x, %y : tensor<4x8xf32>, tensor<4x9xf32> -> tensor<f32>
  return
}

// -----

func.func @bce_mean(%x: tensor<4x8xf32>, %y: tensor<4x8xf32>) {
  // expected-error @+1 {{expects 'result' to have rank 0, but got}}
  %r = softmax.bce_with_logits %x, %y : tensor<4x8xf32>, tensor<4x8xf32> -> tensor<4x8xf32>
  return
}

// -----

func.func @bce_grad(%x: tensor<4x8xf32>, %y: tensor<4x8xf32>, %dy: tensor<f32>) {
  // expected-error @+1 {{expects 'grad' to have rank 2, but got}}
  %r = softmax.bce_with_logits_backward %x, %y, %dy reduction none : tensor<4x8xf32>, tensor<4x8xf32>, tensor<f32> -> tensor<4x8xf32>
  return
}

// -----

func.func @bce_backward_result(%x: tensor<4x8xf32>, %y: tensor<4x8xf32>, %dy: tensor<f32>) {
  // expected-error @+1 {{expects size 8 in dimension 1 of 'result', to match 'input', but got 9}}
  %r = softmax.bce_with_logits_backward %x, %y, %dy : tensor<4x8xf32>, tensor<4x8xf32>, tensor<f32> -> tensor<4x9xf32>
  return
}

// -----

func.func @l4_rank(%x: tensor<4x8xf32>, %y: tensor<4x8xf32>, %w: tensor<1x4x8xf32>) {
  // expected-error @+1 {{expects 'weight' to have rank 2 or less, but got 'tensor<1x4x8xf32>'}}
  %r = softmax.bce_with_logits %x, %y weight %w : tensor<4x8xf32>, tensor<4x8xf32>, tensor<1x4x8xf32> -> tensor<f32>
  return
}

// -----

func.func @l4_size(%x: tensor<4x8xf32>, %y: tensor<4x8xf32>, %w: tensor<4xf32>) {
  // expected-error @+1 {{expects size 8 in dimension 0 of 'pos_weight', to match 'input', but got 4}}
  %r = softmax.bce_with_logits %x, %y pos_weight %w : tensor<4x8xf32>, tensor<4x8xf32>, tensor<4xf32> -> tensor<f32>
  return
}

// -----

func.func @p1_two_types(%x: tensor<4x8xf32>) {
  // expected-error @+1 {{expects all parts of a state to have one element type, but got 'f32' and 'f64'}}
  %r:2 = softmax.partial %x axis 1 : tensor<4x8xf32> -> tensor<4xf32>, tensor<4xf64>
  return
}

// -----

func.func @p1_narrow(%x: tensor<4x8xf64>, %y: tensor<4xi64>, %o: tensor<i64>) {
  // expected-error @+1 {{expects a state of 'f64', like its input, but got 'f32'}}
  %r:3 = softmax.cross_entropy_partial %x, %y axis 1 offset %o : tensor<4x8xf64>, tensor<4xi64>, tensor<i64> -> tensor<4xf32>, tensor<4xf32>, tensor<4xf32>
  return
}

// -----

func.func @p1_merged_operands(%m: tensor<4x8xf32>, %l: tensor<4x8xf64>) {
  // expected-error @+1 {{expects all parts of a state to have one element type, but got 'f32' and 'f64'}}
  %r:2 = softmax.merge %m, %l axis 1 : tensor<4x8xf32>, tensor<4x8xf64> -> tensor<4xf64>, tensor<4xf64>
  return
}

// -----

func.func @p1_merged_results(%m: tensor<4x8xf64>, %l: tensor<4x8xf64>) {
  // expected-error @+1 {{expects a state of 'f64', like its input, but got 'f32'}}
  %r:2 = softmax.merge %m, %l axis 1 : tensor<4x8xf64>, tensor<4x8xf64> -> tensor<4xf32>, tensor<4xf32>
  return
}

// -----

func.func @partial_sum(%x: tensor<?x8xf32>) {
  // expected-error @+1 {{expects size 4 in dimension 0 of 'sum', to match 'max', but got 5}}
  %r:2 = softmax.partial %x axis 1 : tensor<?x8xf32> -> tensor<4xf32>, tensor<5xf32>
  return
}

// -----

func.func @p2_labels(%x: tensor<4x8xf32>, %y: tensor<i64>, %o: tensor<i64>) {
  // expected-error @+1 {{expects 'labels' to have an element per row}}
  %r:3 = softmax.cross_entropy_partial %x, %y axis 1 offset %o : tensor<4x8xf32>, tensor<i64>, tensor<i64> -> tensor<4xf32>, tensor<4xf32>, tensor<4xf32>
  return
}

// -----

func.func @p2_offset(%x: tensor<4x8xf32>, %y: tensor<4xi64>, %o: tensor<5xi64>) {
  // expected-error @+1 {{expects size 4 in dimension 0 of 'offset', to match 'input', but got 5}}
  %r:3 = softmax.cross_entropy_partial %x, %y axis 1 offset %o : tensor<4x8xf32>, tensor<4xi64>, tensor<5xi64> -> tensor<4xf32>, tensor<4xf32>, tensor<4xf32>
  return
}

// -----

func.func @partial_logit(%x: tensor<4x8xf32>, %y: tensor<4xi64>, %o: tensor<i64>) {
  // expected-error @+1 {{expects size 4 in dimension 0 of 'logit', to match 'input', but got 5}}
  %r:3 = softmax.cross_entropy_partial %x, %y axis 1 offset %o : tensor<4x8xf32>, tensor<4xi64>, tensor<i64> -> tensor<4xf32>, tensor<4xf32>, tensor<5xf32>
  return
}

// -----

func.func @p3_no_logit(%m: tensor<4x8xf32>, %l: tensor<4x8xf32>, %z: tensor<4x8xf32>) {
  // expected-error @+1 {{expects 3 results, one per operand, but got 2}}
  %r:2 = softmax.merge %m, %l, %z axis 1 : tensor<4x8xf32>, tensor<4x8xf32>, tensor<4x8xf32> -> tensor<4xf32>, tensor<4xf32>
  return
}

// -----

func.func @p3_no_logits(%m: tensor<4x8xf32>, %l: tensor<4x8xf32>) {
  // expected-error @+1 {{expects 2 results, one per operand, but got 3}}
  %r:3 = softmax.merge %m, %l axis 1 : tensor<4x8xf32>, tensor<4x8xf32> -> tensor<4xf32>, tensor<4xf32>, tensor<4xf32>
  return
}

// -----

func.func @merge_sums(%m: tensor<4x8xf32>, %l: tensor<4x9xf32>) {
  // expected-error @+1 {{expects size 8 in dimension 1 of 'sums', to match 'maxima', but got 9}}
  %r:2 = softmax.merge %m, %l axis 1 : tensor<4x8xf32>, tensor<4x9xf32> -> tensor<4xf32>, tensor<4xf32>
  return
}

// -----

func.func @merge_logits(%m: tensor<4x8xf32>, %l: tensor<4x8xf32>, %z: tensor<4x9xf32>) {
  // expected-error @+1 {{expects size 8 in dimension 1 of 'logits', to match 'maxima', but got 9}}
  %r:3 = softmax.merge %m, %l, %z axis 1 : tensor<4x8xf32>, tensor<4x8xf32>, tensor<4x9xf32> -> tensor<4xf32>, tensor<4xf32>, tensor<4xf32>
  return
}

// -----

func.func @merge_logit(%m: tensor<4x8xf32>, %l: tensor<4x8xf32>, %z: tensor<4x8xf32>) {
  // expected-error @+1 {{expects size 4 in dimension 0 of 'logit', to match 'maxima', but got 5}}
  %r:3 = softmax.merge %m, %l, %z axis 1 : tensor<4x8xf32>, tensor<4x8xf32>, tensor<4x8xf32> -> tensor<4xf32>, tensor<4xf32>, tensor<5xf32>
  return
}

// -----

func.func @encoded_operand(%x: tensor<4xf32, "a">) {
  // expected-error @+1 {{expects tensors without an encoding, but got 'tensor<4xf32, "a">'}}
  %r = softmax.softmax %x axis 0 : tensor<4xf32, "a"> -> tensor<4xf32>
  return
}

// -----

func.func @encoded_result(%x: tensor<4xf32>) {
  // expected-error @+1 {{expects tensors without an encoding}}
  %r = softmax.softmax %x axis 0 : tensor<4xf32> -> tensor<4xf32, "a">
  return
}

// -----

func.func @integers(%x: tensor<4xi32>) {
  // expected-error @+1 {{must be ranked tensor of f16, bf16, f32 or f64 values}}
  %r = softmax.softmax %x axis 0 : tensor<4xi32> -> tensor<4xf32>
  return
}
