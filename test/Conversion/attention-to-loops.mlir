// RUN: softmax-opt %s --softmax-decompose --softmax-stabilize --softmax-fuse-online --softmax-to-loops | FileCheck %s --implicit-check-not=memref.alloc

// A task is 64 queries of one head. It finds the keys that any of them sees,
// and walks those: dot products, maxima, weights, and products with the values.
// CHECK-LABEL: func @prefill(
//       CHECK:   scf.parallel {{.+}} to (%c8)
//       CHECK:     %[[RANGE:.+]]:2 = scf.for {{.+}} -> (i64, i64)
//       CHECK:     scf.for %{{.+}} = %[[RANGE]]#0 to %[[RANGE]]#1 step %c64_i64
//       CHECK:       %[[QUERIES:.+]] = llvm.load {{.+}} -> vector<64xf32>
// CHECK-COUNT-4:     math.fma %[[QUERIES]], {{.+}} : vector<64xf32>
// CHECK-COUNT-4:     math.fma {{.+}} : vector<16xf32>
//       CHECK:       %[[SCORE:.+]] = arith.select {{.+}} vector<64xf32>
//       CHECK:       llvm.store %[[SCORE]]
//       CHECK:       arith.maximumf %{{.+}}, %[[SCORE]]
//       CHECK:       scf.for {{.+}} step %c8_i64
//       CHECK:         %[[E:.+]] = math.exp
//       CHECK:         %[[TINY:.+]] = arith.cmpf olt, %[[E]],
//       CHECK:         %[[WEIGHT:.+]] = arith.select %[[TINY]], %{{.+}}, %[[E]]
//       CHECK:         %[[SCALED:.+]] = arith.mulf %[[WEIGHT]],
//       CHECK:         llvm.store %[[SCALED]]
//       CHECK:       scf.for {{.+}} step %c32_i64
//       CHECK:         %[[WEIGHTS:.+]] = llvm.load {{.+}} -> vector<64xf32>
// CHECK-COUNT-4:       math.fma %[[WEIGHTS]], {{.+}} : vector<64xf32>
//       CHECK:     llvm.call @softmaxRtUnpack
//   CHECK-NOT:   scf.parallel
func.func @prefill(%q: tensor<2x256x32xf32>, %k: tensor<2x1024x32xf32>, %v: tensor<2x1024x32xf32>)
    -> tensor<2x256x32xf32> {
  %o = softmax.attention %q, %k, %v causal
      : tensor<2x256x32xf32>, tensor<2x1024x32xf32>, tensor<2x1024x32xf32> -> tensor<2x256x32xf32>
  return %o : tensor<2x256x32xf32>
}

// The 4 heads of a group are one task, and a vector has 4 elements for each.
// CHECK-LABEL: func @decode(
//       CHECK:   scf.parallel {{.+}} to (%c2)
//       CHECK:     scf.for {{.+}} -> (vector<16xf32>,
//       CHECK:     %[[KEY:.+]] = llvm.load {{.+}} -> vector<4xf16>
//       CHECK:     %[[WIDE:.+]] = arith.extf %[[KEY]]
//       CHECK:     %[[EACH:.+]] = vector.shuffle %[[WIDE]], %[[WIDE]] [0, 0, 0, 0, 1, 1, 1, 1, 2,
//       CHECK:     math.fma %{{.+}}, %[[EACH]], %{{.+}} : vector<16xf32>
//       CHECK:     math.exp {{.+}} : vector<4xf32>
//   CHECK-NOT:   scf.parallel
func.func @decode(%q: tensor<8x1x32xf16>, %k: tensor<2x4096x32xf16>, %v: tensor<2x4096x32xf16>)
    -> tensor<8x1x32xf16> {
  %o = softmax.attention %q, %k, %v
      : tensor<8x1x32xf16>, tensor<2x4096x32xf16>, tensor<2x4096x32xf16> -> tensor<8x1x32xf16>
  return %o : tensor<8x1x32xf16>
}
