// Draws a token for each request of a batch, with that request's settings and seed.
func.func @sample(%logits: tensor<?x?xf32>, %seed: tensor<?xi64>, %step: i64,
                  %temperature: tensor<?xf32>, %top_p: tensor<?xf32>) -> tensor<?xi32> {
  %offset = tensor.from_elements %step : tensor<i64>
  %token = softmax.sample %logits axis 1 seed %seed offset %offset
      temperature %temperature top_p %top_p
      : tensor<?x?xf32>, tensor<?xi64>, tensor<i64>, tensor<?xf32>, tensor<?xf32> -> tensor<?xi32>
  return %token : tensor<?xi32>
}
