!t = tensor<3x150x20xf32>
func.func @attend(%x: !t) -> !t {
  %o = softmax.attention %x, %x, %x causal : !t, !t, !t -> !t
  return %o : !t
}
