// RUN: softmax-opt %s --softmax-raise=remarks --verify-diagnostics | FileCheck %s
// RUN: softmax-opt %s --softmax-raise --softmax-raise | FileCheck %s

#all = affine_map<(i, j) -> (i, j)>
#row = affine_map<(i, j) -> (i)>
#kept = affine_map<(i, j) -> (i, 0)>
#by_row = {indexing_maps = [#all, #kept, #all], iterator_types = ["parallel", "parallel"]}
!matrix = tensor<4x8xf32>
!column = tensor<4xf32>
!any = tensor<?x?xf32>

// An argmax that nothing uses, a unit reshape, and a sum with a dimension of size 1.
// CHECK-LABEL: func @like_torch(
//  CHECK-SAME:     %[[X:[a-z0-9]+]]: tensor<4x8xf32>
//  CHECK-NEXT:   tensor.empty
//  CHECK-NEXT:   %[[Y:.+]] = softmax.rows axis 1 ins(%[[X]] :
//  CHECK-NEXT:   ^bb0(%[[S:.+]]: f32):
//  CHECK-NEXT:   %[[M:.+]] = softmax.max %[[S]]
//  CHECK-NEXT:   %[[D:.+]] = softmax.shift %[[S]], %[[M]]
//  CHECK-NEXT:   %[[E:.+]] = math.exp %[[D]]
//  CHECK-NEXT:   %[[L:.+]] = softmax.sum %[[E]]
//  CHECK-NEXT:   arith.divf %[[E]], %[[L]]
//   CHECK-NOT:   linalg
//       CHECK:   return %[[Y]]
func.func @like_torch(%x: !matrix, %places: tensor<4xi64>) -> !matrix {
  %lowest = arith.constant dense<0xFF800000> : !column
  %zeros = arith.constant dense<0.0> : tensor<4x1xf32>
  %m, %at = linalg.generic {indexing_maps = [#all, #row, #row], iterator_types = ["parallel", "reduction"]}
      ins(%x : !matrix) outs(%lowest, %places : !column, tensor<4xi64>) {
  ^bb0(%a: f32, %best: f32, %place: i64):
    %j = linalg.index 1 : index
    %n = arith.index_cast %j : index to i64
    %top = arith.maximumf %a, %best : f32
    %wins = arith.cmpf ogt, %a, %best : f32
    %where = arith.select %wins, %n, %place : i64
    linalg.yield %top, %where : f32, i64
  } -> (!column, tensor<4xi64>)
  %k = tensor.expand_shape %m [[0, 1]] output_shape [4, 1] : !column into tensor<4x1xf32>
  %e = linalg.generic #by_row ins(%x, %k : !matrix, tensor<4x1xf32>) outs(%x : !matrix) {
  ^bb0(%a: f32, %b: f32, %o: f32):
    %d = arith.subf %a, %b : f32
    %r = math.exp %d : f32
    linalg.yield %r : f32
  } -> !matrix
  // expected-remark @below {{raised 4 ops around a sum of exponentials}}
  %l = linalg.generic {indexing_maps = [#all, #kept], iterator_types = ["parallel", "reduction"]}
      ins(%e : !matrix) outs(%zeros : tensor<4x1xf32>) {
  ^bb0(%a: f32, %sum: f32):
    %wrapped = tensor.from_elements %sum : tensor<f32>
    %s = tensor.extract %wrapped[] : tensor<f32>
    %r = arith.addf %a, %s : f32
    linalg.yield %r : f32
  } -> tensor<4x1xf32>
  %y = linalg.generic #by_row ins(%e, %l : !matrix, tensor<4x1xf32>) outs(%x : !matrix) {
  ^bb0(%a: f32, %b: f32, %o: f32):
    %r = arith.divf %a, %b : f32
    linalg.yield %r : f32
  } -> !matrix
  return %y : !matrix
}

// CHECK-LABEL: func @roundings(
//       CHECK:   %[[NARROW:.+]] = arith.truncf %{{.+}} : f32 to f16
//  CHECK-NEXT:   %[[WIDE:.+]] = arith.extf %[[NARROW]]
//  CHECK-NEXT:   %[[E:.+]] = math.exp %[[WIDE]] : f32
//  CHECK-NEXT:   %[[L:.+]] = softmax.sum %[[E]] : f32
//  CHECK-NEXT:   math.log %[[L]] : f32
func.func @roundings(%x: !matrix) -> tensor<4xf16> {
  %zeros = arith.constant dense<0.0> : !column
  %h = arith.truncf %x : !matrix to tensor<4x8xf16>
  %e = math.exp %h : tensor<4x8xf16>
  %w = arith.extf %e : tensor<4x8xf16> to !matrix
  // expected-remark @below {{raised 6 ops}}
  %l = linalg.reduce { arith.addf } ins(%w : !matrix) outs(%zeros : !column) dimensions = [1]
  %n = arith.truncf %l : !column to tensor<4xf16>
  %y = math.log %n : tensor<4xf16>
  return %y : tensor<4xf16>
}

// CHECK-LABEL: func @a_guard_that_changes_no_size(
//   CHECK-NOT:   {{scf.if|linalg}}
//       CHECK:   softmax.rows
//   CHECK-NOT:   {{scf.if|linalg}}
//       CHECK:   return
func.func @a_guard_that_changes_no_size(%x: !any) -> tensor<?xf32> {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %zero = arith.constant 0.0 : f32
  %e = linalg.exp ins(%x : !any) outs(%x : !any) -> !any
  %rows = tensor.dim %e, %c0 : !any
  %width = tensor.dim %x, %c1 : !any
  %one = arith.cmpi eq, %rows, %c1 : index
  %g = scf.if %one -> !any {
    %o = tensor.empty(%rows, %width) : !any
    %b = linalg.generic {indexing_maps = [affine_map<(i, j) -> (0, j)>, #all], iterator_types = ["parallel", "parallel"]}
        ins(%e : !any) outs(%o : !any) {
    ^bb0(%a: f32, %unused: f32):
      linalg.yield %a : f32
    } -> !any
    scf.yield %b : !any
  } else {
    scf.yield %e : !any
  }
  %zeros = tensor.splat %zero[%rows] : tensor<?xf32>
  // expected-remark @below {{raised 3 ops}}
  %l = linalg.reduce { arith.addf } ins(%g : !any) outs(%zeros : tensor<?xf32>) dimensions = [1]
  return %l : tensor<?xf32>
}

// CHECK-LABEL: func @negative_a_guard_that_may_broadcast(
//   CHECK-NOT:   softmax.rows
//       CHECK:   return
func.func @negative_a_guard_that_may_broadcast(%x: !any, %zeros: tensor<?xf32>) -> tensor<?xf32> {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %e = linalg.exp ins(%x : !any) outs(%x : !any) -> !any
  %rows = tensor.dim %e, %c0 : !any
  %wanted = tensor.dim %zeros, %c0 : tensor<?xf32>
  %width = tensor.dim %x, %c1 : !any
  %one = arith.cmpi eq, %rows, %c1 : index
  %g = scf.if %one -> !any {
    %o = tensor.empty(%wanted, %width) : !any
    %b = linalg.generic {indexing_maps = [affine_map<(i, j) -> (0, j)>, #all], iterator_types = ["parallel", "parallel"]}
        ins(%e : !any) outs(%o : !any) {
    ^bb0(%a: f32, %unused: f32):
      linalg.yield %a : f32
    } -> !any
    scf.yield %b : !any
  } else {
    scf.yield %e : !any
  }
  %l = linalg.reduce { arith.addf } ins(%g : !any) outs(%zeros : tensor<?xf32>) dimensions = [1]
  return %l : tensor<?xf32>
}

// The matmul comes before the group's last op, and moves behind the row program.
// CHECK-LABEL: func @an_outside_user(
//       CHECK:   %[[R:.+]]:2 = softmax.rows
//       CHECK:   %[[Z:.+]] = linalg.matmul ins(%[[R]]#0,
//  CHECK-NEXT:   return %[[R]]#1, %[[Z]]
func.func @an_outside_user(%x: !matrix, %v: tensor<8x8xf32>) -> (!matrix, !matrix) {
  %zeros = arith.constant dense<0.0> : !column
  %e = math.exp %x : !matrix
  // expected-remark @below {{raised 5 ops}}
  %l = linalg.reduce { arith.addf } ins(%e : !matrix) outs(%zeros : !column) dimensions = [1]
  %b = linalg.broadcast ins(%l : !column) outs(%x : !matrix) dimensions = [1]
  %p = arith.divf %e, %b : !matrix
  %z = linalg.matmul ins(%p, %v : !matrix, tensor<8x8xf32>) outs(%x : !matrix) -> !matrix
  %y = math.log %p : !matrix
  return %y, %z : !matrix, !matrix
}

// CHECK-LABEL: func @negative_no_sum_of_exponentials(
//  CHECK-NEXT:   linalg.exp
//  CHECK-NEXT:   linalg.matmul
//  CHECK-NEXT:   linalg.reduce { arith.mulf }
//  CHECK-NEXT:   linalg.reduce { arith.addf }
func.func @negative_no_sum_of_exponentials(%x: !matrix, %v: tensor<8x8xf32>, %o: !column)
    -> (!matrix, !column, !column) {
  %e = linalg.exp ins(%x : !matrix) outs(%x : !matrix) -> !matrix
  %z = linalg.matmul ins(%e, %v : !matrix, tensor<8x8xf32>) outs(%x : !matrix) -> !matrix
  %p = linalg.reduce { arith.mulf } ins(%e : !matrix) outs(%o : !column) dimensions = [1]
  %s = linalg.reduce { arith.addf } ins(%x : !matrix) outs(%o : !column) dimensions = [1]
  return %z, %p, %s : !matrix, !column, !column
}
