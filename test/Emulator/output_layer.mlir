// Faults planted in the kernel of an output layer, whose blocks share their copies.

// DEFINE: %{run} = softmax-run - --device=emulator --input=random:256x320 --input=random:8x320 --input=random:256
// RUN: softmax-opt %s --softmax-decompose --softmax-stabilize --softmax-fuse-online --softmax-to-gpu=arch=sm_90a -o %t
// RUN: %{run} < %t

// Each block hears only from its own consumers that a stage is empty, and from those twice.
// RUN: sed -E 's/(%%[0-9]+) = nvvm.mapa (%%[0-9]+),.*/\1 = llvm.addrspacecast \2 : !llvm.ptr<3> to !llvm.ptr<7>/' %t \
// RUN:   | not %{run} 2>&1 | FileCheck %s --check-prefix=EARLY
// EARLY: error: {{.*}} race in shared memory: no wait lies between this copy

// RUN: sed '/nvvm.cluster.\(arrive\|wait\)/d' %t | not %{run} 2>&1 | FileCheck %s --check-prefix=ALONE
// ALONE: error: {{.*}} {{a block that may not have started|no fence and no cluster barrier}}

// An address of the second block loses that block's rank.
// RUN: sed -E 's/%%([0-9]+) = llvm.inttoptr (%%[0-9]+) : i64 to !llvm.ptr<3>/%%bits\1 = arith.constant 0xffffff : i64\n %%low\1 = arith.andi \2, %%bits\1 : i64\n %%\1 = llvm.inttoptr %%low\1 : i64 to !llvm.ptr<3>/' %t \
// RUN:   | not %{run} 2>&1 | FileCheck %s --check-prefix=RANK
// RANK: error: {{.*}} of block (1, 0): expected an address in the block's own shared memory, but found one in block 0

func.func @loss(%x: tensor<256x320xbf16>, %w: tensor<8x320xbf16>, %labels: tensor<256xi64>) -> tensor<f32> {
  %loss = softmax.linear_cross_entropy %x, %w, %labels
      : tensor<256x320xbf16>, tensor<8x320xbf16>, tensor<256xi64> -> tensor<f32>
  return %loss : tensor<f32>
}
