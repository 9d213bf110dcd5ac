// DEFINE: %{ptx} = softmax-compile %s --emit=ptx -o - --entry
// RUN: %{ptx}=short | FileCheck %s --check-prefix=SHORT
// RUN: %{ptx}=odd | FileCheck %s --check-prefix=ODD
// RUN: %{ptx}=long | FileCheck %s --check-prefix=CLUSTER
// RUN: %{ptx}=long --arch=sm_80 | FileCheck %s --check-prefix=SM80 --implicit-check-not=cluster
// RUN: %{ptx}=tiny | FileCheck %s --check-prefix=TINY
// RUN: %{ptx}=channels | FileCheck %s --check-prefix=CHANNELS
// RUN: %{ptx}=wide | FileCheck %s --check-prefix=F64 --implicit-check-not=.extern
// RUN: %{ptx}=odd --skip=fuse-online | FileCheck %s --check-prefix=UNFUSED
// RUN: %{ptx}=gradient | FileCheck %s --check-prefix=GRADIENT --implicit-check-not=div.rn

// A row of 16 needs no barrier. The subtraction is not folded into the product.
//     SHORT: .target sm_90
//     SHORT: .entry softmax_short_kernel(
// SHORT-NOT: {{bar.sync|fma}}
//     SHORT: ld.global.{{v4.b32|v2.b64}}
// SHORT-NOT: {{bar.sync|fma}}
//     SHORT: max.NaN.f32
//     SHORT: sub.rn.f32 [[D:%r[0-9]+]],
//     SHORT: mul.rn.f32 [[T:%r[0-9]+]], {{%r[0-9]+}}, 0f3FB8AA3B
//     SHORT: ex2.approx.ftz.f32
// SHORT-NOT: {{bar.sync|fma|div}}
//     SHORT: st.global.{{v4.b32|v2.b64}}
//     SHORT: .entry
func.func @short(%x: tensor<4096x16xf32>) -> tensor<4096x16xf32> {
  %y = softmax.softmax %x axis 1 : tensor<4096x16xf32> -> tensor<4096x16xf32>
  return %y : tensor<4096x16xf32>
}

// Whole vectors at an odd width. Every load comes before the maximum, which is taken on pairs,
// and there is one barrier.
//     ODD: .entry softmax_odd_kernel(
//     ODD: ld.global.{{v4.b32|v2.b64}}
//     ODD: ld.global.b16
//     ODD: max.NaN.bf16x2
// ODD-NOT: ld.global
//     ODD: shfl.sync.bfly
// ODD-NOT: ld.global
//     ODD: bar.sync
// ODD-NOT: {{ld.global|bar.sync}}
//     ODD: cvt.rn.bf16x2.f32
//     ODD: st.global.{{v4.b32|v2.b64}}
// ODD-NOT: {{ld.global|bar.sync}}
//     ODD: .entry

// Without fusion, the maximum and the sum each need a barrier.
//         UNFUSED: .entry softmax_odd_kernel(
//     UNFUSED-NOT: .entry
//         UNFUSED: bar.sync
//     UNFUSED-NOT: .entry
//         UNFUSED: bar.sync
func.func @odd(%x: tensor<4096x3001xbf16>) -> tensor<4096x3001xbf16> {
  %y = softmax.softmax %x axis 1 : tensor<4096x3001xbf16> -> tensor<4096x3001xbf16>
  return %y : tensor<4096x3001xbf16>
}

// CLUSTER: barrier.cluster.arrive.relaxed
// CLUSTER: ld.global.{{v4.b32|v2.b64}}
// CLUSTER: barrier.cluster.wait
// CLUSTER: mapa.shared::cluster
// CLUSTER: st.async.shared::cluster
// CLUSTER-NOT: barrier.cluster
// CLUSTER: mbarrier.try_wait
// CLUSTER: st.global.{{v4.b32|v2.b64}}

// SM80: .target sm_80
// SM80: st.relaxed.gpu.global.b64
// SM80: ld.relaxed.gpu.global.b64
func.func @long(%x: tensor<1024x128256xf32>) -> tensor<1024x128256xf32> {
  %y = softmax.softmax %x axis 1 : tensor<1024x128256xf32> -> tensor<1024x128256xf32>
  return %y : tensor<1024x128256xf32>
}

// Rows of three elements still move 16 bytes at a time.
// TINY: ld.global.{{v4.b32|v2.b64}}
// TINY: st.shared.{{v4.b32|v2.b64}}
// TINY: ex2.approx
// TINY: ld.shared.{{v4.b32|v2.b64}}
// TINY: st.global.{{v4.b32|v2.b64}}
// TINY: .entry
func.func @tiny(%x: tensor<?x3xbf16>) -> tensor<?x3xbf16> {
  %y = softmax.softmax %x axis 1 : tensor<?x3xbf16> -> tensor<?x3xbf16>
  return %y : tensor<?x3xbf16>
}

// CHANNELS: ld.global.{{v4.b32|v2.b64}}
// CHANNELS: st.global.{{v4.b32|v2.b64}}
// CHANNELS: .entry
func.func @channels(%x: tensor<16x21x4096xf32>) -> tensor<16x21x4096xf32> {
  %y = softmax.softmax %x axis 1 : tensor<16x21x4096xf32> -> tensor<16x21x4096xf32>
  return %y : tensor<16x21x4096xf32>
}

// f64 needs no libdevice either.
// F64: ld.global.{{v4.b32|v2.b64}}
// F64: fma.rn.f64
func.func @wide(%x: tensor<64x1024xf64>) -> tensor<64x1024xf64> {
  %y = softmax.softmax %x axis 1 : tensor<64x1024xf64> -> tensor<64x1024xf64>
  return %y : tensor<64x1024xf64>
}

// A gradient is full of subnormals, on which an exact division is slow.
// GRADIENT: div.approx.f32
func.func @gradient(%x: tensor<64x1024xf32>) -> tensor<64x1024xf32> {
  %y = softmax.rows axis 1 ins(%x : tensor<64x1024xf32>) outs(%x : tensor<64x1024xf32>) attributes {softmax.stable} {
  ^bb0(%s: f32):
    %temperature = arith.constant 0.07 : f32
    %m = softmax.max %s : f32
    %pivot = softmax.pivot %m : f32
    %shifted = softmax.shift %s, %pivot : f32
    %e = math.exp %shifted : f32
    %g = arith.divf %e, %temperature : f32
    softmax.yield %g : f32
  }
  return %y : tensor<64x1024xf32>
}
