// RUN: softmax-opt %s --softmax-to-nvvm | FileCheck %s --implicit-check-not=tosa.
// RUN: softmax-run %s --device=cpu --input=[[[1,2],[3,4]]] --check | FileCheck %s --check-prefix=VALUES

//       CHECK: llvm.func @softmax_square_loops
// CHECK-LABEL: func.func @square(
//       CHECK:   gpu.launch_func @kernels::@softmax_square_loops
//      VALUES: [7, 10],
// VALUES-NEXT: [15, 22]
//      VALUES: check passed
func.func @square(%x: tensor<1x2x2xf32>) -> tensor<1x2x2xf32> {
  %zero = "tosa.const"() <{values = dense<0.0> : tensor<1xf32>}> : () -> tensor<1xf32>
  %y = tosa.matmul %x, %x, %zero, %zero
      : (tensor<1x2x2xf32>, tensor<1x2x2xf32>, tensor<1xf32>, tensor<1xf32>) -> tensor<1x2x2xf32>
  return %y : tensor<1x2x2xf32>
}
