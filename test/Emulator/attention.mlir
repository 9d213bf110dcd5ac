// Faults planted in the attention kernels, each of which the emulator must catch.

// DEFINE: %{tiles} =
// DEFINE: %{lower} = softmax-opt %s --softmax-decompose --softmax-stabilize --softmax-fuse-online \
// DEFINE:   | sed 's/ ins(/ schedule #softmax.tiles<%{tiles}> ins(/' | softmax-opt --softmax-to-gpu=arch=sm_90a
// DEFINE: %{run} = softmax-run - --device=emulator --input=random:130x16 --input=random:100x16 --internal-resident-blocks=1

// REDEFINE: %{tiles} = engine = mma, queries = 32, keys = 16, warps = 2
// RUN: %{lower} -o %t
// RUN: %{run} < %t

// RUN: sed 's/cp.async.wait.group 0/cp.async.wait.group 1/' %t | not %{run} 2>&1 | FileCheck %s --check-prefix=LANDED
// LANDED: error: {{.*}} no wait lies between this load {{.*}} and a copy

// RUN: sed '/gpu.barrier/d' %t | not %{run} 2>&1 | FileCheck %s --check-prefix=RING
// RING: error: {{.*}} race in shared memory

// REDEFINE: %{tiles} = engine = wgmma, queries = 128, keys = 16, warps = 8
// RUN: %{lower} -o %t
// RUN: %{run} < %t

// RUN: sed '/nvvm.mbarrier.arrive /d' %t | not %{run} 2>&1 | FileCheck %s --check-prefix=KEPT
// KEPT: error: {{.*}} deadlock: {{.*}} lacks {{[0-9]+}} arrivals

// A stage counts as free once one warp is done with it.
// RUN: sed -E 's/(mbarrier.init .*)%%c8_i32/\1%%c1_i32/' %t | not %{run} 2>&1 | FileCheck %s --check-prefix=EARLY
// EARLY: error: {{.*}} {{race in shared memory|deadlock}}

// RUN: sed 's/wait_group.sync.aligned 1/wait_group.sync.aligned 2/' %t | not %{run} 2>&1 | FileCheck %s --check-prefix=SCORES
// SCORES: error: {{.*}} takes the sums of a product that is still in flight

// RUN: sed '/nvvm.wgmma.fence/d' %t | not %{run} 2>&1 | FileCheck %s --check-prefix=FENCE
// FENCE: error: {{.*}} no fence {{.*}} product

// RUN: sed '/barrier.cta.arrive/d' %t | not %{run} 2>&1 | FileCheck %s --check-prefix=TURN
// TURN: error: {{.*}} deadlock: {{.*}} barrier 1 has 128 of 256 threads

// RUN: sed 's/increase 232/increase 240/' %t | not %{run} 2>&1 | FileCheck %s --check-prefix=REGISTERS
// REGISTERS: error: {{.*}} deadlock: {{.*}} waits at a request for registers

!queries = tensor<130x16xf16>
!keys = tensor<100x16xf16>

func.func @f(%q: !queries, %k: !keys) -> !queries {
  %o = softmax.attention %q, %k, %k : !queries, !keys, !keys -> !queries
  return %o : !queries
}
