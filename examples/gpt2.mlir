// For the files that gpt2_inputs.py saves:
//   softmax-run examples/gpt2.mlir --entry=logits_bf16 --input=DIR/logits_bf16.npy --check

func.func @logits_f32(%x: tensor<?x50257xf32>) -> tensor<?x50257xf32> {
  %y = softmax.softmax %x axis -1 : tensor<?x50257xf32> -> tensor<?x50257xf32>
  return %y : tensor<?x50257xf32>
}

func.func @logits_f16(%x: tensor<?x50257xf16>) -> tensor<?x50257xf16> {
  %y = softmax.softmax %x axis -1 : tensor<?x50257xf16> -> tensor<?x50257xf16>
  return %y : tensor<?x50257xf16>
}

func.func @logits_bf16(%x: tensor<?x50257xbf16>) -> tensor<?x50257xbf16> {
  %y = softmax.softmax %x axis -1 : tensor<?x50257xbf16> -> tensor<?x50257xbf16>
  return %y : tensor<?x50257xbf16>
}

func.func @scores_f32(%x: tensor<6x12x?x?xf32>) -> tensor<6x12x?x?xf32> {
  %y = softmax.softmax %x axis -1 : tensor<6x12x?x?xf32> -> tensor<6x12x?x?xf32>
  return %y : tensor<6x12x?x?xf32>
}

func.func @scores_f16(%x: tensor<6x12x?x?xf16>) -> tensor<6x12x?x?xf16> {
  %y = softmax.softmax %x axis -1 : tensor<6x12x?x?xf16> -> tensor<6x12x?x?xf16>
  return %y : tensor<6x12x?x?xf16>
}

func.func @scores_bf16(%x: tensor<6x12x?x?xbf16>) -> tensor<6x12x?x?xbf16> {
  %y = softmax.softmax %x axis -1 : tensor<6x12x?x?xbf16> -> tensor<6x12x?x?xbf16>
  return %y : tensor<6x12x?x?xbf16>
}
