// RUN: softmax-opt %s --split-input-file --verify-diagnostics --pass-pipeline='builtin.module(softmax-to-gpu{arch=sm_80}, gpu.module(softmax-internal-kernels-to-nvvm))'

func.func @named_op(%x: tensor<8xf32>) -> tensor<8xf32> {
  // expected-error @+1 {{cannot compile 'softmax.softmax': run --softmax-decompose first}}
  %y = softmax.softmax %x axis 0 : tensor<8xf32> -> tensor<8xf32>
  return %y : tensor<8xf32>
}

// -----

func.func @foreign_op(%x: tensor<8x8xf32>) -> tensor<8x8xf32> {
  // expected-error @+1 {{cannot compile 'linalg.matmul'}}
  %y = linalg.matmul ins(%x, %x : tensor<8x8xf32>, tensor<8x8xf32>) outs(%x : tensor<8x8xf32>) -> tensor<8x8xf32>
  return %y : tensor<8x8xf32>
}

// -----

// expected-error @+1 {{cannot compile @scalar: expected argument 1 to be a ranked tensor}}
func.func @scalar(%x: tensor<8xf32>, %t: f32) -> tensor<8xf32> {
  return %x : tensor<8xf32>
}

// -----

// expected-error @+1 {{cannot compile @nothing: it has no result}}
func.func @nothing(%x: tensor<8xf32>) {
  return
}

// -----

func.func @cluster(%x: tensor<?xf32>) -> tensor<?xf32> {
  // expected-error @+1 {{illegal schedule: sm_80 has no clusters, so blocks = 2 needs exchange = workspace}}
  %y = softmax.rows axis 0 schedule #softmax.schedule<vector = 1, vectors = 1, threads = 32, blocks = 2, keep = nothing>
      ins(%x : tensor<?xf32>) outs(%x : tensor<?xf32>) {
  ^bb0(%s: f32):
    softmax.yield %s : f32
  }
  return %y : tensor<?xf32>
}

// -----

func.func @needs_libdevice(%x: tensor<8xf32>) -> tensor<8xf32> {
  %y = softmax.rows axis 0 ins(%x : tensor<8xf32>) outs(%x : tensor<8xf32>) {
  ^bb0(%s: f32):
    // expected-error @+1 {{cannot compile 'math.sin' for a GPU}}
    %t = math.sin %s : f32
    softmax.yield %t : f32
  }
  return %y : tensor<8xf32>
}
