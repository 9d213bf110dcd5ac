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

// CHECK-LABEL: func @rates_and_moments(
//       CHECK:   ^bb0(%[[S:.+]]: f32, %[[T:.+]]: f32, %[[C:.+]]: f32, %[[KEEP:.+]]: i1):
//       CHECK:     softmax.online_sum %[[S]] rate %[[C]] : f32
//       CHECK:     softmax.online_sum %[[S]] rate %[[C]] weight %[[T]] : f32
//       CHECK:     softmax.online_moment of %[[S]] : f32
//       CHECK:     softmax.online_moment of %[[S]] weight %[[T]] : f32
//       CHECK:     softmax.online_moment of %[[S]], %[[T]] score %[[S]] rate %[[C]] weight %[[T]] mask %[[KEEP]] : f32
func.func @rates_and_moments(%x: tensor<4x8xf32>, %o: tensor<4xf32>, %mask: tensor<4x8xi1>) -> tensor<4xf32> {
  %0 = softmax.rows axis 1 ins(%x, %x, %o, %mask : tensor<4x8xf32>, tensor<4x8xf32>, tensor<4xf32>, tensor<4x8xi1>)
      outs(%o : tensor<4xf32>) {
  ^bb0(%s: f32, %t: f32, %c: f32, %keep: i1):
    %m, %l = softmax.online_sum %s rate %c : f32
    %n, %a = softmax.online_sum %s rate %c weight %t : f32
    %plain = softmax.online_moment of %s : f32
    %weighted = softmax.online_moment of %s weight %t : f32
    %full = softmax.online_moment of %s, %t score %s rate %c weight %t mask %keep : f32
    softmax.yield %full : f32
  }
  return %0 : tensor<4xf32>
}

// CHECK-LABEL: func @side(
//       CHECK:   softmax.rows axis 1 side 2 maps [
//       CHECK:   ^bb0(%[[S:.+]]: f32):
//       CHECK:     %[[TOP:.+]], %[[AT:.+]] = softmax.largest %[[S]] dim 2 : f32
//       CHECK:     softmax.side_sum %[[TOP]] dim 2 : f32
//       CHECK:     %[[ROW:.+]] = softmax.index 0
//       CHECK:     softmax.gather %[[S]] at %[[ROW]] : f32
func.func @side(%x: tensor<4x?xf32>, %o: tensor<4x2xf32>) -> tensor<4x2xf32> {
  %0 = softmax.rows axis 1 side 2 maps [affine_map<(i, j, k) -> (i, j)>, affine_map<(i, j, k) -> (i, k)>]
      ins(%x : tensor<4x?xf32>) outs(%o : tensor<4x2xf32>) {
  ^bb0(%s: f32):
    %top, %at = softmax.largest %s dim 2 : f32
    %total = softmax.side_sum %top dim 2 : f32
    %row = softmax.index 0
    %diagonal = softmax.gather %s at %row : f32
    softmax.yield %top : f32
  }
  return %0 : tensor<4x2xf32>
}

// CHECK-LABEL: func @contraction(
//       CHECK:   softmax.rows axis 1 side [2, 3] maps
//  CHECK-SAME:       #softmax.tiles<engine = fma, queries = 16, keys = 32, warps = 4>
//       CHECK:   ^bb0(%[[Q:.+]]: f32, %[[K:.+]]: f32, %[[V:.+]]: f32):
//       CHECK:     %[[S:.+]] = softmax.dot %[[Q]], %[[K]] : f32, f32 -> f32
//       CHECK:     softmax.online_sum %[[S]] weight %[[V]] : f32
func.func @contraction(%q: tensor<8x4xf32>, %k: tensor<6x4xf32>, %init: tensor<8x4xf32>)
    -> tensor<8x4xf32> {
  %y = softmax.rows axis 1 side [2, 3] maps [
      affine_map<(i, j, d, e) -> (i, d)>, affine_map<(i, j, d, e) -> (j, d)>,
      affine_map<(i, j, d, e) -> (j, e)>, affine_map<(i, j, d, e) -> (i, e)>]
      schedule [#softmax.tiles<engine = fma, queries = 16, keys = 32, warps = 4>]
      ins(%q, %k, %k : tensor<8x4xf32>, tensor<6x4xf32>, tensor<6x4xf32>)
      outs(%init : tensor<8x4xf32>) {
  ^bb0(%a: f32, %b: f32, %v: f32):
    %s = softmax.dot %a, %b : f32, f32 -> f32
    %m, %o = softmax.online_sum %s weight %v : f32
    softmax.yield %o : f32
  }
  return %y : tensor<8x4xf32>
}
