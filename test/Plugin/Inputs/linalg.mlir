func.func @softmax(%x: tensor<8x100xf32>) -> tensor<8x100xf32> {
  %empty = tensor.empty() : tensor<8x100xf32>
  %y = linalg.softmax dimension(1) ins(%x : tensor<8x100xf32>) outs(%empty : tensor<8x100xf32>) -> tensor<8x100xf32>
  return %y : tensor<8x100xf32>
}
