// RUN: softmax-opt %s --softmax-to-nvvm | FileCheck %s -DCHIP=sm_90 --implicit-check-not=__nv_
// RUN: softmax-opt %s --softmax-to-nvvm=arch=sm_80 | FileCheck %s -DCHIP=sm_80
// RUN: softmax-opt %s --softmax-to-nvvm --softmax-to-nvvm | FileCheck %s -DCHIP=sm_90
// RUN: softmax-opt %s --softmax-to-nvvm=stabilize=false | FileCheck %s --check-prefix=NAIVE
// RUN: softmax-opt %s --softmax-to-nvvm --gpu-module-to-binary=format=isa | FileCheck %s --check-prefix=UPSTREAM

// CHECK: gpu.module @kernels [#nvvm.target<O = 3, chip = "[[CHIP]]", features = "+ptx8{{[01]}}">]
// CHECK:   llvm.func @softmax_main_kernel({{.*}}nvvm.kernel
// CHECK:     llvm.intr.maximum
// CHECK:     nvvm.shfl.sync bfly
// CHECK:     llvm.call_intrinsic "llvm.nvvm.ex2.approx.ftz"
// CHECK:     nvvm.rcp.approx.ftz.f
// CHECK: func.func @main(
// CHECK:   gpu.launch_func @kernels::@softmax_main_kernel

// NAIVE-NOT: nvvm.rcp.approx
//     NAIVE: llvm.fdiv

// UPSTREAM: gpu.binary @kernels {{.*}}.entry softmax_main_kernel
func.func @main(%x: tensor<64x1024xf16>) -> tensor<64x1024xf16> {
  %y = call @callee(%x) : (tensor<64x1024xf16>) -> tensor<64x1024xf16>
  return %y : tensor<64x1024xf16>
}

func.func private @callee(%x: tensor<64x1024xf16>) -> tensor<64x1024xf16> {
  %y = linalg.softmax dimension(1) ins(%x : tensor<64x1024xf16>) outs(%x : tensor<64x1024xf16>) -> tensor<64x1024xf16>
  return %y : tensor<64x1024xf16>
}
