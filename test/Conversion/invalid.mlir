// RUN: softmax-opt %s --split-input-file --verify-diagnostics --pass-pipeline='builtin.module(softmax-to-gpu{arch=sm_80}, gpu.module(softmax-internal-kernels-to-nvvm))'

func.func @named_op(%x: tensor<8xf32>) -> tensor<8xf32> {
  // expected-error @+1 {{cannot compile 'softmax.softmax': run --softmax-decompose first}}
  %y = softmax.softmax %x axis 0 : tensor<8xf32> -> tensor<8xf32>
  return %y : tensor<8xf32>
}

// -----

func.func @loop(%x: tensor<8xf32>) -> tensor<8xf32> {
  %c1 = arith.constant 1 : index
  %c9 = arith.constant 9 : index
  // expected-error @+1 {{cannot compile 'scf.for'}}
  %y = scf.for %i = %c1 to %c9 step %c1 iter_args(%t = %x) -> tensor<8xf32> {
    %u = arith.mulf %t, %x : tensor<8xf32>
    scf.yield %u : tensor<8xf32>
  }
  return %y : tensor<8xf32>
}

// -----

func.func @size_from_data(%x: tensor<i32>) -> tensor<?xf32> {
  %i = tensor.extract %x[] : tensor<i32>
  // expected-note @+1 {{this depends on the elements of a tensor}}
  %n = arith.index_cast %i : i32 to index
  // expected-error @+1 {{cannot compile a size or an offset that does not follow from the inputs' sizes}}
  %y = tensor.empty(%n) : tensor<?xf32>
  return %y : tensor<?xf32>
}

// -----

func.func @assertion_on_data(%x: tensor<i1>) -> tensor<i1> {
  // expected-note @+1 {{this depends on the elements of a tensor}}
  %holds = tensor.extract %x[] : tensor<i1>
  // expected-error @+1 {{cannot compile an assertion on the elements of a tensor}}
  cf.assert %holds, "no"
  return %x : tensor<i1>
}

// -----

func.func @elided_weights() -> tensor<8xf32> {
  // expected-error @+1 {{cannot compile 'arith.constant': expected all of its elements to be in the file}}
  %w = arith.constant dense_resource<__elided__> : tensor<8xf32>
  return %w : tensor<8xf32>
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
