// RUN: softmax-opt %s --softmax-raise | FileCheck %s

// CHECK-LABEL: func @middle_axis(
//  CHECK-SAME:     %[[X:[a-z0-9]+]]: tensor<2x?x8xf16>
//       CHECK:   %[[Y:.+]] = softmax.softmax %[[X]] axis 1 : tensor<2x?x8xf16> -> tensor<2x?x8xf16>
//       CHECK:   return %[[Y]]
func.func @middle_axis(%x: tensor<2x?x8xf16>, %o: tensor<2x?x8xf16>) -> tensor<2x?x8xf16> {
  %y = linalg.softmax dimension(1) ins(%x : tensor<2x?x8xf16>) outs(%o : tensor<2x?x8xf16>) -> tensor<2x?x8xf16>
  return %y : tensor<2x?x8xf16>
}

// CHECK-LABEL: func @more_static_output(
//       CHECK:   %[[Y:.+]] = softmax.softmax %{{.+}} axis 0 : tensor<?xf32> -> tensor<?xf32>
//       CHECK:   %[[CAST:.+]] = tensor.cast %[[Y]] : tensor<?xf32> to tensor<8xf32>
//       CHECK:   return %[[CAST]]
func.func @more_static_output(%x: tensor<?xf32>, %o: tensor<8xf32>) -> tensor<8xf32> {
  %y = linalg.softmax dimension(0) ins(%x : tensor<?xf32>) outs(%o : tensor<8xf32>) -> tensor<8xf32>
  return %y : tensor<8xf32>
}

// CHECK-LABEL: func @negative_memrefs(
//  CHECK-NEXT:   linalg.softmax
func.func @negative_memrefs(%x: memref<8xf32>, %o: memref<8xf32>) {
  linalg.softmax dimension(0) ins(%x : memref<8xf32>) outs(%o : memref<8xf32>)
  return
}

// CHECK-LABEL: func @negative_f8(
//  CHECK-NEXT:   linalg.softmax
func.func @negative_f8(%x: tensor<8xf8E5M2>) -> tensor<8xf8E5M2> {
  %y = linalg.softmax dimension(0) ins(%x : tensor<8xf8E5M2>) outs(%x : tensor<8xf8E5M2>) -> tensor<8xf8E5M2>
  return %y : tensor<8xf8E5M2>
}
