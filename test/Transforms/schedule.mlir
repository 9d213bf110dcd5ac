// RUN: softmax-opt %s --softmax-decompose --softmax-schedule=tuning=%S/Inputs/tuning.mlir | FileCheck %s

// Threads that a short row does not need take other rows. The second schedule is for strides.
// CHECK-LABEL: func @short_rows(
//       CHECK:   schedule [#softmax.schedule<vector = 4, vectors = 2, threads = 2, rows = 64, keep = exponentials>,
//  CHECK-SAME:     #softmax.schedule<vector = 1, vectors = 1, threads = 32, keep = nothing>] ins
func.func @short_rows(%x: tensor<?x16xf32>) -> tensor<?x16xf32> {
  %y = softmax.softmax %x axis 1 : tensor<?x16xf32> -> tensor<?x16xf32>
  return %y : tensor<?x16xf32>
}

// CHECK-LABEL: func @odd_width(
//       CHECK:   schedule [#softmax.schedule<access = ragged, vector = 4, vectors = 8, threads = 224, blocks = 3, keep = exponentials, registers = 64>,
//  CHECK-SAME:     #softmax.schedule<vector = 1,
func.func @odd_width(%x: tensor<100x20001xf32>) -> tensor<100x20001xf32> {
  %y = softmax.softmax %x axis 1 : tensor<100x20001xf32> -> tensor<100x20001xf32>
  return %y : tensor<100x20001xf32>
}

// CHECK-LABEL: func @few_rows_spread_wider(
//       CHECK:   schedule [#softmax.schedule<vector = 4, vectors = 2, threads = 128, blocks = 8, keep = exponentials>,
func.func @few_rows_spread_wider(%x: tensor<4x8192xf32>) -> tensor<4x8192xf32> {
  %y = softmax.softmax %x axis 1 : tensor<4x8192xf32> -> tensor<4x8192xf32>
  return %y : tensor<4x8192xf32>
}

// A device may have no room for a cluster of 16.
// CHECK-LABEL: func @large_clusters_have_a_second(
//       CHECK:   schedule [#softmax.schedule<{{[^>]*}} blocks = 16, keep = exponentials, registers = 64>,
//  CHECK-SAME:     #softmax.schedule<vector = 4, {{[^>]*}} exchange = workspace, keep = nothing, elastic = true>,
//  CHECK-SAME:     #softmax.schedule<vector = 1,
func.func @large_clusters_have_a_second(%x: tensor<100x131072xf32>) -> tensor<100x131072xf32> {
  %y = softmax.softmax %x axis 1 : tensor<100x131072xf32> -> tensor<100x131072xf32>
  return %y : tensor<100x131072xf32>
}

// CHECK-LABEL: func @dynamic_gets_the_list(
//       CHECK:   schedule [#softmax.schedule<vector = 4, vectors = 2, threads = 32, rows = 4, keep = exponentials, elastic = true>,
//  CHECK-SAME:     elastic = true, max_rows = 4>,
//  CHECK-SAME:     blocks = 16,
//  CHECK-SAME:     exchange = workspace,
//  CHECK-SAME:     <vector = 1,
func.func @dynamic_gets_the_list(%x: tensor<?x?xf32>) -> tensor<?x?xf32> {
  %y = softmax.softmax %x axis 1 : tensor<?x?xf32> -> tensor<?x?xf32>
  return %y : tensor<?x?xf32>
}

// The same bytes per thread, and no limit on registers, which was measured on f32.
// CHECK-LABEL: func @f64(
//       CHECK:   schedule [#softmax.schedule<vector = 2, vectors = 8, threads = 256, keep = exponentials>,
func.func @f64(%x: tensor<100x4096xf64>) -> tensor<100x4096xf64> {
  %y = softmax.softmax %x axis 1 : tensor<100x4096xf64> -> tensor<100x4096xf64>
  return %y : tensor<100x4096xf64>
}

// CHECK-LABEL: func @another_axis(
//       CHECK:   schedule #softmax.schedule<lanes = row, vector = 4, vectors = 6, threads = 4, rows = 16, keep = input> ins
func.func @another_axis(%x: tensor<2x21x512xf32>) -> tensor<2x21x512xf32> {
  %y = softmax.softmax %x axis 1 : tensor<2x21x512xf32> -> tensor<2x21x512xf32>
  return %y : tensor<2x21x512xf32>
}

// CHECK-LABEL: func @trailing_ones_do_not_count(
//       CHECK:   schedule [#softmax.schedule<vector = 4,
func.func @trailing_ones_do_not_count(%x: tensor<9x64x1xf32>) -> tensor<9x64x1xf32> {
  %y = softmax.softmax %x axis 1 : tensor<9x64x1xf32> -> tensor<9x64x1xf32>
  return %y : tensor<9x64x1xf32>
}

// CHECK-LABEL: func @negative_written_by_hand(
//       CHECK:   schedule #softmax.schedule<vector = 2, vectors = 3, threads = 64, keep = nothing> ins
func.func @negative_written_by_hand(%x: tensor<4x16xf32>) -> tensor<4x16xf32> {
  %y = softmax.rows axis 1 schedule #softmax.schedule<vector = 2, vectors = 3, threads = 64, keep = nothing>
      ins(%x : tensor<4x16xf32>) outs(%x : tensor<4x16xf32>) {
  ^bb0(%s: f32):
    softmax.yield %s : f32
  }
  return %y : tensor<4x16xf32>
}
