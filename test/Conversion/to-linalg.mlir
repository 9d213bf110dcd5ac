// RUN: softmax-opt %s --softmax-to-linalg --cse | FileCheck %s --implicit-check-not=softmax.
// RUN: softmax-opt %s --softmax-to-linalg="tile=64 wide-sums=false" --canonicalize \
// RUN:   | FileCheck %s --check-prefix=TILED --implicit-check-not=softmax. --implicit-check-not=f64
// RUN: not softmax-opt %s --softmax-to-linalg=tile=-1 2>&1 | FileCheck %s --check-prefix=BAD

// BAD: error: expects a tile size of 0 or more, but got -1

// CHECK-LABEL: func @three_sweeps(
//  CHECK-SAME:     %[[X:.+]]: tensor<8x200xf32>
//       CHECK:   %[[MAX:.+]] = linalg.generic {{.*}}["parallel", "reduction"]} ins(%[[X]] :
//       CHECK:     arith.maximumf
//       CHECK:   %[[SUM:.+]] = linalg.generic {{.*}}["parallel", "reduction"]} ins(%[[X]], %[[MAX]] :
//       CHECK:     math.exp
//       CHECK:     arith.addf {{.*}} : f64
//       CHECK:   %[[Y:.+]] = linalg.generic {{.*}}["parallel", "parallel"]} ins(%[[X]], %[[MAX]], %[[SUM]] :
//       CHECK:     math.exp
//       CHECK:     arith.divf
//       CHECK:   return %[[Y]]

// TILED-LABEL: func @three_sweeps(
//  TILED-SAME:     %[[X:.+]]: tensor<8x200xf32>
//       TILED:   %[[STATE:.+]]:4 = scf.for %[[AT:.+]] = %c0 to %c192 step %c64
//       TILED:     tensor.extract_slice %[[X]][0, %[[AT]]] [8, 64]
//       TILED:     scf.yield
//       TILED:   tensor.extract_slice %[[X]][0, 192] [8, 8]
//       TILED:   outs(%[[STATE]]#0, %[[STATE]]#1, %[[STATE]]#2, %[[STATE]]#3 :
//   TILED-NOT:   "reduction"
func.func @three_sweeps(%x: tensor<8x200xf32>) -> tensor<8x200xf32> {
  %y = softmax.softmax %x axis 1 : tensor<8x200xf32> -> tensor<8x200xf32>
  return %y : tensor<8x200xf32>
}

// CHECK-LABEL: func @in_place_on_a_memref(
//  CHECK-SAME:     %[[X:.+]]: memref<?x?xf32>
//       CHECK:   %[[MAX:.+]] = memref.alloc({{.+}}) : memref<?xf32>
//       CHECK:   %[[SUM:.+]] = memref.alloc({{.+}}) : memref<?xf64>
//       CHECK:   ins(%[[X]], %[[MAX]], %[[SUM]] : {{.+}}) outs(%[[X]] :
//   CHECK-DAG:   memref.dealloc %[[MAX]]
//   CHECK-DAG:   memref.dealloc %[[SUM]]

// TILED-LABEL: func @in_place_on_a_memref(
//  TILED-SAME:     %[[X:.+]]: memref<?x?xf32>
//       TILED:   scf.for %[[AT:.+]] = %c0 to %[[WIDTH:.+]] step %c64 {
//       TILED:     %[[LEFT:.+]] = arith.subi %[[WIDTH]], %[[AT]]
//       TILED:     %[[SIZE:.+]] = arith.minsi %[[LEFT]], %c64
//   TILED-NOT:     memref.alloc
//       TILED:     memref.subview %[[X]][0, %[[AT]]] [%{{.+}}, %[[SIZE]]]
func.func @in_place_on_a_memref(%x: memref<?x?xf32>) {
  softmax.rows axis 1 ins(%x : memref<?x?xf32>) outs(%x : memref<?x?xf32>) {
  ^bb0(%s: f32):
    %e = math.exp %s : f32
    %l = softmax.sum %e : f32
    %p = arith.divf %e, %l : f32
    softmax.yield %p : f32
  }
  return
}
