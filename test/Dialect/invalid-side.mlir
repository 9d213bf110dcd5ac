// RUN: softmax-opt %s --split-input-file --verify-diagnostics

func.func @side_without_maps(%x: tensor<4x8xf32>, %t: tensor<4x2xf32>, %o: tensor<4x2xf32>) {
  // expected-error @+1 {{needs 'maps' with 'side'}}
  %y = softmax.rows axis 1 side 2 ins(%x, %t : tensor<4x8xf32>, tensor<4x2xf32>) outs(%o : tensor<4x2xf32>) {
  ^bb0(%s: f32, %w: f32):
    softmax.yield %s : f32
  }
  return
}

// -----

func.func @r5_output_spans_only_the_side(%x: tensor<4x8xf32>, %t: tensor<4x2xf32>, %o: tensor<2xf32>) {
  // expected-error @+1 {{expects output 0 to span the row dimensions}}
  %y = softmax.rows axis 1 side 2 maps [affine_map<(i, j, k) -> (i, j)>, affine_map<(i, j, k) -> (i, k)>, affine_map<(i, j, k) -> (k)>] ins(%x, %t : tensor<4x8xf32>, tensor<4x2xf32>) outs(%o : tensor<2xf32>) {
  ^bb0(%s: f32, %w: f32):
    softmax.yield %s : f32
  }
  return
}

// -----

func.func @r10_element_into_the_side(%x: tensor<4x8xf32>, %t: tensor<4x2xf32>, %o: tensor<4x2xf32>) {
  // expected-error @+1 {{yields a value that varies along dimension 1 into output 0, which does not span it}}
  %y = softmax.rows axis 1 side 2 maps [affine_map<(i, j, k) -> (i, j)>, affine_map<(i, j, k) -> (i, k)>, affine_map<(i, j, k) -> (i, k)>] ins(%x, %t : tensor<4x8xf32>, tensor<4x2xf32>) outs(%o : tensor<4x2xf32>) {
  ^bb0(%s: f32, %w: f32):
    softmax.yield %s : f32
  }
  return
}

// -----

func.func @r10_side_into_a_row_result(%x: tensor<4x8xf32>, %t: tensor<4x2xf32>, %o: tensor<4xf32>) {
  // expected-error @+1 {{yields a value that varies along dimension 2 into output 0, which does not span it}}
  %y = softmax.rows axis 1 side 2 maps [affine_map<(i, j, k) -> (i, j)>, affine_map<(i, j, k) -> (i, k)>, affine_map<(i, j, k) -> (i)>] ins(%x, %t : tensor<4x8xf32>, tensor<4x2xf32>) outs(%o : tensor<4xf32>) {
  ^bb0(%s: f32, %w: f32):
    %top, %at = softmax.largest %s dim 2 : f32
    softmax.yield %top : f32
  }
  return
}

// -----

func.func @r11_side_out_of_range(%x: tensor<4x8xf32>, %t: tensor<4x2xf32>, %o: tensor<4x2xf32>) {
  // expected-error @+1 {{expects different side dimensions in [0, 3) that are not reduced, but got [3]}}
  %y = softmax.rows axis 1 side 3 maps [affine_map<(i, j, k) -> (i, j)>, affine_map<(i, j, k) -> (i, k)>, affine_map<(i, j, k) -> (i, k)>] ins(%x, %t : tensor<4x8xf32>, tensor<4x2xf32>) outs(%o : tensor<4x2xf32>) {
  ^bb0(%s: f32, %w: f32):
    softmax.yield %s : f32
  }
  return
}

// -----

func.func @r11_side_is_negative(%x: tensor<4x8xf32>, %t: tensor<4x2xf32>, %o: tensor<4x2xf32>) {
  // expected-error @+1 {{expects different side dimensions in [0, 3) that are not reduced, but got [-1]}}
  %y = softmax.rows axis 1 side -1 maps [affine_map<(i, j, k) -> (i, j)>, affine_map<(i, j, k) -> (i, k)>, affine_map<(i, j, k) -> (i, k)>] ins(%x, %t : tensor<4x8xf32>, tensor<4x2xf32>) outs(%o : tensor<4x2xf32>) {
  ^bb0(%s: f32, %w: f32):
    softmax.yield %s : f32
  }
  return
}

// -----

func.func @r11_side_is_reduced(%x: tensor<4x8xf32>, %t: tensor<4x2xf32>, %o: tensor<4x2xf32>) {
  // expected-error @+1 {{expects different side dimensions in [0, 3) that are not reduced, but got [1]}}
  %y = softmax.rows axis 1 side 1 maps [affine_map<(i, j, k) -> (i, j)>, affine_map<(i, j, k) -> (i, k)>, affine_map<(i, j, k) -> (i, k)>] ins(%x, %t : tensor<4x8xf32>, tensor<4x2xf32>) outs(%o : tensor<4x2xf32>) {
  ^bb0(%s: f32, %w: f32):
    softmax.yield %s : f32
  }
  return
}

// -----

func.func @f1_dynamic_side(%x: tensor<4x8xf32>, %t: tensor<4x?xf32>, %o: tensor<4x?xf32>) {
  // expected-error @+1 {{expects the side dimension to have a static size in [1, 64], but got ?}}
  %y = softmax.rows axis 1 side 2 maps [affine_map<(i, j, k) -> (i, j)>, affine_map<(i, j, k) -> (i, k)>, affine_map<(i, j, k) -> (i, k)>] schedule #softmax.schedule<vector = 1, vectors = 1, threads = 32, keep = nothing> ins(%x, %t : tensor<4x8xf32>, tensor<4x?xf32>) outs(%o : tensor<4x?xf32>) {
  ^bb0(%s: f32, %w: f32):
    %m = softmax.max %s : f32
    softmax.yield %m : f32
  }
  return
}

// -----

func.func @f1_empty_side(%x: tensor<4x8xf32>, %t: tensor<4x0xf32>, %o: tensor<4x0xf32>) {
  // expected-error @+1 {{expects the side dimension to have a static size in [1, 64], but got 0}}
  %y = softmax.rows axis 1 side 2 maps [affine_map<(i, j, k) -> (i, j)>, affine_map<(i, j, k) -> (i, k)>, affine_map<(i, j, k) -> (i, k)>] schedule #softmax.schedule<vector = 1, vectors = 1, threads = 32, keep = nothing> ins(%x, %t : tensor<4x8xf32>, tensor<4x0xf32>) outs(%o : tensor<4x0xf32>) {
  ^bb0(%s: f32, %w: f32):
    %m = softmax.max %s : f32
    softmax.yield %m : f32
  }
  return
}

// -----

func.func @f1_side_too_long(%x: tensor<4x8xf32>, %t: tensor<4x65xf32>, %o: tensor<4x65xf32>) {
  // expected-error @+1 {{expects the side dimension to have a static size in [1, 64], but got 65}}
  %y = softmax.rows axis 1 side 2 maps [affine_map<(i, j, k) -> (i, j)>, affine_map<(i, j, k) -> (i, k)>, affine_map<(i, j, k) -> (i, k)>] schedule #softmax.schedule<vector = 1, vectors = 1, threads = 32, keep = nothing> ins(%x, %t : tensor<4x8xf32>, tensor<4x65xf32>) outs(%o : tensor<4x65xf32>) {
  ^bb0(%s: f32, %w: f32):
    %m = softmax.max %s : f32
    softmax.yield %m : f32
  }
  return
}

// -----

func.func @f2_operand_spans_both(%x: tensor<4x8xf32>, %t: tensor<8x2xf32>, %o: tensor<4x2xf32>) {
  // expected-error @+1 {{expects no operand to span both the side dimension and a reduced one, but operand 1 does}}
  %y = softmax.rows axis 1 side 2 maps [affine_map<(i, j, k) -> (i, j)>, affine_map<(i, j, k) -> (j, k)>, affine_map<(i, j, k) -> (i, k)>] schedule #softmax.schedule<vector = 1, vectors = 1, threads = 32, keep = nothing> ins(%x, %t : tensor<4x8xf32>, tensor<8x2xf32>) outs(%o : tensor<4x2xf32>) {
  ^bb0(%s: f32, %w: f32):
    %m = softmax.max %s : f32
    softmax.yield %m : f32
  }
  return
}

// -----

func.func @f3_side_in_a_reduction(%x: tensor<4x8xf32>, %t: tensor<4x2xf32>, %o: tensor<4x2xf32>) {
  %y = softmax.rows axis 1 side 2 maps [affine_map<(i, j, k) -> (i, j)>, affine_map<(i, j, k) -> (i, k)>, affine_map<(i, j, k) -> (i, k)>] schedule #softmax.schedule<vector = 1, vectors = 1, threads = 32, keep = nothing> ins(%x, %t : tensor<4x8xf32>, tensor<4x2xf32>) outs(%o : tensor<4x2xf32>) {
  ^bb0(%s: f32, %w: f32):
    // expected-error @+1 {{expects operands that do not vary along the side dimension, but operand 1 does}}
    %m, %l = softmax.online_sum %s weight %w : f32
    softmax.yield %l : f32
  }
  return
}

// -----

func.func @r12_rate_of_a_sum(%x: tensor<4x8xf32>, %t: tensor<4x2xf32>, %o: tensor<4x2xf32>) {
  %y = softmax.rows axis 1 side 2 maps [affine_map<(i, j, k) -> (i, j)>, affine_map<(i, j, k) -> (i, k)>, affine_map<(i, j, k) -> (i, k)>] ins(%x, %t : tensor<4x8xf32>, tensor<4x2xf32>) outs(%o : tensor<4x2xf32>) {
  ^bb0(%s: f32, %w: f32):
    // expected-error @+1 {{expects one rate per row, but got one that varies along the row}}
    %m, %l = softmax.online_sum %s rate %s : f32
    softmax.yield %l : f32
  }
  return
}

// -----

func.func @r12_rate_of_a_moment(%x: tensor<4x8xf32>, %t: tensor<4x2xf32>, %o: tensor<4x2xf32>) {
  %y = softmax.rows axis 1 side 2 maps [affine_map<(i, j, k) -> (i, j)>, affine_map<(i, j, k) -> (i, k)>, affine_map<(i, j, k) -> (i, k)>] ins(%x, %t : tensor<4x8xf32>, tensor<4x2xf32>) outs(%o : tensor<4x2xf32>) {
  ^bb0(%s: f32, %w: f32):
    // expected-error @+1 {{expects one rate per row, but got one that varies along the row}}
    %a = softmax.online_moment of %s score %s rate %s : f32
    softmax.yield %a : f32
  }
  return
}

// -----

func.func @r12_position(%x: tensor<4x8xf32>, %t: tensor<4x2xf32>, %o: tensor<4x2xf32>) {
  %y = softmax.rows axis 1 side 2 maps [affine_map<(i, j, k) -> (i, j)>, affine_map<(i, j, k) -> (i, k)>, affine_map<(i, j, k) -> (i, k)>] ins(%x, %t : tensor<4x8xf32>, tensor<4x2xf32>) outs(%o : tensor<4x2xf32>) {
  ^bb0(%s: f32, %w: f32):
    %j = softmax.index 1
    // expected-error @+1 {{expects one position per row, but got one that varies along the row}}
    %g = softmax.gather %s at %j : f32
    softmax.yield %g : f32
  }
  return
}

// -----

func.func @d2_largest(%x: tensor<4x8xf32>, %t: tensor<4x2xf32>, %o: tensor<4x2xf32>) {
  %y = softmax.rows axis 1 side 2 maps [affine_map<(i, j, k) -> (i, j)>, affine_map<(i, j, k) -> (i, k)>, affine_map<(i, j, k) -> (i, k)>] ins(%x, %t : tensor<4x8xf32>, tensor<4x2xf32>) outs(%o : tensor<4x2xf32>) {
  ^bb0(%s: f32, %w: f32):
    // expected-error @+1 {{expects one of the side dimensions [2], but got 1}}
    %top, %at = softmax.largest %s dim 1 : f32
    softmax.yield %top : f32
  }
  return
}

// -----

func.func @d2_no_side(%x: tensor<4x8xf32>, %t: tensor<4x2xf32>, %o: tensor<4x2xf32>) {
  %y = softmax.rows axis 1 maps [affine_map<(i, j, k) -> (i, j)>, affine_map<(i, j, k) -> (i, k)>, affine_map<(i, j, k) -> (i, k)>] ins(%x, %t : tensor<4x8xf32>, tensor<4x2xf32>) outs(%o : tensor<4x2xf32>) {
  ^bb0(%s: f32, %w: f32):
    // expected-error @+1 {{expects one of the side dimensions [], but got 2}}
    %a = softmax.side_sum %w dim 2 : f32
    softmax.yield %a : f32
  }
  return
}

// -----

func.func @d3_row_too_short(%x: tensor<4x1xf32>, %t: tensor<4x2xf32>, %o: tensor<4x2xf32>) {
  %y = softmax.rows axis 1 side 2 maps [affine_map<(i, j, k) -> (i, j)>, affine_map<(i, j, k) -> (i, k)>, affine_map<(i, j, k) -> (i, k)>] ins(%x, %t : tensor<4x1xf32>, tensor<4x2xf32>) outs(%o : tensor<4x2xf32>) {
  ^bb0(%s: f32, %w: f32):
    // expected-error @+1 {{expects rows of 2 to 4294967296 elements, but got 1}}
    %top, %at = softmax.largest %s dim 2 : f32
    softmax.yield %top : f32
  }
  return
}

// -----

func.func @d3_row_too_long(%x: tensor<4x4294967297xf32>, %t: tensor<4x2xf32>, %o: tensor<4x2xf32>) {
  %y = softmax.rows axis 1 side 2 maps [affine_map<(i, j, k) -> (i, j)>, affine_map<(i, j, k) -> (i, k)>, affine_map<(i, j, k) -> (i, k)>] ins(%x, %t : tensor<4x4294967297xf32>, tensor<4x2xf32>) outs(%o : tensor<4x2xf32>) {
  ^bb0(%s: f32, %w: f32):
    // expected-error @+1 {{expects rows of 2 to 4294967296 elements, but got 4294967297}}
    %top, %at = softmax.largest %s dim 2 : f32
    softmax.yield %top : f32
  }
  return
}

// -----

func.func @m1_no_factor(%x: tensor<4x8xf32>, %t: tensor<4x2xf32>, %o: tensor<4x2xf32>) {
  %y = softmax.rows axis 1 side 2 maps [affine_map<(i, j, k) -> (i, j)>, affine_map<(i, j, k) -> (i, k)>, affine_map<(i, j, k) -> (i, k)>] ins(%x, %t : tensor<4x8xf32>, tensor<4x2xf32>) outs(%o : tensor<4x2xf32>) {
  ^bb0(%s: f32, %w: f32):
    // expected-error @+1 {{expects 1 to 3 factors, but got 0}}
    %a = softmax.online_moment of score %s : f32
    softmax.yield %a : f32
  }
  return
}

// -----

func.func @m1_four_factors(%x: tensor<4x8xf32>, %t: tensor<4x2xf32>, %o: tensor<4x2xf32>) {
  %y = softmax.rows axis 1 side 2 maps [affine_map<(i, j, k) -> (i, j)>, affine_map<(i, j, k) -> (i, k)>, affine_map<(i, j, k) -> (i, k)>] ins(%x, %t : tensor<4x8xf32>, tensor<4x2xf32>) outs(%o : tensor<4x2xf32>) {
  ^bb0(%s: f32, %w: f32):
    // expected-error @+1 {{expects 1 to 3 factors, but got 4}}
    %a = softmax.online_moment of %s, %s, %s, %s : f32
    softmax.yield %a : f32
  }
  return
}

// -----

func.func @m1_other_type(%x: tensor<4x8xf32>, %t: tensor<4x2xf32>, %o: tensor<4x2xf32>) {
  %y = softmax.rows axis 1 side 2 maps [affine_map<(i, j, k) -> (i, j)>, affine_map<(i, j, k) -> (i, k)>, affine_map<(i, j, k) -> (i, k)>] ins(%x, %t : tensor<4x8xf32>, tensor<4x2xf32>) outs(%o : tensor<4x2xf32>) {
  ^bb0(%s: f32, %w: f32):
    // expected-error @+1 {{expects operands of type 'f64', but got 'f32'}}
    %a = "softmax.online_moment"(%s) <{operandSegmentSizes = array<i32: 1, 0, 0, 0, 0>}> : (f32) -> f64
    softmax.yield %w : f32
  }
  return
}

// -----

func.func @m2_rate_without_a_score(%x: tensor<4x8xf32>, %t: tensor<4x2xf32>, %o: tensor<4x2xf32>) {
  %y = softmax.rows axis 1 side 2 maps [affine_map<(i, j, k) -> (i, j)>, affine_map<(i, j, k) -> (i, k)>, affine_map<(i, j, k) -> (i, k)>] ins(%x, %t : tensor<4x8xf32>, tensor<4x2xf32>) outs(%o : tensor<4x2xf32>) {
  ^bb0(%s: f32, %w: f32):
    %c = arith.constant 2.0 : f32
    // expected-error @+1 {{expects a score for its rate}}
    %a = softmax.online_moment of %s rate %c : f32
    softmax.yield %a : f32
  }
  return
}
