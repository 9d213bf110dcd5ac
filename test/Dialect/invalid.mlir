// RUN: softmax-opt %s --split-input-file --verify-diagnostics

func.func @r1_too_few_maps(%x: tensor<4x8xf32>, %o: tensor<4x8xf32>) {
  // expected-error @+1 {{expects 2 maps, one per operand, but got 1}}
  %y = softmax.rows axis 1 maps [affine_map<(i, j) -> (i, j)>] ins(%x : tensor<4x8xf32>) outs(%o : tensor<4x8xf32>) {
  ^bb0(%s: f32):
    softmax.yield %s : f32
  }
  return
}

// -----

func.func @r1_two_domains(%x: tensor<4x8xf32>, %o: tensor<4x8xf32>) {
  // expected-error @+1 {{expects every map to have 2 dimensions and no symbols}}
  %y = softmax.rows axis 1 maps [affine_map<(i, j) -> (i, j)>, affine_map<(i, j, k) -> (i, j)>] ins(%x : tensor<4x8xf32>) outs(%o : tensor<4x8xf32>) {
  ^bb0(%s: f32):
    softmax.yield %s : f32
  }
  return
}

// -----

func.func @r2_wrong_rank(%x: tensor<4x8xf32>, %o: tensor<4x8xf32>) {
  // expected-error @+1 {{expects the map of operand 0 to have 2 results, but got 1}}
  %y = softmax.rows axis 1 maps [affine_map<(i, j) -> (i)>, affine_map<(i, j) -> (i, j)>] ins(%x : tensor<4x8xf32>) outs(%o : tensor<4x8xf32>) {
  ^bb0(%s: f32):
    softmax.yield %s : f32
  }
  return
}

// -----

func.func @r2_dimension_twice(%x: tensor<4x8xf32>, %o: tensor<4x8xf32>) {
  // expected-error @+1 {{expects the map of operand 0 to give distinct dimensions}}
  %y = softmax.rows axis 1 maps [affine_map<(i, j) -> (i, i)>, affine_map<(i, j) -> (i, j)>] ins(%x : tensor<4x8xf32>) outs(%o : tensor<4x8xf32>) {
  ^bb0(%s: f32):
    softmax.yield %s : f32
  }
  return
}

// -----

func.func @r2_zero_where_the_size_is_not_one(%x: tensor<4x8xf32>, %o: tensor<4x8xf32>) {
  // expected-error @+1 {{or 0 where the size is 1}}
  %y = softmax.rows axis 1 maps [affine_map<(i, j) -> (i, 0)>, affine_map<(i, j) -> (i, j)>] ins(%x : tensor<4x8xf32>) outs(%o : tensor<4x8xf32>) {
  ^bb0(%s: f32):
    softmax.yield %s : f32
  }
  return
}

// -----

func.func @r2_sum_of_dimensions(%x: tensor<4x8xf32>, %o: tensor<4x8xf32>) {
  // expected-error @+1 {{expects the map of operand 0 to give distinct dimensions}}
  %y = softmax.rows axis 1 maps [affine_map<(i, j) -> (i, i + j)>, affine_map<(i, j) -> (i, j)>] ins(%x : tensor<4x8xf32>) outs(%o : tensor<4x8xf32>) {
  ^bb0(%s: f32):
    softmax.yield %s : f32
  }
  return
}

// -----

func.func @r3_sizes_differ(%x: tensor<4x8xf32>, %o: tensor<4x9xf32>) {
  // expected-error @+1 {{expects size 8 along dimension 1 of the domain, but operand 1 has 9}}
  %y = softmax.rows axis 1 ins(%x : tensor<4x8xf32>) outs(%o : tensor<4x9xf32>) {
  ^bb0(%s: f32):
    softmax.yield %s : f32
  }
  return
}

// -----

func.func @r3_unknown_size(%x: tensor<4x8xf32>, %o: tensor<4x8xf32>) {
  // expected-error @+1 {{expects an operand to span dimension 2 of the domain}}
  %y = softmax.rows axis 1 maps [affine_map<(i, j, k) -> (i, j)>, affine_map<(i, j, k) -> (i, j)>] ins(%x : tensor<4x8xf32>) outs(%o : tensor<4x8xf32>) {
  ^bb0(%s: f32):
    softmax.yield %s : f32
  }
  return
}

// -----

func.func @r4_axis_out_of_range(%x: tensor<4x8xf32>, %o: tensor<4x8xf32>) {
  // expected-error @+1 {{expects increasing axes in [0, 2), but got [2]}}
  %y = softmax.rows axis 2 ins(%x : tensor<4x8xf32>) outs(%o : tensor<4x8xf32>) {
  ^bb0(%s: f32):
    softmax.yield %s : f32
  }
  return
}

// -----

func.func @r4_axes_out_of_order(%x: tensor<4x8xf32>, %o: tensor<4x8xf32>) {
  // expected-error @+1 {{expects increasing axes in [0, 2), but got [1, 0]}}
  %y = softmax.rows axes [1, 0] ins(%x : tensor<4x8xf32>) outs(%o : tensor<4x8xf32>) {
  ^bb0(%s: f32):
    softmax.yield %s : f32
  }
  return
}

// -----

func.func @r5_no_output() {
  // expected-error @+1 {{expects at least one output}}
  "softmax.rows"() <{axes = array<i64>, maps = [], operandSegmentSizes = array<i32: 0, 0>}> ({
    %c = arith.constant 0.0 : f32
    softmax.yield %c : f32
  }) : () -> ()
  return
}

// -----

func.func @r5_output_lacks_a_row_dimension(%x: tensor<4x8xf32>, %o: tensor<8xf32>) {
  // expected-error @+1 {{expects output 0 to span the row dimensions, and all or none of the reduced ones}}
  %y = softmax.rows axis 1 maps [affine_map<(i, j) -> (i, j)>, affine_map<(i, j) -> (j)>] ins(%x : tensor<4x8xf32>) outs(%o : tensor<8xf32>) {
  ^bb0(%s: f32):
    softmax.yield %s : f32
  }
  return
}

// -----

func.func @r6_tensor_and_memref(%x: tensor<4x8xf32>, %o: memref<4x8xf32>) {
  // expected-error @+1 {{expects all tensors or all memrefs}}
  softmax.rows axis 1 ins(%x : tensor<4x8xf32>) outs(%o : memref<4x8xf32>) {
  ^bb0(%s: f32):
    softmax.yield %s : f32
  }
  return
}

// -----

func.func @r7_argument_type(%x: tensor<4x8xf32>, %o: tensor<4x8xf32>) {
  // expected-error @+1 {{expects body arguments of types ('f32'), but got ('f64')}}
  %y = softmax.rows axis 1 ins(%x : tensor<4x8xf32>) outs(%o : tensor<4x8xf32>) {
  ^bb0(%s: f64):
    softmax.yield %s : f64
  }
  return
}

// -----

func.func @r8_other_dialect(%x: tensor<4x8xf32>, %o: tensor<4x8xf32>) {
  %y = softmax.rows axis 1 ins(%x : tensor<4x8xf32>) outs(%o : tensor<4x8xf32>) {
  ^bb0(%s: f32):
    // expected-error @+1 {{cannot be in a row program}}
    %e = tensor.empty() : tensor<2xf32>
    softmax.yield %s : f32
  }
  return
}

// -----

func.func @r8_vector(%x: tensor<4x8xf32>, %o: tensor<4x8xf32>) {
  %y = softmax.rows axis 1 ins(%x : tensor<4x8xf32>) outs(%o : tensor<4x8xf32>) {
  ^bb0(%s: f32):
    // expected-error @+1 {{cannot be in a row program}}
    %v = arith.constant dense<0.0> : vector<2xf32>
    softmax.yield %s : f32
  }
  return
}

// -----

func.func @r9_yielded_type(%x: tensor<4x8xf32>, %o: tensor<4x8xf16>) {
  // expected-error @+1 {{expects the body to yield ('f16'), but got ('f32')}}
  %y = softmax.rows axis 1 ins(%x : tensor<4x8xf32>) outs(%o : tensor<4x8xf16>) {
  ^bb0(%s: f32):
    softmax.yield %s : f32
  }
  return
}

// -----

func.func @r10_element_into_a_row_result(%x: tensor<4x8xf32>, %o: tensor<4xf32>) {
  // expected-error @+1 {{yields a value that varies along dimension 1 into output 0, which does not span it}}
  %y = softmax.rows axis 1 ins(%x : tensor<4x8xf32>) outs(%o : tensor<4xf32>) {
  ^bb0(%s: f32):
    softmax.yield %s : f32
  }
  return
}

// -----

func.func @d1_index(%x: tensor<4x8xf32>, %o: tensor<4x8xf32>) {
  %y = softmax.rows axis 1 ins(%x : tensor<4x8xf32>) outs(%o : tensor<4x8xf32>) {
  ^bb0(%s: f32):
    // expected-error @+1 {{expects a dimension in [0, 2), but got 2}}
    %i = softmax.index 2
    softmax.yield %s : f32
  }
  return
}

// -----

func.func @d1_size(%x: tensor<4x8xf32>, %o: tensor<4x8xf32>) {
  %y = softmax.rows axis 1 ins(%x : tensor<4x8xf32>) outs(%o : tensor<4x8xf32>) {
  ^bb0(%s: f32):
    // expected-error @+1 {{expects a dimension in [0, 2), but got -1}}
    %n = softmax.size -1
    softmax.yield %s : f32
  }
  return
}

// -----

func.func @sum_in_f16(%x: tensor<4x8xf16>, %o: tensor<4xf16>) {
  %y = softmax.rows axis 1 ins(%x : tensor<4x8xf16>) outs(%o : tensor<4xf16>) {
  ^bb0(%s: f16):
    // expected-error @+1 {{must be f32 or f64}}
    %l = softmax.sum %s : f16
    softmax.yield %l : f16
  }
  return
}

// -----

func.func @no_default_map(%x: tensor<8xf32>, %o: tensor<2x4x8xf32>) {
  // expected-error @+1 {{needs 'maps'}}
  %y = softmax.rows axis 1 ins(%x : tensor<8xf32>) outs(%o : tensor<2x4x8xf32>) {
  ^bb0(%s: f32):
    softmax.yield %s : f32
  }
  return
}

// -----

func.func @not_a_schedule(%x: tensor<4x8xf32>, %o: tensor<4x8xf32>) {
  // expected-error @+1 {{array of schedules}}
  %y = softmax.rows axis 1 schedule 4 ins(%x : tensor<4x8xf32>) outs(%o : tensor<4x8xf32>) {
  ^bb0(%s: f32):
    softmax.yield %s : f32
  }
  return
}

// -----

func.func @reduction_outside(%s: f32) {
  // expected-error @+1 {{expects parent op 'softmax.rows'}}
  %m = softmax.max %s : f32
  return
}

// -----

func.func @deliberate_is_for_roundings(%x: tensor<4x8xf32>) {
  %y = softmax.rows axis 1 ins(%x : tensor<4x8xf32>) outs(%x : tensor<4x8xf32>) {
  ^bb0(%s: f32):
    // expected-error @+1 {{cannot have softmax.deliberate, which is a unit attribute of arith.truncf}}
    %n = arith.negf %s {softmax.deliberate} : f32
    softmax.yield %n : f32
  }
  return
}

// -----

func.func @storage_is_for_roundings(%x: tensor<4x8xf32>) {
  %y = softmax.rows axis 1 ins(%x : tensor<4x8xf32>) outs(%x : tensor<4x8xf32>) {
  ^bb0(%s: f32):
    // expected-error @+1 {{cannot have softmax.storage, which is a unit attribute of arith.truncf}}
    %n = arith.negf %s {softmax.storage} : f32
    softmax.yield %s : f32
  }
  return
}

// -----

func.func @a_rounding_has_one_mark(%x: tensor<4x8xf32>) {
  %y = softmax.rows axis 1 ins(%x : tensor<4x8xf32>) outs(%x : tensor<4x8xf32>) {
  ^bb0(%s: f32):
    // expected-error @+1 {{cannot have both softmax.storage and softmax.deliberate}}
    %n = arith.truncf %s {softmax.storage, softmax.deliberate} : f32 to f16
    softmax.yield %s : f32
  }
  return
}

// -----

func.func @a_small_argument_is_for_exp(%x: tensor<4x8xf32>) {
  %y = softmax.rows axis 1 ins(%x : tensor<4x8xf32>) outs(%x : tensor<4x8xf32>) {
  ^bb0(%s: f32):
    // expected-error @+1 {{cannot have softmax.small_argument, which is a unit attribute of math.exp}}
    %n = math.log %s {softmax.small_argument} : f32
    softmax.yield %s : f32
  }
  return
}

// -----

func.func @pivot_of_a_sum(%x: tensor<4x8xf32>) {
  %y = softmax.rows axis 1 ins(%x : tensor<4x8xf32>) outs(%x : tensor<4x8xf32>) {
  ^bb0(%s: f32):
    %m, %l = softmax.online_sum %s : f32
    // expected-error @+1 {{expects the maximum of a row}}
    %p = softmax.pivot %l : f32
    softmax.yield %s : f32
  }
  return
}

// -----

func.func @shift_by_another_maximum(%x: tensor<4x8xf32>) {
  %y = softmax.rows axis 1 ins(%x : tensor<4x8xf32>) outs(%x : tensor<4x8xf32>) {
  ^bb0(%s: f32):
    %n = arith.negf %s : f32
    %m = softmax.max %n : f32
    %p = softmax.pivot %m : f32
    // expected-error @+1 {{expects the maximum of its score, or its pivot}}
    %d = softmax.shift %s, %p : f32
    softmax.yield %s : f32
  }
  return
}

// -----

func.func @shift_with_a_negative_rate(%x: tensor<4x8xf32>) {
  %y = softmax.rows axis 1 ins(%x : tensor<4x8xf32>) outs(%x : tensor<4x8xf32>) {
  ^bb0(%s: f32):
    %c = arith.constant -1.0 : f32
    %m = softmax.max %s : f32
    // expected-error @+1 {{expects a rate above 0}}
    %d = softmax.shift %s, %m rate %c : f32
    softmax.yield %s : f32
  }
  return
}
