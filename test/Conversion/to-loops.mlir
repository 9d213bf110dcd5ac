// RUN: softmax-opt %s --softmax-decompose --softmax-stabilize --softmax-fuse-online --softmax-to-loops | FileCheck %s
// RUN: softmax-opt %s --softmax-decompose --softmax-stabilize --softmax-to-loops | FileCheck %s --check-prefix=UNFUSED

// The online recurrence: sum' = sum * exp(pivot - pivot') + exp(x - pivot').
// CHECK-LABEL: func @online(
//  CHECK-SAME:     %[[X:[a-z0-9]+]]: memref<4x100xf32, strided<[?, ?], offset: ?>>, %[[Y:[a-z0-9]+]]: memref<4x100xf32,
//       CHECK:   scf.for
//       CHECK:     scf.for {{.+}} iter_args(%[[MAX:[a-z0-9]+]] = %{{[^,]+}}, %[[PIVOT:[a-z0-9]+]] = %{{[^,]+}}, %[[SUM:[a-z0-9]+]] =
//       CHECK:       %[[S:.+]] = memref.load %[[X]]
//       CHECK:       %[[NEW_MAX:.+]] = arith.maximumf %[[MAX]], %[[S]]
//       CHECK:       %[[NEW_PIVOT:.+]] = arith.select %{{.+}}, %[[S]], %[[PIVOT]]
//       CHECK:       %[[MOVE:.+]] = arith.subf %[[PIVOT]], %[[NEW_PIVOT]]
//       CHECK:       %[[FACTOR:.+]] = math.exp %[[MOVE]]
//       CHECK:       %[[MOVED:.+]] = arith.mulf %[[SUM]], %[[FACTOR]]
//       CHECK:       %[[SHIFTED:.+]] = arith.subf %[[S]], %[[NEW_PIVOT]]
//       CHECK:       math.exp %[[SHIFTED]]
//       CHECK:       %[[NEW_SUM:.+]] = arith.addf %[[MOVED]]
//       CHECK:       scf.yield %[[NEW_MAX]], %[[NEW_PIVOT]], %[[NEW_SUM]]
//       CHECK:     scf.for
//       CHECK:       %[[P:.+]] = arith.divf
//       CHECK:       memref.store %[[P]], %[[Y]]
//   CHECK-NOT:   scf.for

// UNFUSED-COUNT-3: memref.load
//     UNFUSED-NOT: memref.load
func.func @online(%x: tensor<4x100xf32>) -> tensor<4x100xf32> {
  %y = softmax.softmax %x axis 1 : tensor<4x100xf32> -> tensor<4x100xf32>
  return %y : tensor<4x100xf32>
}
