// Softmax, and an entropy in bf16 for the conversions that older CPUs lack.
func.func @rows(%x: tensor<?x?xf32>) -> (tensor<?x?xf32>, tensor<?xbf16>) {
  %y = softmax.softmax %x axis 1 : tensor<?x?xf32> -> tensor<?x?xf32>
  %h = softmax.entropy %x axis 1 : tensor<?x?xf32> -> tensor<?xbf16>
  return %y, %h : tensor<?x?xf32>, tensor<?xbf16>
}
