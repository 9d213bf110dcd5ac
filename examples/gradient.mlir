// The gradient of the entropy of each row's softmax.
func.func @entropy_gradient(%x: tensor<?x?xf32>, %dy: tensor<?xf32>) -> tensor<?x?xf32> {
  %y = softmax.entropy %x axis 1 : tensor<?x?xf32> -> tensor<?xf32>
  %dx = softmax.gradient %y by %dy for %x : tensor<?xf32> -> tensor<?x?xf32>
  return %dx : tensor<?x?xf32>
}
