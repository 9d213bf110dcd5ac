func.func @main(%x: tensor<?x1024xf32>, %w: tensor<?xf32>) -> tensor<?x1024xf32> {
  %y = softmax.rows axis 1
      schedule #softmax.schedule<vector = 4, vectors = 2, threads = 32, blocks = 4, exchange = workspace, keep = input>
      ins(%x, %w : tensor<?x1024xf32>, tensor<?xf32>) outs(%x : tensor<?x1024xf32>) {
  ^bb0(%s: f32, %t: f32):
    %m = softmax.max %s : f32
    %p = arith.mulf %m, %t : f32
    softmax.yield %p : f32
  }
  return %y : tensor<?x1024xf32>
}
