// RUN: softmax-opt %s --softmax-fuse-online | FileCheck %s
// RUN: softmax-run %s --device=cpu --input=[[1,2,3],[1,2,3],[1,2,3]] --input=[1,3,-1] --input=[2,2,2] --check | FileCheck %s --check-prefix=SUM

// CHECK-LABEL: func @smoothed
//   CHECK-NOT:   softmax.sum
//       CHECK:   softmax.yield
// A label outside the row has no place in it.
//         SUM: [7, 1.5, 1.5]
func.func @smoothed(%x: tensor<?x?xf32>, %labels: tensor<?xi64>, %scale: tensor<?xf32>) -> tensor<?xf32> {
  %y = softmax.rows axis 1 ins(%x, %labels, %scale : tensor<?x?xf32>, tensor<?xi64>, tensor<?xf32>)
      outs(%scale : tensor<?xf32>) {
  ^bb0(%s: f32, %label: i64, %factor: f32):
    %column = softmax.index 1
    %place = arith.index_cast %column : index to i64
    %is_other = arith.cmpi ne, %label, %place : i64
    %low = arith.constant 0.25 : f32
    %high = arith.constant 3.0 : f32
    %share = arith.select %is_other, %low, %high : f32
    %term = arith.mulf %share, %factor : f32
    %total = softmax.sum %term : f32
    softmax.yield %total : f32
  }
  return %y : tensor<?xf32>
}
