// Causal attention with one head of size 1, for any lengths.
func.func @attention(%q: tensor<?x1xf32>, %k: tensor<?x1xf32>, %v: tensor<?x1xf32>) -> tensor<?x1xf32> {
  %o = softmax.attention %q, %k, %v causal
      : tensor<?x1xf32>, tensor<?x1xf32>, tensor<?x1xf32> -> tensor<?x1xf32>
  return %o : tensor<?x1xf32>
}
