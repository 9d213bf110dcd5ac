// The textbook formula in upstream ops. As written, it overflows.
func.func @softmax(%x: tensor<1x3xf32>) -> tensor<1x3xf32> {
  %zero = arith.constant dense<0.0> : tensor<1xf32>
  %empty = tensor.empty() : tensor<1x3xf32>
  %e = linalg.exp ins(%x : tensor<1x3xf32>) outs(%empty : tensor<1x3xf32>) -> tensor<1x3xf32>
  %sum = linalg.reduce { arith.addf } ins(%e : tensor<1x3xf32>) outs(%zero : tensor<1xf32>) dimensions = [1]
  %sums = linalg.broadcast ins(%sum : tensor<1xf32>) outs(%empty : tensor<1x3xf32>) dimensions = [1]
  %y = linalg.div ins(%e, %sums : tensor<1x3xf32>, tensor<1x3xf32>) outs(%empty : tensor<1x3xf32>) -> tensor<1x3xf32>
  return %y : tensor<1x3xf32>
}
