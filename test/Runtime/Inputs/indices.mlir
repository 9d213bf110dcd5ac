func.func @loss(%x: tensor<?x128xf32>, %labels: tensor<?xi64>) -> (tensor<?xf32>, tensor<?x128xf32>) {
  %loss, %dx = softmax.cross_entropy_with_grad %x, %labels axis 1 reduction none
      : tensor<?x128xf32>, tensor<?xi64> -> tensor<?xf32>, tensor<?x128xf32>
  return %loss, %dx : tensor<?xf32>, tensor<?x128xf32>
}

func.func @top(%x: tensor<2x3xf32>, %p: tensor<2x2xf32>, %i: tensor<2x2xi32>) -> tensor<2x3xf32> {
  %dx = softmax.topk_backward %x, %p, %i, %p axis 1
      : tensor<2x3xf32>, tensor<2x2xf32>, tensor<2x2xi32>, tensor<2x2xf32> -> tensor<2x3xf32>
  return %dx : tensor<2x3xf32>
}
