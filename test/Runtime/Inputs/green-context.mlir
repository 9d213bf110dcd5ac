!rows = tensor<3x1024xf32>
!heads = tensor<1x64x256x128xbf16>

func.func @cluster(%x: !rows) -> !rows {
  %y = softmax.rows axis 1
      schedule #softmax.schedule<vector = 4, vectors = 1, threads = 64, blocks = 4, keep = input>
      ins(%x : !rows) outs(%x : !rows) {
  ^bb0(%s: f32):
    %m = softmax.max %s : f32
    softmax.yield %m : f32
  }
  return %y : !rows
}

func.func @held(%x: !rows) -> !rows {
  %y = softmax.rows axis 1
      schedule #softmax.schedule<vector = 4, vectors = 1, threads = 64, blocks = 4, exchange = workspace, keep = input>
      ins(%x : !rows) outs(%x : !rows) {
  ^bb0(%s: f32):
    %m = softmax.max %s : f32
    softmax.yield %m : f32
  }
  return %y : !rows
}

func.func @streamed(%x: !rows) -> !rows {
  %y = softmax.rows axis 1
      schedule #softmax.schedule<vector = 4, vectors = 1, threads = 64, blocks = 4, exchange = workspace, keep = nothing, elastic = true>
      ins(%x : !rows) outs(%x : !rows) {
  ^bb0(%s: f32):
    %m = softmax.max %s : f32
    softmax.yield %m : f32
  }
  return %y : !rows
}

func.func @attention(%q: !heads, %k: !heads, %v: !heads) -> !heads {
  %y = softmax.attention %q, %k, %v : !heads, !heads, !heads -> !heads
  return %y : !heads
}
