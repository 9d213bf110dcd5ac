// RUN: softmax-opt %s | softmax-opt | FileCheck %s
// RUN: softmax-opt %s --mlir-print-op-generic | softmax-opt | FileCheck %s
// RUN: softmax-opt %s --emit-bytecode | softmax-opt | FileCheck %s

// CHECK-DAG: #[[ALL:.+]] = affine_map<(d0, d1, d2) -> (d0, d1, d2)>
// CHECK-DAG: #[[SOME:.+]] = affine_map<(d0, d1, d2) -> (d2, 0)>
// CHECK-DAG: #[[ROW:.+]] = affine_map<(d0, d1, d2) -> (d1)>

// CHECK-LABEL: func @named(
//  CHECK-SAME:     %[[A:.+]]: tensor<?x8xbf16>, %[[B:.+]]: tensor<f64>
//       CHECK:   softmax.softmax %[[A]] axis -1 : tensor<?x8xbf16> -> tensor<?x8xf32>
//       CHECK:   softmax.softmax %[[B]] axis 0 : tensor<f64> -> tensor<f16>
func.func @named(%a: tensor<?x8xbf16>, %b: tensor<f64>) -> (tensor<?x8xf32>, tensor<f16>) {
  %0 = softmax.softmax %a axis -1 : tensor<?x8xbf16> -> tensor<?x8xf32>
  %1 = softmax.softmax %b axis 0 : tensor<f64> -> tensor<f16>
  return %0, %1 : tensor<?x8xf32>, tensor<f16>
}

// CHECK-LABEL: func @default_maps(
//  CHECK-SAME:     %[[X:.+]]: tensor<4x8xf32>, %[[T:.+]]: tensor<f32>, %[[O:.+]]: tensor<4xf32>
//       CHECK:   softmax.rows axis 1 ins(%[[X]], %[[T]] : tensor<4x8xf32>, tensor<f32>) outs(%[[O]] : tensor<4xf32>) attributes {note} {
//       CHECK:   ^bb0(%[[S:.+]]: f32, %[[W:.+]]: f32):
//       CHECK:     %[[M:.+]], %[[L:.+]] = softmax.online_sum %[[S]] weight %[[W]] : f32
//       CHECK:     %[[TOP:.+]] = softmax.max %[[L]] : f32
//       CHECK:     %[[SUM:.+]] = softmax.sum %[[TOP]] : f32
//       CHECK:     softmax.yield %[[SUM]] : f32
func.func @default_maps(%x: tensor<4x8xf32>, %t: tensor<f32>, %o: tensor<4xf32>) -> tensor<4xf32> {
  %0 = softmax.rows axis 1 ins(%x, %t : tensor<4x8xf32>, tensor<f32>) outs(%o : tensor<4xf32>) attributes {note} {
  ^bb0(%s: f32, %w: f32):
    %m, %l = softmax.online_sum %s weight %w : f32
    %top = softmax.max %l : f32
    %sum = softmax.sum %top : f32
    softmax.yield %sum : f32
  }
  return %0 : tensor<4xf32>
}

// CHECK-LABEL: func @maps_and_memrefs(
//       CHECK:   softmax.rows axes [0, 2] maps [#[[ALL]], #[[SOME]], #[[ROW]]] ins(
//       CHECK:     softmax.index 2
//       CHECK:     softmax.size 0
func.func @maps_and_memrefs(%x: memref<2x3x?xf32>, %b: memref<?x1xi1>, %o: memref<3xf32>) {
  softmax.rows axes [0, 2]
      maps [affine_map<(a, b, c) -> (a, b, c)>, affine_map<(a, b, c) -> (c, 0)>, affine_map<(a, b, c) -> (b)>]
      ins(%x, %b : memref<2x3x?xf32>, memref<?x1xi1>) outs(%o : memref<3xf32>) {
  ^bb0(%s: f32, %keep: i1):
    %i = softmax.index 2
    %n = softmax.size 0
    %m = softmax.max %s : f32
    softmax.yield %m : f32
  }
  return
}

// CHECK-LABEL: func @schedules(
//       CHECK:   schedule #softmax.schedule<vector = 4, vectors = 2, threads = 32, keep = input> ins
//       CHECK:   schedule [#softmax.schedule<access = ragged, vector = 4, vectors = 8, threads = 128, blocks = 40, exchange = workspace, keep = exponentials, registers = 80, elastic = true, max_width = 100000, max_rows = 8>,
//  CHECK-SAME:     #softmax.schedule<lanes = row, vector = 1, vectors = 4, threads = 2, rows = 32, batch = 2, keep = input>] ins
func.func @schedules(%x: tensor<?x?xf32>) -> tensor<?x?xf32> {
  %0 = softmax.rows axis 1 schedule #softmax.schedule<keep = input, threads = 32, vectors = 2, vector = 4, rows = 1>
      ins(%x : tensor<?x?xf32>) outs(%x : tensor<?x?xf32>) {
  ^bb0(%s: f32):
    softmax.yield %s : f32
  }
  %1 = softmax.rows axis 1 schedule [
      #softmax.schedule<access = ragged, vector = 4, vectors = 8, threads = 128, blocks = 40, exchange = workspace,
                        keep = exponentials, registers = 80, elastic = true, max_width = 100000, max_rows = 8>,
      #softmax.schedule<lanes = row, vector = 1, vectors = 4, threads = 2, rows = 32, batch = 2, keep = input>]
      ins(%0 : tensor<?x?xf32>) outs(%x : tensor<?x?xf32>) {
  ^bb0(%s: f32):
    softmax.yield %s : f32
  }
  return %1 : tensor<?x?xf32>
}
