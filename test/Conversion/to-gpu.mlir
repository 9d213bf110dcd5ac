// RUN: softmax-opt %s --split-input-file --softmax-to-gpu | FileCheck %s
// RUN: softmax-opt %s --split-input-file --softmax-to-gpu --softmax-to-gpu | FileCheck %s

// Two warps: each agrees on a maximum and a sum, and then they meet in shared memory.
// CHECK-LABEL: gpu.func @softmax_block_kernel(
//  CHECK-COUNT-2:   llvm.load {{.+}} {alignment = 16 : i64} : !llvm.ptr<1> -> vector<4xi32>
// CHECK-COUNT-10:   gpu.shuffle xor
//          CHECK:   llvm.store {{.+}} !llvm.ptr<3>
//          CHECK:   gpu.barrier
//          CHECK:   llvm.load {{.+}} !llvm.ptr<3>
//  CHECK-COUNT-2:   gpu.shuffle xor
//      CHECK-NOT:   llvm.load
//  CHECK-COUNT-2:   llvm.store {{.+}} {alignment = 16 : i64} : vector<4xi32>, !llvm.ptr<1>
// Operands that are strided or misaligned get a general kernel.
//          CHECK: gpu.func @[[GENERAL:[a-z_0-9]+]](
//     CHECK-SAME:   #softmax.schedule<vector = 1,
//          CHECK: func.func @block(
//          CHECK:   scf.if
//          CHECK:     gpu.launch_func @kernels::@softmax_block_kernel blocks in (%c7_i64, %[[ONE:.+]], %[[ONE]]) threads in (%c64_i64, %[[ONE]], %[[ONE]])
//          CHECK:   scf.if
//          CHECK:     gpu.launch_func @kernels::@[[GENERAL]]
func.func @block(%x: tensor<7x512xf32>) -> tensor<7x512xf32> {
  %y = softmax.rows axis 1 schedule #softmax.schedule<vector = 4, vectors = 2, threads = 64, keep = exponentials>
      ins(%x : tensor<7x512xf32>) outs(%x : tensor<7x512xf32>) {
  ^bb0(%s: f32):
    %m, %l = softmax.online_sum %s : f32
    %p = arith.divf %s, %l : f32
    softmax.yield %p : f32
  }
  return %y : tensor<7x512xf32>
}

// -----

// CHECK-LABEL: gpu.func @softmax_cluster_kernel(
//       CHECK:   nvvm.cluster.arrive.relaxed
//       CHECK:   nvvm.cluster.wait
//       CHECK:   nvvm.mbarrier.arrive.expect_tx
//       CHECK:   nvvm.mapa
//       CHECK:   "st.async.shared::cluster
//       CHECK:   nvvm.mbarrier.try_wait
//       CHECK: func.func @cluster(
//       CHECK:   softmax.internal.resident_blocks @kernels::@softmax_cluster_kernel threads %c32_i64 cluster %c12_i64
//       CHECK:   gpu.launch_func @kernels::@softmax_cluster_kernel clusters in (%c12_i64, {{.+}} blocks in (%c84_i64,
func.func @cluster(%x: tensor<7x1536xf32>, %o: tensor<7xf32>) -> tensor<7xf32> {
  %y = softmax.rows axis 1 schedule #softmax.schedule<vector = 4, vectors = 1, threads = 32, blocks = 12, keep = input>
      ins(%x : tensor<7x1536xf32>) outs(%o : tensor<7xf32>) {
  ^bb0(%s: f32):
    %m = softmax.max %s : f32
    softmax.yield %m : f32
  }
  return %y : tensor<7xf32>
}

// -----

// Blocks wait for each other only in a cooperative launch, on mailboxes that were just cleared.
// CHECK-LABEL: gpu.func @softmax_grid_kernel(
//  CHECK-SAME:     softmax.cooperative
//   CHECK-NOT:   llvm.load
//       CHECK:   nvvm.griddepcontrol wait
//       CHECK:   llvm.store {{.+}} atomic syncscope("device") monotonic
//       CHECK:   scf.while
//       CHECK:     llvm.load {{.+}} atomic syncscope("device") monotonic
// The kernel that clears has nothing to pass on when it lets that one start.
//       CHECK: gpu.func @softmax_grid_clear(
//  CHECK-NEXT:   nvvm.griddepcontrol launch_dependents
//  CHECK-NEXT:   nvvm.griddepcontrol wait
//       CHECK: func.func @grid(
//       CHECK:   softmax.internal.resident_blocks @kernels::@softmax_grid_kernel
//       CHECK:   gpu.launch_func @kernels::@softmax_grid_clear
//       CHECK:   gpu.launch_func @kernels::@softmax_grid_kernel
func.func @grid(%x: tensor<7x?xf32>, %o: tensor<7xf32>) -> tensor<7xf32> {
  %y = softmax.rows axis 1
      schedule #softmax.schedule<vector = 1, vectors = 4, threads = 64, blocks = 40, exchange = workspace, keep = nothing, elastic = true>
      ins(%x : tensor<7x?xf32>) outs(%o : tensor<7xf32>) {
  ^bb0(%s: f32):
    %l = softmax.sum %s : f32
    softmax.yield %l : f32
  }
  return %y : tensor<7xf32>
}

// -----

// CHECK-LABEL: func.func @no_rows(
//   CHECK-NOT:   gpu.launch_func
func.func @no_rows(%x: tensor<0x8xf32>) -> tensor<0x8xf32> {
  %y = softmax.rows axis 1 ins(%x : tensor<0x8xf32>) outs(%x : tensor<0x8xf32>) {
  ^bb0(%s: f32):
    softmax.yield %s : f32
  }
  return %y : tensor<0x8xf32>
}
