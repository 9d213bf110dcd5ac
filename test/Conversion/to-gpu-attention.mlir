// RUN: softmax-opt %s --softmax-decompose --softmax-stabilize --softmax-fuse-online -o %t
// RUN: softmax-opt %t --softmax-schedule=arch=sm_90a --softmax-to-gpu=arch=sm_90a | FileCheck %s
// RUN: softmax-opt %t --softmax-schedule=arch=sm_90a | not softmax-opt --softmax-to-gpu 2>&1 \
// RUN:   | FileCheck %s --check-prefix=PORTABLE
// RUN: softmax-opt %t --softmax-to-gpu | FileCheck %s --check-prefix=UNSCHEDULED

// One warp copies, and the others multiply, over the tiles that the mask leaves.
// CHECK-LABEL: gpu.func @softmax_prefill_attention(
//  CHECK-SAME:     engine = wgmma{{.+}}softmax.tensor_maps = 3
//       CHECK:   nvvm.setmaxregister decrease
//       CHECK:   nvvm.redux.sync max
//       CHECK:   nvvm.cp.async.bulk.tensor
//       CHECK:   nvvm.setmaxregister increase
//       CHECK:   wgmma.mma_async.sync.aligned.m64n128k16.f32.bf16.bf16

// The four heads that share their keys are one tile, and a second kernel merges the splits.
// CHECK-LABEL: gpu.func @softmax_decode_attention(
//  CHECK-SAME:     engine = mma, queries = 16
//       CHECK:   nvvm.cp.async.shared.global
//       CHECK:   nvvm.mma.sync
// CHECK-LABEL: gpu.func @softmax_decode_rejoin(

// CHECK-LABEL: func.func @prefill(
// CHECK-COUNT-3: softmax.internal.tensor_map
//       CHECK:   gpu.launch_func @kernels::@softmax_prefill_attention
// CHECK-LABEL: func.func private @prefill.workspace(
//       CHECK:   %[[NONE:.+]] = arith.constant 0 : index
//       CHECK:   return %[[NONE]]

// PORTABLE: illegal schedule: wgmma needs sm_90a, but this is for sm_90
// UNSCHEDULED: gpu.func @softmax_prefill_attention({{.+}}engine = fma{{.+}}aligned = false

!long = tensor<16x131072x128xbf16>
func.func @prefill(%q: !long, %k: !long, %v: !long) -> !long {
  %o = softmax.attention %q, %k, %v causal : !long, !long, !long -> !long
  return %o : !long
}

!one = tensor<32x1x128xf16>
!cache = tensor<8x?x128xf16>
func.func @decode(%q: !one, %k: !cache, %v: !cache) -> !one {
  %o = softmax.attention %q, %k, %v : !one, !cache, !cache -> !one
  return %o : !one
}
