// RUN: softmax-opt %s --softmax-raise --softmax-stabilize --softmax-outline -o %t
// RUN: FileCheck %s < %t
// RUN: softmax-opt %t --softmax-outline | diff %t -
// RUN: softmax-run %t --device=cpu --entry=classify --input=[[1000,1]] --input=[[1,1],[0,1]] | FileCheck %s --check-prefix=WHOLE
// RUN: softmax-run %t --device=cpu --entry=classify_softmax_0 --input=[[1000,1001]] | FileCheck %s --check-prefix=WHOLE

// WHOLE: 0.2689414, 0.731058

// CHECK-LABEL: func private @classify_softmax_0(%arg0: tensor<1x2xf32>) -> tensor<1x2xf32>
//  CHECK-SAME:   softmax.outlined
//       CHECK:   softmax.rows
// CHECK-LABEL: func @classify(
//       CHECK:   %[[LOGITS:.+]] = linalg.matmul {host.tag}
//   CHECK-NOT:   softmax.rows
//       CHECK:   %[[P:.+]] = call @classify_softmax_0(%[[LOGITS]])
//       CHECK:   return %[[P]]
func.func @classify(%x: tensor<1x2xf32>, %w: tensor<2x2xf32>) -> tensor<1x2xf32> {
  %zeros = arith.constant dense<0.0> : tensor<1x2xf32>
  %logits = linalg.matmul {host.tag} ins(%x, %w : tensor<1x2xf32>, tensor<2x2xf32>)
      outs(%zeros : tensor<1x2xf32>) -> tensor<1x2xf32>
  %p = linalg.softmax dimension(1) ins(%logits : tensor<1x2xf32>)
      outs(%zeros : tensor<1x2xf32>) -> tensor<1x2xf32>
  return %p : tensor<1x2xf32>
}

// A scalar travels as a tensor, and the function finds its result's size itself.
// CHECK-LABEL: func private @scaled_softmax_0(%arg0: tensor<?xf32>, %arg1: tensor<f32>) -> tensor<?xf32>
//       CHECK:   tensor.extract %arg1[]
//       CHECK:   tensor.dim %arg0
// CHECK-LABEL: func @scaled(
//       CHECK:   %[[BOXED:.+]] = tensor.from_elements %arg1
//       CHECK:   call @scaled_softmax_0(%arg0, %[[BOXED]])
func.func @scaled(%x: tensor<?xf32>, %scale: f32) -> tensor<?xf32> {
  %y = softmax.rows axis 0 ins(%x : tensor<?xf32>) outs(%x : tensor<?xf32>) {
  ^bb0(%s: f32):
    %z = arith.mulf %s, %scale : f32
    %e = math.exp %z : f32
    %l = softmax.sum %e : f32
    %p = arith.divf %e, %l : f32
    softmax.yield %p : f32
  }
  return %y : tensor<?xf32>
}
