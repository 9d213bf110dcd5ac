// RUN: softmax-opt %s --softmax-decompose --softmax-to-loops -o %t.loops
// RUN: softmax-run %t.loops --device=cpu --input=[1,1,1,1] | FileCheck %s
// CHECK: [0.5, 0.5]

// RUN: not softmax-run %t.loops --device=emulator --input=[1,1,1,1] 2>&1 | FileCheck %s --check-prefix=LOOPS
// RUN: not softmax-compile %t.loops --emit=shared -o %t.so 2>&1 | FileCheck %s --check-prefix=LOOPS
// LOOPS: error: cannot compile @pairs for a GPU: it is already lowered for the CPU

// RUN: not softmax-run %t.loops --device=cpu --input=[1,1,1,1] --check 2>&1 | FileCheck %s --check-prefix=LOWERED
// LOWERED: error: the reference needs IR on tensors, but @pairs is lowered

// RUN: softmax-opt %s --softmax-to-nvvm | not softmax-run - --device=cpu --input=[1,1] 2>&1 | FileCheck %s --check-prefix=KERNELS
// KERNELS: error: the cpu cannot run GPU kernels

// RUN: not softmax-run %s --device=cpu --input=[1,1,1] 2>&1 | FileCheck %s --check-prefix=ODD
// ODD: error: input 0: expected size 2 in dimension 0, but found 3

func.func @pairs(%x: tensor<?xf32>) -> tensor<?x2xf32> {
  %c0 = arith.constant 0 : index
  %c2 = arith.constant 2 : index
  %n = tensor.dim %x, %c0 : tensor<?xf32>
  %rows = arith.divui %n, %c2 : index
  %m = tensor.expand_shape %x [[0, 1]] output_shape [%rows, 2] : tensor<?xf32> into tensor<?x2xf32>
  %y = softmax.softmax %m axis 1 : tensor<?x2xf32> -> tensor<?x2xf32>
  return %y : tensor<?x2xf32>
}
