// RUN: not softmax-opt %s --softmax-to-gpu 2>&1 | FileCheck %s
// RUN: softmax-opt %s --softmax-stabilize --softmax-fuse-online --softmax-to-gpu \
// RUN:   | FileCheck %s --check-prefix=STABLE
// RUN: sed s/f16/bf16/g %s | softmax-opt --softmax-to-gpu | FileCheck %s --check-prefix=STABLE

// exp(12) is infinite in f16, though the program computes it in f32.
// STABLE: nvvm.mma.sync
!t = tensor<64x16xf16>
func.func @unstable(%Q: !t, %K: !t, %V: !t) -> tensor<64x16xf32> {
  %init = tensor.empty() : tensor<64x16xf32>
  // CHECK: :[[#@LINE+1]]:8: error: illegal schedule: tensor cores round the weights to f16
  %O = softmax.rows axis 1 side [2, 3]
      maps [affine_map<(i, j, d, e) -> (i, d)>, affine_map<(i, j, d, e) -> (j, d)>,
            affine_map<(i, j, d, e) -> (j, e)>, affine_map<(i, j, d, e) -> (i, e)>]
      schedule #softmax.tiles<engine = mma, queries = 16, keys = 16, warps = 1>
      ins(%Q, %K, %V : !t, !t, !t) outs(%init : tensor<64x16xf32>) {
  ^bb0(%q: f16, %k: f16, %v: f16):
    %s = softmax.dot %q, %k : f16, f16 -> f32
    %e = math.exp %s : f32
    %l = softmax.sum %e : f32
    %wide = arith.extf %v : f16 to f32
    %term = arith.mulf %e, %wide : f32
    %sum = softmax.sum %term : f32
    %o = arith.divf %sum, %l : f32
    softmax.yield %o : f32
  }
  return %O : tensor<64x16xf32>
}
