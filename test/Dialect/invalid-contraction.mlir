// RUN: softmax-opt %s --split-input-file --verify-diagnostics

#tiles = #softmax.tiles<engine = fma, queries = 8, keys = 32, warps = 4>
func.func @a1_two_axes(%q: tensor<4x8xf32>, %k: tensor<6x8xf32>, %v: tensor<6x8xf32>, %o: tensor<8xf32>) {
  // expected-error @+1 {{expects one axis with two side dimensions, but got 2}}
  %y = softmax.rows axes [0, 1] side [2, 3] maps [affine_map<(i, j, d, e) -> (i, d)>, affine_map<(i, j, d, e) -> (j, d)>, affine_map<(i, j, d, e) -> (j, e)>, affine_map<(i, j, d, e) -> (e)>] schedule #tiles
      ins(%q, %k, %v : tensor<4x8xf32>, tensor<6x8xf32>, tensor<6x8xf32>) outs(%o : tensor<8xf32>) {
  ^bb0(%a: f32, %b: f32, %c: f32):
    %s = softmax.dot %a, %b : f32, f32 -> f32
    %m = softmax.max %s : f32
    softmax.yield %m : f32
  }
  return
}

// -----

func.func @r11_one_dimension_twice(%q: tensor<4x8xf32>, %k: tensor<6x8xf32>, %v: tensor<6x8xf32>, %o: tensor<4x8xf32>) {
  // expected-error @+1 {{expects different side dimensions in [0, 4) that are not reduced, but got [2, 2]}}
  %y = softmax.rows axis 1 side [2, 2] maps [affine_map<(i, j, d, e) -> (i, d)>, affine_map<(i, j, d, e) -> (j, d)>, affine_map<(i, j, d, e) -> (j, e)>, affine_map<(i, j, d, e) -> (i, e)>]
      ins(%q, %k, %v : tensor<4x8xf32>, tensor<6x8xf32>, tensor<6x8xf32>) outs(%o : tensor<4x8xf32>) {
  ^bb0(%a: f32, %b: f32, %c: f32):
    %s = softmax.dot %a, %b : f32, f32 -> f32
    %m = softmax.max %s : f32
    softmax.yield %m : f32
  }
  return
}

// -----

func.func @r11_outside_the_domain(%q: tensor<4x8xf32>, %k: tensor<6x8xf32>, %v: tensor<6x8xf32>, %o: tensor<4x8xf32>) {
  // expected-error @+1 {{that are not reduced, but got [2, 4]}}
  %y = softmax.rows axis 1 side [2, 4] maps [affine_map<(i, j, d, e) -> (i, d)>, affine_map<(i, j, d, e) -> (j, d)>, affine_map<(i, j, d, e) -> (j, e)>, affine_map<(i, j, d, e) -> (i, e)>]
      ins(%q, %k, %v : tensor<4x8xf32>, tensor<6x8xf32>, tensor<6x8xf32>) outs(%o : tensor<4x8xf32>) {
  ^bb0(%a: f32, %b: f32, %c: f32):
    %s = softmax.dot %a, %b : f32, f32 -> f32
    %m = softmax.max %s : f32
    softmax.yield %m : f32
  }
  return
}

// -----

#tiles = #softmax.tiles<engine = fma, queries = 8, keys = 32, warps = 4>
func.func @a1_too_deep(%q: tensor<4x257xf32>, %k: tensor<6x257xf32>, %v: tensor<6x8xf32>, %o: tensor<4x8xf32>) {
  // expected-error @+1 {{expects side dimension 2 to have a static size in [1, 256], but got 257}}
  %y = softmax.rows axis 1 side [2, 3] maps [affine_map<(i, j, d, e) -> (i, d)>, affine_map<(i, j, d, e) -> (j, d)>, affine_map<(i, j, d, e) -> (j, e)>, affine_map<(i, j, d, e) -> (i, e)>] schedule #tiles
      ins(%q, %k, %v : tensor<4x257xf32>, tensor<6x257xf32>, tensor<6x8xf32>) outs(%o : tensor<4x8xf32>) {
  ^bb0(%a: f32, %b: f32, %c: f32):
    %s = softmax.dot %a, %b : f32, f32 -> f32
    %m = softmax.max %s : f32
    softmax.yield %m : f32
  }
  return
}

// -----

#tiles = #softmax.tiles<engine = fma, queries = 8, keys = 32, warps = 4>
func.func @a1_dynamic_features(%q: tensor<4x8xf32>, %k: tensor<6x8xf32>, %v: tensor<6x?xf32>, %o: tensor<4x?xf32>) {
  // expected-error @+1 {{expects side dimension 3 to have a static size in [1, 256], but got ?}}
  %y = softmax.rows axis 1 side [2, 3] maps [affine_map<(i, j, d, e) -> (i, d)>, affine_map<(i, j, d, e) -> (j, d)>, affine_map<(i, j, d, e) -> (j, e)>, affine_map<(i, j, d, e) -> (i, e)>] schedule #tiles
      ins(%q, %k, %v : tensor<4x8xf32>, tensor<6x8xf32>, tensor<6x?xf32>) outs(%o : tensor<4x?xf32>) {
  ^bb0(%a: f32, %b: f32, %c: f32):
    %s = softmax.dot %a, %b : f32, f32 -> f32
    %m = softmax.max %s : f32
    softmax.yield %m : f32
  }
  return
}

// -----

#tiles = #softmax.tiles<engine = fma, queries = 8, keys = 32, warps = 4>
func.func @a2_scores_as_output(%q: tensor<4x8xf32>, %k: tensor<6x8xf32>, %v: tensor<6x8xf32>, %o: tensor<4x6xf32>) {
  // expected-error @+1 {{expects output 0 to span the row dimensions, alone or with dimension 3}}
  %y = softmax.rows axis 1 side [2, 3] maps [affine_map<(i, j, d, e) -> (i, d)>, affine_map<(i, j, d, e) -> (j, d)>, affine_map<(i, j, d, e) -> (j, e)>, affine_map<(i, j, d, e) -> (i, j)>] schedule #tiles
      ins(%q, %k, %v : tensor<4x8xf32>, tensor<6x8xf32>, tensor<6x8xf32>) outs(%o : tensor<4x6xf32>) {
  ^bb0(%a: f32, %b: f32, %c: f32):
    %s = softmax.dot %a, %b : f32, f32 -> f32
    %m = softmax.max %s : f32
    softmax.yield %m : f32
  }
  return
}

// -----

#tiles = #softmax.tiles<engine = fma, queries = 8, keys = 32, warps = 4>
func.func @a3_two_dots(%q: tensor<4x8xf32>, %k: tensor<6x8xf32>, %v: tensor<6x8xf32>, %o: tensor<4x8xf32>) {
  // expected-error @+1 {{expects one softmax.dot with two side dimensions, but got 2}}
  %y = softmax.rows axis 1 side [2, 3] maps [affine_map<(i, j, d, e) -> (i, d)>, affine_map<(i, j, d, e) -> (j, d)>, affine_map<(i, j, d, e) -> (j, e)>, affine_map<(i, j, d, e) -> (i, e)>] schedule #tiles
      ins(%q, %k, %v : tensor<4x8xf32>, tensor<6x8xf32>, tensor<6x8xf32>) outs(%o : tensor<4x8xf32>) {
  ^bb0(%a: f32, %b: f32, %c: f32):
    %s = softmax.dot %a, %b : f32, f32 -> f32
    %t = softmax.dot %a, %b : f32, f32 -> f32
    %m = softmax.max %s : f32
    softmax.yield %m : f32
  }
  return
}

// -----

#tiles = #softmax.tiles<engine = fma, queries = 8, keys = 32, warps = 4>
func.func @a3_query_outside_the_dot(%q: tensor<4x8xf32>, %k: tensor<6x8xf32>, %v: tensor<6x8xf32>, %o: tensor<4x8xf32>) {
  %y = softmax.rows axis 1 side [2, 3] maps [affine_map<(i, j, d, e) -> (i, d)>, affine_map<(i, j, d, e) -> (j, d)>, affine_map<(i, j, d, e) -> (j, e)>, affine_map<(i, j, d, e) -> (i, e)>] schedule #tiles
      ins(%q, %k, %v : tensor<4x8xf32>, tensor<6x8xf32>, tensor<6x8xf32>) outs(%o : tensor<4x8xf32>) {
  ^bb0(%a: f32, %b: f32, %c: f32):
    %s = softmax.dot %a, %b : f32, f32 -> f32
    // expected-error @+1 {{expects no operand that varies along the depth}}
    %t = arith.negf %a : f32
    %m = softmax.max %s : f32
    softmax.yield %m : f32
  }
  return
}

// -----

#tiles = #softmax.tiles<engine = fma, queries = 8, keys = 32, warps = 4>
func.func @a3_side_sum(%q: tensor<4x8xf32>, %k: tensor<6x8xf32>, %v: tensor<6x8xf32>, %o: tensor<4x8xf32>) {
  %y = softmax.rows axis 1 side [2, 3] maps [affine_map<(i, j, d, e) -> (i, d)>, affine_map<(i, j, d, e) -> (j, d)>, affine_map<(i, j, d, e) -> (j, e)>, affine_map<(i, j, d, e) -> (i, e)>] schedule #tiles
      ins(%q, %k, %v : tensor<4x8xf32>, tensor<6x8xf32>, tensor<6x8xf32>) outs(%o : tensor<4x8xf32>) {
  ^bb0(%a: f32, %b: f32, %c: f32):
    %s = softmax.dot %a, %b : f32, f32 -> f32
    // expected-error @+1 {{expects a program with at most one side dimension}}
    %t = softmax.side_sum %c dim 3 : f32
    %m = softmax.max %s : f32
    softmax.yield %m : f32
  }
  return
}

// -----

func.func @a3_rate_along_the_row(%q: tensor<4x8xf32>, %k: tensor<6x8xf32>, %v: tensor<6x8xf32>, %o: tensor<4x8xf32>) {
  %y = softmax.rows axis 1 side [2, 3] maps [affine_map<(i, j, d, e) -> (i, d)>, affine_map<(i, j, d, e) -> (j, d)>, affine_map<(i, j, d, e) -> (j, e)>, affine_map<(i, j, d, e) -> (i, e)>]
      ins(%q, %k, %v : tensor<4x8xf32>, tensor<6x8xf32>, tensor<6x8xf32>) outs(%o : tensor<4x8xf32>) {
  ^bb0(%a: f32, %b: f32, %c: f32):
    %s = softmax.dot %a, %b : f32, f32 -> f32
    // expected-error @+1 {{expects one rate per row}}
    %t:2 = softmax.online_sum %s rate %s : f32
    %m = softmax.max %s : f32
    softmax.yield %m : f32
  }
  return
}

// -----

#tiles = #softmax.tiles<engine = fma, queries = 8, keys = 32, warps = 4>
func.func @a4_two_values(%q: tensor<4x8xf32>, %k: tensor<6x8xf32>, %v: tensor<6x8xf32>, %w: tensor<6x8xf32>, %o: tensor<4x8xf32>) {
  // expected-error @+1 {{expects one input that spans both the axis and the features, but got 2}}
  %y = softmax.rows axis 1 side [2, 3] maps [affine_map<(i, j, d, e) -> (i, d)>, affine_map<(i, j, d, e) -> (j, d)>, affine_map<(i, j, d, e) -> (j, e)>, affine_map<(i, j, d, e) -> (j, e)>, affine_map<(i, j, d, e) -> (i, e)>] schedule #tiles
      ins(%q, %k, %v, %w : tensor<4x8xf32>, tensor<6x8xf32>, tensor<6x8xf32>, tensor<6x8xf32>) outs(%o : tensor<4x8xf32>) {
  ^bb0(%a: f32, %b: f32, %c: f32, %d: f32):
    %s = softmax.dot %a, %b : f32, f32 -> f32
    %m = softmax.max %s : f32
    softmax.yield %m : f32
  }
  return
}

// -----

#tiles = #softmax.tiles<engine = fma, queries = 8, keys = 32, warps = 4>
func.func @a4_square(%q: tensor<4x8xf32>, %k: tensor<6x8xf32>, %v: tensor<6x8xf32>, %o: tensor<4x8xf32>) {
  %y = softmax.rows axis 1 side [2, 3] maps [affine_map<(i, j, d, e) -> (i, d)>, affine_map<(i, j, d, e) -> (j, d)>, affine_map<(i, j, d, e) -> (j, e)>, affine_map<(i, j, d, e) -> (i, e)>] schedule #tiles
      ins(%q, %k, %v : tensor<4x8xf32>, tensor<6x8xf32>, tensor<6x8xf32>) outs(%o : tensor<4x8xf32>) {
  ^bb0(%a: f32, %b: f32, %c: f32):
    %s = softmax.dot %a, %b : f32, f32 -> f32
    // expected-error @+1 {{expects to multiply the values by what is the same for all features, or to sum such a multiple}}
    %t = arith.mulf %c, %c : f32
    %m = softmax.max %s : f32
    softmax.yield %m : f32
  }
  return
}

// -----

#tiles = #softmax.tiles<engine = fma, queries = 8, keys = 32, warps = 4>
func.func @a4_divisor(%q: tensor<4x8xf32>, %k: tensor<6x8xf32>, %v: tensor<6x8xf32>, %o: tensor<4x8xf32>) {
  %y = softmax.rows axis 1 side [2, 3] maps [affine_map<(i, j, d, e) -> (i, d)>, affine_map<(i, j, d, e) -> (j, d)>, affine_map<(i, j, d, e) -> (j, e)>, affine_map<(i, j, d, e) -> (i, e)>] schedule #tiles
      ins(%q, %k, %v : tensor<4x8xf32>, tensor<6x8xf32>, tensor<6x8xf32>) outs(%o : tensor<4x8xf32>) {
  ^bb0(%a: f32, %b: f32, %c: f32):
    %s = softmax.dot %a, %b : f32, f32 -> f32
    // expected-error @+1 {{expects to multiply the values by what is the same for all features, or to sum such a multiple}}
    %t = arith.divf %s, %c : f32
    %m = softmax.max %s : f32
    softmax.yield %m : f32
  }
  return
}

// -----

#tiles = #softmax.tiles<engine = fma, queries = 8, keys = 32, warps = 4>
func.func @a4_select_without_0(%q: tensor<4x8xf32>, %k: tensor<6x8xf32>, %v: tensor<6x8xf32>, %o: tensor<4x8xf32>) {
  %y = softmax.rows axis 1 side [2, 3] maps [affine_map<(i, j, d, e) -> (i, d)>, affine_map<(i, j, d, e) -> (j, d)>, affine_map<(i, j, d, e) -> (j, e)>, affine_map<(i, j, d, e) -> (i, e)>] schedule #tiles
      ins(%q, %k, %v : tensor<4x8xf32>, tensor<6x8xf32>, tensor<6x8xf32>) outs(%o : tensor<4x8xf32>) {
  ^bb0(%a: f32, %b: f32, %c: f32):
    %s = softmax.dot %a, %b : f32, f32 -> f32
    %p = arith.cmpf ogt, %s, %s : f32
    // expected-error @+1 {{expects to multiply the values by what is the same for all features, or to sum such a multiple}}
    %t = arith.select %p, %c, %s : f32
    %m = softmax.max %s : f32
    softmax.yield %m : f32
  }
  return
}

// -----

#tiles = #softmax.tiles<engine = fma, queries = 8, keys = 32, warps = 4>
func.func @a4_values_as_scores(%q: tensor<4x8xf32>, %k: tensor<6x8xf32>, %v: tensor<6x8xf32>, %o: tensor<4x8xf32>) {
  %y = softmax.rows axis 1 side [2, 3] maps [affine_map<(i, j, d, e) -> (i, d)>, affine_map<(i, j, d, e) -> (j, d)>, affine_map<(i, j, d, e) -> (j, e)>, affine_map<(i, j, d, e) -> (i, e)>] schedule #tiles
      ins(%q, %k, %v : tensor<4x8xf32>, tensor<6x8xf32>, tensor<6x8xf32>) outs(%o : tensor<4x8xf32>) {
  ^bb0(%a: f32, %b: f32, %c: f32):
    %s = softmax.dot %a, %b : f32, f32 -> f32
    // expected-error @+1 {{expects to multiply the values by what is the same for all features, or to sum such a multiple}}
    %t:2 = softmax.online_sum %c weight %s : f32
    %m = softmax.max %s : f32
    softmax.yield %m : f32
  }
  return
}

// -----

#tiles = #softmax.tiles<engine = fma, queries = 8, keys = 32, warps = 4>
func.func @a3_key_first(%q: tensor<4x8xf32>, %k: tensor<6x8xf32>, %v: tensor<6x8xf32>, %o: tensor<4x8xf32>) {
  %y = softmax.rows axis 1 side [2, 3] maps [affine_map<(i, j, d, e) -> (i, d)>, affine_map<(i, j, d, e) -> (j, d)>, affine_map<(i, j, d, e) -> (j, e)>, affine_map<(i, j, d, e) -> (i, e)>] schedule #tiles
      ins(%q, %k, %v : tensor<4x8xf32>, tensor<6x8xf32>, tensor<6x8xf32>) outs(%o : tensor<4x8xf32>) {
  ^bb0(%a: f32, %b: f32, %c: f32):
    // expected-error @+1 {{expects two inputs that span the depth and not the features, of which only the second spans the axis}}
    %s = softmax.dot %b, %a : f32, f32 -> f32
    %m = softmax.max %s : f32
    softmax.yield %m : f32
  }
  return
}

// -----

func.func @d4_no_side(%q: tensor<4x6xf32>, %k: tensor<4x6xf32>, %o: tensor<4xf32>) {
  %y = softmax.rows axis 1 maps [affine_map<(i, j) -> (i, j)>, affine_map<(i, j) -> (i, j)>, affine_map<(i, j) -> (i)>]
      ins(%q, %k : tensor<4x6xf32>, tensor<4x6xf32>) outs(%o : tensor<4xf32>) {
  ^bb0(%a: f32, %b: f32):
    // expected-error @+1 {{expects a program with a side dimension}}
    %s = softmax.dot %a, %b : f32, f32 -> f32
    %m = softmax.max %s : f32
    softmax.yield %m : f32
  }
  return
}

// -----

func.func @d5_narrow_result(%q: tensor<4x8xf64>, %k: tensor<6x8xf64>, %v: tensor<6x8xf64>, %o: tensor<4x8xf32>) {
  %y = softmax.rows axis 1 side [2, 3] maps [affine_map<(i, j, d, e) -> (i, d)>, affine_map<(i, j, d, e) -> (j, d)>, affine_map<(i, j, d, e) -> (j, e)>, affine_map<(i, j, d, e) -> (i, e)>]
      ins(%q, %k, %v : tensor<4x8xf64>, tensor<6x8xf64>, tensor<6x8xf64>) outs(%o : tensor<4x8xf32>) {
  ^bb0(%a: f64, %b: f64, %c: f64):
    // expected-error @+1 {{expects a result no narrower than 'f64', but got 'f32'}}
    %s = softmax.dot %a, %b : f64, f64 -> f32
    %m = softmax.max %s : f32
    softmax.yield %m : f32
  }
  return
}
