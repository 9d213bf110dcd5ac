// Faults planted in thread-level IR, each of which the emulator must catch.

// DEFINE: %{lower} = softmax-opt %s --softmax-decompose --softmax-stabilize --softmax-fuse-online --softmax-to-gpu
// DEFINE: %{run} = softmax-run - --device=emulator --input=random:3x1000 --entry
// RUN: %{lower} -o %t
// RUN: %{run}=block < %t
// RUN: %{run}=cluster < %t
// RUN: %{run}=grid < %t

// RUN: sed '/gpu.barrier/d' %t | not %{run}=block 2>&1 | FileCheck %s --check-prefix=RACE
// RUN: sed '/gpu.barrier/d' %t | not %{run}=block --seed=7 2>&1 | FileCheck %s --check-prefix=RACE
// RUN: sed 's/nvvm.mbarrier.try_wait .*/arith.constant true/' %t | not %{run}=cluster 2>&1 | FileCheck %s --check-prefix=RACE
// RACE: error: emulator: kernel softmax_{{block|cluster}}_kernel: thread ({{[0-9]+}}, 0) of block ({{[0-9]+}}, 0): race in shared memory

// Each vector is stored one further on.
// RUN: sed -E 's/llvm.store (%%[0-9]+), %%([0-9]+) (.*vector<4xi32>, !llvm.ptr<1>)/%%next\2 = llvm.getelementptr %%\2[4] : (!llvm.ptr<1>) -> !llvm.ptr<1>, f32\n llvm.store \1, %%next\2 \3/' %t \
// RUN:   | not %{run}=block 2>&1 | FileCheck %s --check-prefix=BOUNDS
// BOUNDS: error: {{.*}} out-of-bounds store of 16 bytes at offset 12000 of output 0, which has 12000 bytes

// RUN: sed 's/alignment = 16 : i64} : !llvm.ptr<1>/alignment = 32 : i64} : !llvm.ptr<1>/' %t | not %{run}=block 2>&1 | FileCheck %s --check-prefix=ALIGN
// ALIGN: error: {{.*}} misaligned load: 16 bytes at an address that is 16 past a multiple of 32

// RUN: sed -E 's/(internal @softmax_block_kernel_states.*array<)16/\112/' %t | not %{run}=block 2>&1 | FileCheck %s --check-prefix=SHARED
// SHARED: error: {{.*}} out-of-bounds store of 4 bytes at offset 12 of softmax_block_kernel_states

// RUN: sed -e '/nvvm.cluster.arrive.relaxed/d' -e 's/nvvm.cluster.wait/gpu.barrier/' %t \
// RUN:   | sed -E -e '/st.async/d' -e '0,/nvvm.mapa/s/%%([0-9]+) = nvvm.mapa [^,]*, (%%[0-9]+) .*/&\n llvm.store \2, %%\1 : i32, !llvm.ptr<7>/' \
// RUN:   | not %{run}=cluster 2>&1 | FileCheck %s --check-prefix=EARLY
// EARLY: error: {{.*}} access to the shared memory of a block that may not have started

// RUN: sed '/nvvm.fence.mbarrier.init/d' %t | not %{run}=cluster 2>&1 | FileCheck %s --check-prefix=RACE
// RUN: sed -e '/nvvm.cluster.arrive.relaxed/d' -e 's/nvvm.cluster.wait/gpu.barrier/' %t \
// RUN:   | not %{run}=cluster 2>&1 | FileCheck %s --check-prefix=FENCE
// FENCE: error: {{.*}} no fence and no cluster barrier lie between this use of a barrier in the cluster

// Only the first thread of each block reaches the barrier.
// RUN: sed 's/gpu.barrier/%%me = gpu.thread_id x\n %%one = arith.constant 1 : index\n %%first = arith.cmpi ult, %%me, %%one : index\n scf.if %%first { gpu.barrier }/' %t \
// RUN:   | not %{run}=block 2>&1 | FileCheck %s --check-prefix=STUCK
// STUCK: error: {{.*}} {{race in shared memory|deadlock}}

// Without a cooperative launch, a block waits for one that has not been started.
// RUN: sed 's/softmax.cooperative, //' %t | not %{run}=grid 2>&1 | FileCheck %s --check-prefix=DEADLOCK
// DEADLOCK: error: {{.*}} deadlock: thread {{.*}} waits at {{.*}} for ever

// A kernel may touch no memory before it has waited for the one before.
// RUN: sed '/gpu.func @softmax_grid_kernel(/,/gpu.return/{/griddepcontrol/d}' %t | not %{run}=grid 2>&1 | FileCheck %s --check-prefix=MAILBOX
// MAILBOX: error: {{.*}} race between launches: a load in input 0, which an earlier launch may still be using
// RUN: sed '/griddepcontrol/d' %t | not %{run}=block 2>&1 | FileCheck %s --check-prefix=OVERLAP
// OVERLAP: error: {{.*}} race between launches: a load in input 0

// RUN: sed 's/nvvm.maxntid = array<i32: 128/nvvm.maxntid = array<i32: 64/' %t | not %{run}=block 2>&1 | FileCheck %s --check-prefix=LIMIT
// LIMIT: error: {{.*}} illegal launch: expected at most 64 threads in a block, but found 128

!matrix = tensor<3x1000xf32>

func.func @block(%x: !matrix) -> !matrix {
  %y = softmax.rows axis 1 schedule #softmax.schedule<vector = 4, vectors = 2, threads = 128, keep = input>
      ins(%x : !matrix) outs(%x : !matrix) {
  ^bb0(%s: f32):
    %m = softmax.max %s : f32
    %d = arith.subf %s, %m : f32
    softmax.yield %d : f32
  }
  return %y : !matrix
}

func.func @cluster(%x: !matrix) -> !matrix {
  %y = softmax.rows axis 1 schedule #softmax.schedule<vector = 4, vectors = 2, threads = 32, blocks = 4, keep = input>
      ins(%x : !matrix) outs(%x : !matrix) {
  ^bb0(%s: f32):
    %m = softmax.max %s : f32
    softmax.yield %m : f32
  }
  return %y : !matrix
}

func.func @grid(%x: !matrix) -> !matrix {
  %y = softmax.rows axis 1
      schedule #softmax.schedule<vector = 4, vectors = 2, threads = 32, blocks = 4, exchange = workspace, keep = input>
      ins(%x : !matrix) outs(%x : !matrix) {
  ^bb0(%s: f32):
    %m = softmax.max %s : f32
    softmax.yield %m : f32
  }
  return %y : !matrix
}
