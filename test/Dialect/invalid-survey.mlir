// RUN: softmax-opt %s --split-input-file --verify-diagnostics

func.func @r12_size_along_the_row(%x: tensor<4x8xi1>, %out: tensor<4x8xi32>) -> tensor<4x8xi32> {
  %y = softmax.rows axis 1 ins(%x : tensor<4x8xi1>) outs(%out : tensor<4x8xi32>) {
  ^bb0(%seen: i1):
    %column = softmax.index 1
    // expected-error @+1 {{expects one size per row}}
    %begin, %end, %live, %rough = softmax.survey %seen, %seen of %column
    softmax.yield %end : i32
  }
  return %y : tensor<4x8xi32>
}

// -----

#query = affine_map<(i, j, d, f) -> (i, d)>
#key = affine_map<(i, j, d, f) -> (j, d)>
#result = affine_map<(i, j, d, f) -> (i, f)>
func.func @d6_contraction(%x: tensor<8x8xf32>, %out: tensor<8x8xi32>) -> tensor<8x8xi32> {
  // expected-error @+1 {{as softmax.survey needs}}
  %y = softmax.rows axis 1 side [2, 3] maps [#query, #key, #result]
      ins(%x, %x : tensor<8x8xf32>, tensor<8x8xf32>) outs(%out : tensor<8x8xi32>) {
  ^bb0(%q: f32, %k: f32):
    %s = softmax.dot %q, %k : f32, f32 -> f32
    %seen = arith.cmpf ord, %s, %s : f32
    %size = softmax.size 1
    %begin, %end, %live, %rough = softmax.survey %seen, %seen of %size
    softmax.yield %end : i32
  }
  return %y : tensor<8x8xi32>
}
