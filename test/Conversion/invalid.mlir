// RUN: softmax-opt %s --split-input-file --verify-diagnostics --pass-pipeline='builtin.module(softmax-to-gpu{arch=sm_80}, gpu.module(softmax-internal-kernels-to-nvvm))'

func.func @named_op(%x: tensor<8xf32>) -> tensor<8xf32> {
  // expected-error @+1 {{cannot compile 'softmax.softmax': run --softmax-decompose first}}
  %y = softmax.softmax %x axis 0 : tensor<8xf32> -> tensor<8xf32>
  return %y : tensor<8xf32>
}

// -----

func.func @size_from_data(%x: tensor<i32>) -> tensor<?xf32> {
  %i = tensor.extract %x[] : tensor<i32>
  // expected-note @+1 {{this depends on the elements of a tensor}}
  %n = arith.index_cast %i : i32 to index
  // expected-error @+1 {{cannot compile a size that does not follow from the inputs' sizes}}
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

func.func @atomic(%x: memref<8xf32>, %i: index, %v: f32) -> f32 {
  // expected-error @+1 {{cannot compile 'memref.atomic_rmw' on a buffer}}
  %old = memref.atomic_rmw addf %v, %x[%i] : (f32, memref<8xf32>) -> f32
  return %old : f32
}

// -----

func.func @overlapping_views(%x: memref<8xf32>) {
  %head = memref.subview %x[0] [7] [1] : memref<8xf32> to memref<7xf32, strided<[1]>>
  %tail = memref.subview %x[1] [7] [1] : memref<8xf32> to memref<7xf32, strided<[1], offset: 1>>
  // expected-error @+1 {{cannot compile an op that writes one view of a buffer and reads another}}
  linalg.exp ins(%head : memref<7xf32, strided<[1]>>) outs(%tail : memref<7xf32, strided<[1], offset: 1>>)
  return
}
