// RUN: softmax-run %s --device=cpu --input=[[1,2]] --explain 2>&1 | FileCheck %s -DKIND=warning --implicit-check-not=stabilized
// RUN: not softmax-run %s --device=cpu --input=[[1,2]] --strict 2>&1 | FileCheck %s -DKIND=error
// RUN: rm -f %t.ptx
// RUN: not softmax-compile %s --emit=ptx --strict -o %t.ptx 2>&1 | FileCheck %s -DKIND=error
// RUN: not ls %t.ptx
// RUN: not softmax-opt %s --softmax-stabilize=strict 2>&1 | FileCheck %s -DKIND=error
// RUN: not softmax-opt %s --softmax-to-linalg=strict 2>&1 | FileCheck %s -DKIND=error
// RUN: not softmax-opt %s --softmax-to-nvvm=strict 2>&1 | FileCheck %s -DKIND=error

func.func @rounded_down(%x: tensor<1x2xf32>) -> tensor<1x2xf32> {
  %y = softmax.rows axis 1 ins(%x : tensor<1x2xf32>) outs(%x : tensor<1x2xf32>) {
  ^bb0(%s: f32):
    %e = math.exp %s : f32
    // CHECK: strict.mlir:[[@LINE+1]]:{{[0-9]+}}: [[KIND]]: an exponential leaves its formula here
    %whole = math.floor %e : f32
    %l = softmax.sum %e : f32
    %p = arith.divf %whole, %l : f32
    softmax.yield %p : f32
  }
  return %y : tensor<1x2xf32>
}
