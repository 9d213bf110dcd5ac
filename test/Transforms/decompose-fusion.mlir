// RUN: softmax-opt %s --softmax-decompose | FileCheck %s --implicit-check-not=softmax.rows
// RUN: softmax-opt %s --softmax-decompose --softmax-decompose | FileCheck %s --implicit-check-not=softmax.rows
// RUN: softmax-opt %s --softmax-decompose=remarks -o /dev/null 2>&1 | FileCheck %s --check-prefix=REMARK

!matrix = tensor<8x64xf32>
!half = tensor<8x64xf16>
!column = tensor<8xf32>
#all = affine_map<(i, j) -> (i, j)>
#per_column = affine_map<(i, j) -> (j)>

// CHECK-LABEL: func @bias_and_causal_mask(
//  CHECK-SAME:     %[[X:.+]]: tensor<8x64xf32>, %[[BIAS:.+]]: tensor<64xf32>
//       CHECK:   softmax.rows axis 1 maps {{.*}} ins(%[[X]], %[[BIAS]] :
//       CHECK:   %[[QUERY:.+]] = softmax.index 0
//       CHECK:   %[[KEY:.+]] = softmax.index 1
//       CHECK:   %[[SEEN:.+]] = arith.cmpi ule, %[[KEY]], %[[QUERY]]
//       CHECK:   %[[S:.+]] = arith.select %[[SEEN]]
//  CHECK-NEXT:   math.exp %[[S]]
func.func @bias_and_causal_mask(%x: !matrix, %bias: tensor<64xf32>) -> !matrix {
  %masked = arith.constant 0xFF800000 : f32
  // REMARK: :[[@LINE+1]]:{{.*}} fused this op into the row program that reads its result
  %s = linalg.generic {indexing_maps = [#all, #per_column, #all], iterator_types = ["parallel", "parallel"]}
      ins(%x, %bias : !matrix, tensor<64xf32>) outs(%x : !matrix) {
  ^bb0(%a: f32, %b: f32, %unused: f32):
    %sum = arith.addf %a, %b : f32
    %query = linalg.index 0 : index
    %key = linalg.index 1 : index
    %seen = arith.cmpi ule, %key, %query : index
    %score = arith.select %seen, %sum, %masked : f32
    linalg.yield %score : f32
  } -> !matrix
  %y = softmax.softmax %s axis 1 : !matrix -> !matrix
  return %y : !matrix
}

// CHECK-LABEL: func @halves_are_not_rounded_between_ops(
//       CHECK:   softmax.rows axis 1 ins(%{{[a-z0-9]+}} : tensor<8x64xf16>)
//   CHECK-NOT:   arith.truncf
//       CHECK:   arith.mulf {{.*}} : f32
//   CHECK-NOT:   arith.truncf
//       CHECK:   %[[LOG:.+]] = math.log {{.*}} : f32
//  CHECK-NEXT:   arith.truncf %[[LOG]]
func.func @halves_are_not_rounded_between_ops(%x: !half) -> !half {
  %scale = arith.constant dense<3.0> : !half
  %s = arith.mulf %x, %scale : !half
  %p = softmax.softmax %s axis 1 : !half -> !half
  // REMARK: :[[@LINE+1]]:{{.*}} fused this op into the row program that computes its input
  %y = math.log %p : !half
  return %y : !half
}

// CHECK-LABEL: func @a_cast_stays(
//       CHECK:   softmax.rows
//       CHECK:   %[[NARROW:.+]] = arith.truncf %{{.+}} : f32 to f16
//  CHECK-NEXT:   %[[WIDE:.+]] = arith.extf %[[NARROW]]
//  CHECK-NEXT:   math.exp %[[WIDE]]
func.func @a_cast_stays(%x: !matrix) -> !matrix {
  %h = arith.truncf %x : !matrix to !half
  %y = softmax.softmax %h axis 1 : !half -> !matrix
  return %y : !matrix
}

// CHECK-LABEL: func @a_result_with_other_users_is_kept(
//       CHECK:   %[[BOTH:.+]]:2 = softmax.rows
//       CHECK:   return %[[BOTH]]#0, %[[BOTH]]#1
func.func @a_result_with_other_users_is_kept(%x: !matrix) -> (!matrix, !matrix) {
  %p = softmax.softmax %x axis 1 : !matrix -> !matrix
  %y = math.log %p : !matrix
  return %p, %y : !matrix, !matrix
}

// CHECK-LABEL: func @through_a_unit_dimension(
//  CHECK-SAME:     %[[X:.+]]: tensor<8x64xf32>
//       CHECK:   softmax.rows axis 1 ins(%[[X]] :
//       CHECK:   %[[LOG:.+]] = math.log
//  CHECK-NEXT:   arith.subf %{{.+}}, %[[LOG]]
func.func @through_a_unit_dimension(%x: !matrix) -> !matrix {
  %l = softmax.logsumexp %x axis 1 : !matrix -> !column
  %kept = tensor.expand_shape %l [[0, 1]] output_shape [8, 1] : !column into tensor<8x1xf32>
  %y = linalg.generic {indexing_maps = [#all, affine_map<(i, j) -> (i, 0)>, #all],
                       iterator_types = ["parallel", "parallel"]}
      ins(%x, %kept : !matrix, tensor<8x1xf32>) outs(%x : !matrix) {
  ^bb0(%a: f32, %b: f32, %unused: f32):
    %d = arith.subf %a, %b : f32
    linalg.yield %d : f32
  } -> !matrix
  return %y : !matrix
}

// CHECK-LABEL: func @two_ops_on_one_axis(
//       CHECK:   softmax.rows axis 1
func.func @two_ops_on_one_axis(%x: !matrix) -> !column {
  %s = softmax.log_softmax %x axis 1 : !matrix -> !matrix
  %h = softmax.entropy %s axis 1 : !matrix -> !column
  return %h : !column
}

// CHECK-LABEL: func @negative_two_axes(
//       CHECK:   %[[P:.+]] = softmax.rows axis 0
//       CHECK:   softmax.rows axis 1 ins(%[[P]] :
func.func @negative_two_axes(%x: tensor<8x8xf32>) -> tensor<8x8xf32> {
  %p = softmax.softmax %x axis 0 : tensor<8x8xf32> -> tensor<8x8xf32>
  %y = softmax.softmax %p axis 1 : tensor<8x8xf32> -> tensor<8x8xf32>
  return %y : tensor<8x8xf32>
}

// CHECK-LABEL: func @negative_read_in_two_orders(
//       CHECK:   %[[P:.+]] = softmax.rows axis 1
//       CHECK:   softmax.rows axes [] {{.*}} ins(%[[P]], %[[P]] :
func.func @negative_read_in_two_orders(%x: tensor<8x8xf32>) -> tensor<8x8xf32> {
  %p = softmax.softmax %x axis 1 : tensor<8x8xf32> -> tensor<8x8xf32>
  %y = linalg.generic {indexing_maps = [#all, affine_map<(i, j) -> (j, i)>, #all],
                       iterator_types = ["parallel", "parallel"]}
      ins(%p, %p : tensor<8x8xf32>, tensor<8x8xf32>) outs(%x : tensor<8x8xf32>) {
  ^bb0(%a: f32, %b: f32, %unused: f32):
    %d = arith.addf %a, %b : f32
    linalg.yield %d : f32
  } -> tensor<8x8xf32>
  return %y : tensor<8x8xf32>
}

// CHECK-LABEL: func @negative_scheduled_by_hand(
//       CHECK:   %[[S:.+]] = softmax.rows axes []
//       CHECK:   softmax.rows axis 1 schedule {{.*}} ins(%[[S]] :
func.func @negative_scheduled_by_hand(%x: !matrix, %o: !column) -> !column {
  %s = arith.negf %x : !matrix
  %y = softmax.rows axis 1 schedule #softmax.schedule<vector = 1, vectors = 2, threads = 32, keep = input>
      ins(%s : !matrix) outs(%o : !column) {
  ^bb0(%a: f32):
    %m = softmax.max %a : f32
    softmax.yield %m : f32
  }
  return %y : !column
}

// CHECK-LABEL: func @negative_not_of_the_family(
//  CHECK-NEXT:   arith.addf {{.*}} : tensor<8x64xf32>
func.func @negative_not_of_the_family(%x: !matrix) -> !matrix {
  %y = arith.addf %x, %x : !matrix
  return %y : !matrix
}
