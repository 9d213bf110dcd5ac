// RUN: softmax-opt %s --split-input-file --verify-diagnostics

func.func @i1_index_along_the_row(%x: tensor<4x8xf32>) -> tensor<4x8xf32> {
  %y = softmax.rows axis 1 ins(%x : tensor<4x8xf32>) outs(%x : tensor<4x8xf32>) {
  ^bb0(%s: f32):
    %column = softmax.index 1
    %rows = softmax.size 0
    // expected-error @+1 {{expects operands that do not vary along the row, but operand 0 does}}
    softmax.check_index "column" %column below %rows
    softmax.yield %s : f32
  }
  return %y : tensor<4x8xf32>
}

// -----

#query = affine_map<(i, j, d, f) -> (i, d)>
#key = affine_map<(i, j, d, f) -> (j, d)>
#value = affine_map<(i, j, d, f) -> (j, f)>
#result = affine_map<(i, j, d, f) -> (i, f)>
func.func @i2_contraction(%x: tensor<8x8xf32>) -> tensor<8x8xf32> {
  // expected-error @+1 {{at most one side dimension, as softmax.check_index needs}}
  %y = softmax.rows axis 1 side [2, 3] maps [#query, #key, #value, #result]
      ins(%x, %x, %x : tensor<8x8xf32>, tensor<8x8xf32>, tensor<8x8xf32>)
      outs(%x : tensor<8x8xf32>) {
  ^bb0(%q: f32, %k: f32, %v: f32):
    %row = softmax.index 0
    %keys = softmax.size 1
    softmax.check_index "query" %row below %keys
    %s = softmax.dot %q, %k : f32, f32 -> f32
    %term = arith.mulf %s, %v : f32
    %sum = softmax.sum %term : f32
    softmax.yield %sum : f32
  }
  return %y : tensor<8x8xf32>
}

// -----

func.func @i3_name(%x: tensor<4x8xf32>) -> tensor<4x8xf32> {
  %y = softmax.rows axis 1 ins(%x : tensor<4x8xf32>) outs(%x : tensor<4x8xf32>) {
  ^bb0(%s: f32):
    %row = softmax.index 0
    %width = softmax.size 1
    // expected-error @+1 {{expects a name in printable ASCII, but got "row\0A"}}
    softmax.check_index "row\n" %row below %width
    softmax.yield %s : f32
  }
  return %y : tensor<4x8xf32>
}

// -----

func.func @i4_no_range(%x: tensor<4x8xf32>) -> tensor<4x8xf32> {
  %y = softmax.rows axis 1 ins(%x : tensor<4x8xf32>) outs(%x : tensor<4x8xf32>) {
  ^bb0(%s: f32):
    %row = softmax.index 0
    // expected-error @+1 {{expects an index and 'below', or else only 'unless'}}
    softmax.check_index "row" %row
    softmax.yield %s : f32
  }
  return %y : tensor<4x8xf32>
}
