// RUN: softmax-opt %s --softmax-decompose --softmax-to-loops | FileCheck %s --check-prefixes=CHECK,CPU --implicit-check-not=memref.alloc
// RUN: softmax-opt %s --softmax-decompose --softmax-to-gpu=internal-max-grid=3 | FileCheck %s --check-prefixes=CHECK,GPU --implicit-check-not=memref.load --implicit-check-not=memref.store

!matrix = tensor<40x40xf32>

// The sum stays in a register, and 3 blocks share the 1600 points.
//       GPU: gpu.func @softmax_matmul_loops(
//       GPU:   scf.for %{{.+}} to %c1600_i64 step %c768_i64
//       GPU:     %[[SUM:.+]] = scf.for {{.+}} -> (f64)
//   GPU-NOT:       llvm.store
//       GPU:       scf.yield
//       GPU:     arith.truncf %[[SUM]]
//       GPU:     llvm.store
// CHECK-LABEL: func.func @matmul(
//       CPU:   %[[SUM:.+]] = scf.for {{.+}} -> (f64)
//       CPU:   %[[NARROW:.+]] = arith.truncf %[[SUM]]
//       CPU:   memref.store %[[NARROW]]
//       GPU:   gpu.launch_func @kernels::@softmax_matmul_loops blocks in (%c3_i64
func.func @matmul(%x: !matrix, %c: !matrix) -> !matrix {
  %y = linalg.matmul ins(%x, %x : !matrix, !matrix) outs(%c : !matrix) -> !matrix
  return %y : !matrix
}

// The softmax may replace the input once the transpose has read it.
// CHECK-LABEL: func.func @reader_before(
//  CHECK-SAME:     softmax.in_place = array<i64: 0, 0>
func.func @reader_before(%x: !matrix) -> (!matrix, !matrix) {
  %t = linalg.transpose ins(%x : !matrix) outs(%x : !matrix) permutation = [1, 0]
  %y = softmax.softmax %x axis 1 : !matrix -> !matrix
  return %y, %t : !matrix, !matrix
}

// CHECK-LABEL: func.func @negative_reader_after(
//  CHECK-SAME:     softmax.in_place = array<i64>
func.func @negative_reader_after(%x: !matrix) -> (!matrix, !matrix) {
  %y = softmax.softmax %x axis 1 : !matrix -> !matrix
  %t = linalg.transpose ins(%x : !matrix) outs(%x : !matrix) permutation = [1, 0]
  return %y, %t : !matrix, !matrix
}

// CHECK-LABEL: func.func @negative_reader_in_a_body(
//  CHECK-SAME:     softmax.in_place = array<i64>
func.func @negative_reader_in_a_body(%x: !matrix) -> (!matrix, tensor<40xf32>) {
  %y = softmax.softmax %x axis 1 : !matrix -> !matrix
  %diagonal = tensor.generate {
  ^bb0(%i: index):
    %s = tensor.extract %x[%i, %i] : !matrix
    tensor.yield %s : f32
  } : tensor<40xf32>
  return %y, %diagonal : !matrix, tensor<40xf32>
}
