// RUN: softmax-opt %s --split-input-file --verify-diagnostics

// expected-error @+1 {{(T1) expected stages in [1, 8], but found 0}}
func.func private @t1() attributes {tiles = #softmax.tiles<engine = mma, queries = 64, keys = 64, warps = 4, stages = 0>}

// -----

// expected-error @+1 {{(T2) expected a multiple of 16 keys}}
func.func private @t2_keys() attributes {tiles = #softmax.tiles<engine = mma, queries = 64, keys = 24, warps = 4>}

// -----

// expected-error @+1 {{a power of two of warps, but found 64 and 3}}
func.func private @t2_warps() attributes {tiles = #softmax.tiles<engine = mma, queries = 48, keys = 64, warps = 3>}

// -----

// expected-error @+1 {{(T3) expected each warp of mma to have a multiple of 16 queries}}
func.func private @t3() attributes {tiles = #softmax.tiles<engine = mma, queries = 32, keys = 64, warps = 4>}

// -----

// expected-error @+1 {{(T4) expected wgmma to have}}
func.func private @t4() attributes {tiles = #softmax.tiles<engine = wgmma, queries = 64, keys = 64, warps = 4, stages = 1>}

// -----

func.func @t5(%q: tensor<4x8xf32>, %k: tensor<6x8xf32>, %v: tensor<6x8xf32>, %o: tensor<4x8xf32>) {
  // expected-error @+1 {{(T5) expected mma to have queries, keys and values of one 16-bit type}}
  %y = softmax.rows axis 1 side [2, 3] maps [affine_map<(i, j, d, e) -> (i, d)>, affine_map<(i, j, d, e) -> (j, d)>, affine_map<(i, j, d, e) -> (j, e)>, affine_map<(i, j, d, e) -> (i, e)>] schedule [#softmax.tiles<engine = mma, queries = 64, keys = 64, warps = 4>]
      ins(%q, %k, %v : tensor<4x8xf32>, tensor<6x8xf32>, tensor<6x8xf32>) outs(%o : tensor<4x8xf32>) {
  ^bb0(%a: f32, %b: f32, %c: f32):
    %s = softmax.dot %a, %b : f32, f32 -> f32
    %m = softmax.max %s : f32
    softmax.yield %m : f32
  }
  return
}

// -----

func.func @t6(%q: tensor<4x8xf16>, %k: tensor<6x8xf16>, %v: tensor<6x3xf16>, %o: tensor<4x3xf32>) {
  // expected-error @+1 {{(T6) expected aligned heads to be a multiple of 16 bytes, but input 2 has 3 elements}}
  %y = softmax.rows axis 1 side [2, 3] maps [affine_map<(i, j, d, e) -> (i, d)>, affine_map<(i, j, d, e) -> (j, d)>, affine_map<(i, j, d, e) -> (j, e)>, affine_map<(i, j, d, e) -> (i, e)>] schedule [#softmax.tiles<engine = mma, queries = 64, keys = 64, warps = 4>]
      ins(%q, %k, %v : tensor<4x8xf16>, tensor<6x8xf16>, tensor<6x3xf16>) outs(%o : tensor<4x3xf32>) {
  ^bb0(%a: f16, %b: f16, %c: f16):
    %s = softmax.dot %a, %b : f16, f16 -> f32
    %m = softmax.max %s : f32
    softmax.yield %m : f32
  }
  return
}

// -----

func.func @t7(%q: tensor<4x256xf16>, %k: tensor<6x256xf16>, %v: tensor<6x256xf16>, %o: tensor<4x256xf32>) {
  // expected-error @+1 {{(T7) expected at most}}
  %y = softmax.rows axis 1 side [2, 3] maps [affine_map<(i, j, d, e) -> (i, d)>, affine_map<(i, j, d, e) -> (j, d)>, affine_map<(i, j, d, e) -> (j, e)>, affine_map<(i, j, d, e) -> (i, e)>] schedule [#softmax.tiles<engine = mma, queries = 64, keys = 256, warps = 4>]
      ins(%q, %k, %v : tensor<4x256xf16>, tensor<6x256xf16>, tensor<6x256xf16>) outs(%o : tensor<4x256xf32>) {
  ^bb0(%a: f16, %b: f16, %c: f16):
    %s = softmax.dot %a, %b : f16, f16 -> f32
    %m = softmax.max %s : f32
    softmax.yield %m : f32
  }
  return
}

// -----

func.func @t8(%q: tensor<4x8xf16>, %k: tensor<6x8xf16>, %v: tensor<6x8xf16>, %o: tensor<4x8xf32>) {
  // expected-error @+1 {{(T8) expected wgmma or a split to have one sweep and one sum of values, but found 1 and 0}}
  %y = softmax.rows axis 1 side [2, 3] maps [affine_map<(i, j, d, e) -> (i, d)>, affine_map<(i, j, d, e) -> (j, d)>, affine_map<(i, j, d, e) -> (j, e)>, affine_map<(i, j, d, e) -> (i, e)>] schedule [#softmax.tiles<engine = wgmma, queries = 64, keys = 64, warps = 4>]
      ins(%q, %k, %v : tensor<4x8xf16>, tensor<6x8xf16>, tensor<6x8xf16>) outs(%o : tensor<4x8xf32>) {
  ^bb0(%a: f16, %b: f16, %c: f16):
    %s = softmax.dot %a, %b : f16, f16 -> f32
    %m = softmax.max %s : f32
    softmax.yield %m : f32
  }
  return
}

// -----

func.func @schedule_of_rows(%q: tensor<4x8xf32>, %k: tensor<6x8xf32>, %v: tensor<6x8xf32>, %o: tensor<4x8xf32>) {
  // expected-error @+1 {{at most one side dimension, as #softmax.schedule needs}}
  %y = softmax.rows axis 1 side [2, 3] maps [affine_map<(i, j, d, e) -> (i, d)>, affine_map<(i, j, d, e) -> (j, d)>, affine_map<(i, j, d, e) -> (j, e)>, affine_map<(i, j, d, e) -> (i, e)>] schedule [#softmax.schedule<vector = 1, vectors = 1, threads = 32, keep = nothing>]
      ins(%q, %k, %v : tensor<4x8xf32>, tensor<6x8xf32>, tensor<6x8xf32>) outs(%o : tensor<4x8xf32>) {
  ^bb0(%a: f32, %b: f32, %c: f32):
    %s = softmax.dot %a, %b : f32, f32 -> f32
    %m = softmax.max %s : f32
    softmax.yield %m : f32
  }
  return
}
