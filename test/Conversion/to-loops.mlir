// RUN: softmax-opt %s --softmax-decompose --softmax-stabilize --softmax-fuse-online --softmax-to-loops | FileCheck %s
// RUN: softmax-opt %s --softmax-decompose --softmax-stabilize --softmax-fuse-online --softmax-to-loops --softmax-internal-host-to-llvm | FileCheck %s --check-prefix=LLVM --implicit-check-not='@{{exp|log|fma}}f'

// A row of one stretch: a loop for the maximum, one that sums the exponentials
// and keeps them, and one that scales them.
// CHECK-LABEL: func @along(
//       CHECK:   scf.parallel
//       CHECK:     scf.for {{.+}} iter_args(%[[TOP:[a-z0-9]+]] =
//       CHECK:       %[[S:.+]] = llvm.load {{.+}} -> vector<16xf32>
//       CHECK:       arith.maximumf %[[TOP]], %[[S]]
//       CHECK:     scf.for {{.+}} iter_args(%[[SUM:[a-z0-9]+]] =
//       CHECK:       %[[E:.+]] = math.exp {{.+}} : vector<16xf32>
//       CHECK:       llvm.store %[[E]]
//       CHECK:       arith.addf %[[SUM]], %[[E]]
//       CHECK:     %[[INVERSE:.+]] = arith.divf {{.+}} : f32
//       CHECK:     scf.for
//   CHECK-NOT:       math.exp
//       CHECK:       %[[KEPT:.+]] = llvm.load
//       CHECK:       %[[FACTOR:.+]] = vector.broadcast %[[INVERSE]]
//       CHECK:       %[[P:.+]] = arith.mulf %[[KEPT]], %[[FACTOR]]
//       CHECK:       llvm.store %[[P]]
//       CHECK:     llvm.call @softmaxRtUnpack
//   CHECK-NOT:   scf.parallel
// LLVM-LABEL: llvm.func @along(
//       LLVM:   %[[TASK:.+]] = llvm.mlir.addressof @softmax.task
//       LLVM:   llvm.call @softmaxRtParallel(%[[TASK]],
func.func @along(%x: tensor<40x512xf32>) -> tensor<40x512xf32> {
  %y = softmax.softmax %x axis 1 : tensor<40x512xf32> -> tensor<40x512xf32>
  return %y : tensor<40x512xf32>
}

// Each lane is a row, so nothing is folded and the logarithm is on a vector.
// CHECK-LABEL: func @short_rows(
//       CHECK:   scf.parallel
//       CHECK:     llvm.call @softmaxRtPack
//   CHECK-NOT:     {{vector.shuffle|softmaxRtPack}}
//       CHECK:     math.log {{.+}} : vector<16xf32>
//   CHECK-NOT:   {{scf.parallel|softmaxRtPack}}
func.func @short_rows(%x: tensor<400x10xf32>) -> tensor<400x10xf32> {
  %y = softmax.log_softmax %x axis 1 : tensor<400x10xf32> -> tensor<400x10xf32>
  return %y : tensor<400x10xf32>
}

// CHECK-LABEL: func @first_axis(
//   CHECK-NOT:   vector.shuffle
//       CHECK:   math.log {{.+}} : vector<16xf32>
func.func @first_axis(%x: tensor<200x400xf32>) -> tensor<400xf32> {
  %y = softmax.logsumexp %x axis 0 : tensor<200x400xf32> -> tensor<400xf32>
  return %y : tensor<400xf32>
}

// CHECK-LABEL: func @dynamic(
//       CHECK:   scf.if
//       CHECK:     scf.parallel
//       CHECK:       math.log {{.+}} : vector<16xf32>
//       CHECK:   scf.if
//       CHECK:     scf.parallel
//       CHECK:       math.log {{.+}} : f32
func.func @dynamic(%x: tensor<?x?xf32>) -> tensor<?xf32> {
  %y = softmax.logsumexp %x axis 1 : tensor<?x?xf32> -> tensor<?xf32>
  return %y : tensor<?xf32>
}

// 64 parts post their states in one phase, and store in a second.
// CHECK-LABEL: func @one_long_row(
//       CHECK:   memref.view
//       CHECK:   scf.for %{{.+}} = %c0_i64 to %c2_i64
//       CHECK:     scf.parallel (%{{.+}}) = (%c0) to (%c64)
func.func @one_long_row(%x: tensor<1000000xf32>) -> tensor<1000000xf32> {
  %y = softmax.softmax %x axis 0 : tensor<1000000xf32> -> tensor<1000000xf32>
  return %y : tensor<1000000xf32>
}

// CHECK-LABEL: func @negative_many_long_rows(
//   CHECK-NOT:   memref.view
//       CHECK:   scf.parallel (%{{.+}}) = (%c0) to (%c16)
func.func @negative_many_long_rows(%x: tensor<16x100000xf32>) -> tensor<16x100000xf32> {
  %y = softmax.softmax %x axis 1 : tensor<16x100000xf32> -> tensor<16x100000xf32>
  return %y : tensor<16x100000xf32>
}
