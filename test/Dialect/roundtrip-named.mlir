// RUN: softmax-opt %s | softmax-opt | FileCheck %s
// RUN: softmax-opt %s --mlir-print-op-generic | softmax-opt | FileCheck %s
// RUN: softmax-opt %s --emit-bytecode | softmax-opt | FileCheck %s

// CHECK-LABEL: func @softmax_and_its_options(
//  CHECK-SAME:     %[[X:[^:]+]]: tensor<4x8xf32>, %[[T:[^:]+]]: tensor<4xf32>, %[[KEPT:[^:]+]]: tensor<4x1xf16>, %[[ONE:[^:]+]]: tensor<f64>)
func.func @softmax_and_its_options(%x: tensor<4x8xf32>, %t: tensor<4xf32>, %kept: tensor<4x1xf16>, %one: tensor<f64>) {
  // CHECK: softmax.softmax %[[X]] axes [0, -1] : tensor<4x8xf32> -> tensor<?x8xf16>
  %0 = softmax.softmax %x axes [0, -1] : tensor<4x8xf32> -> tensor<?x8xf16>
  // CHECK: softmax.softmax %[[X]] axis 1 zero_masked_rows : tensor<4x8xf32> -> tensor<4x8xf32>
  %1 = softmax.softmax %x axis 1 zero_masked_rows : tensor<4x8xf32> -> tensor<4x8xf32>
  // CHECK: softmax.softmax %[[X]] axis 1 temperature %[[T]] zero_masked_rows : tensor<4x8xf32>, tensor<4xf32> -> tensor<4x8xf32>
  %2 = softmax.softmax %x axis 1 temperature %t zero_masked_rows : tensor<4x8xf32>, tensor<4xf32> -> tensor<4x8xf32>
  // CHECK: softmax.softmax %[[X]] axis 1 temperature %[[KEPT]] : tensor<4x8xf32>, tensor<4x1xf16> -> tensor<4x8xf32>
  %3 = softmax.softmax %x axis 1 temperature %kept : tensor<4x8xf32>, tensor<4x1xf16> -> tensor<4x8xf32>
  // CHECK: softmax.log_softmax %[[X]] axis 1 temperature %[[ONE]] : tensor<4x8xf32>, tensor<f64> -> tensor<4x8xf32>
  %4 = softmax.log_softmax %x axis 1 temperature %one : tensor<4x8xf32>, tensor<f64> -> tensor<4x8xf32>
  // CHECK: softmax.logsumexp %[[X]] axis 0 : tensor<4x8xf32> -> tensor<8xf32>
  %5 = softmax.logsumexp %x axis 0 : tensor<4x8xf32> -> tensor<8xf32>
  // CHECK: softmax.logsumexp %[[X]] axes [0, 1] : tensor<4x8xf32> -> tensor<1x1xf32>
  %6 = softmax.logsumexp %x axes [0, 1] : tensor<4x8xf32> -> tensor<1x1xf32>
  // CHECK: softmax.logsumexp %[[ONE]] axis -1 : tensor<f64> -> tensor<f64>
  %7 = softmax.logsumexp %one axis -1 : tensor<f64> -> tensor<f64>
  return
}

// CHECK-LABEL: func @constant_temperatures(
//  CHECK-SAME:     %[[X:[^:]+]]: tensor<4x8xf32>)
func.func @constant_temperatures(%x: tensor<4x8xf32>) {
  // CHECK: softmax.softmax %[[X]] axis 1 temperature 5.000000e-01 : tensor<4x8xf32> -> tensor<4x8xf32>
  %0 = softmax.softmax %x axis 1 temperature 0.5 : tensor<4x8xf32> -> tensor<4x8xf32>
  // CHECK: softmax.softmax %[[X]] axis 1 temperature -2.000000e+00 : tensor<4x8xf32> -> tensor<4x8xf32>
  %1 = softmax.softmax %x axis 1 temperature -2 : tensor<4x8xf32> -> tensor<4x8xf32>
  // CHECK: softmax.softmax %[[X]] axis 1 temperature 0.000000e+00 : tensor<4x8xf32> -> tensor<4x8xf32>
  %2 = softmax.softmax %x axis 1 temperature 0 : tensor<4x8xf32> -> tensor<4x8xf32>
  // CHECK: softmax.log_softmax %[[X]] axis 1 temperature 0x7FF0000000000000 : tensor<4x8xf32> -> tensor<4x8xf32>
  %3 = softmax.log_softmax %x axis 1 temperature 0x7FF0000000000000 : tensor<4x8xf32> -> tensor<4x8xf32>
  // CHECK: softmax.log_softmax %[[X]] axis 1 temperature 0.12345678901234568 : tensor<4x8xf32> -> tensor<4x8xf32>
  %4 = softmax.log_softmax %x axis 1 temperature 0.12345678901234568 : tensor<4x8xf32> -> tensor<4x8xf32>
  return
}

// CHECK-LABEL: func @gradients(
//  CHECK-SAME:     %[[X:[^:]+]]: tensor<4x8xf32>, %[[DY:[^:]+]]: tensor<?x?xbf16>, %[[T:[^:]+]]: tensor<4xf32>)
func.func @gradients(%x: tensor<4x8xf32>, %dy: tensor<?x?xbf16>, %t: tensor<4xf32>) {
  // CHECK: softmax.softmax_backward %[[X]], %[[DY]] axis 1 : tensor<4x8xf32>, tensor<?x?xbf16> -> tensor<4x8xf32>
  %0 = softmax.softmax_backward %x, %dy axis 1 : tensor<4x8xf32>, tensor<?x?xbf16> -> tensor<4x8xf32>
  // CHECK: softmax.softmax_backward %[[X]], %[[DY]] axis 1 temperature %[[T]] : tensor<4x8xf32>, tensor<?x?xbf16>, tensor<4xf32> -> tensor<4x8xf32>
  %1 = softmax.softmax_backward %x, %dy axis 1 temperature %t : tensor<4x8xf32>, tensor<?x?xbf16>, tensor<4xf32> -> tensor<4x8xf32>
  // CHECK: softmax.log_softmax_backward %[[X]], %[[DY]] axis 1 temperature 2.000000e+00 : tensor<4x8xf32>, tensor<?x?xbf16> -> tensor<4x8xf32>
  %2 = softmax.log_softmax_backward %x, %dy axis 1 temperature 2.000000e+00 : tensor<4x8xf32>, tensor<?x?xbf16> -> tensor<4x8xf32>
  // CHECK: softmax.logsumexp_backward %[[X]], %[[T]] axis 1 : tensor<4x8xf32>, tensor<4xf32> -> tensor<4x8xf32>
  %3 = softmax.logsumexp_backward %x, %t axis 1 : tensor<4x8xf32>, tensor<4xf32> -> tensor<4x8xf32>
  return
}

// CHECK-LABEL: func @topk(
//  CHECK-SAME:     %[[X:[^:]+]]: tensor<4x8xf32>, %[[T:[^:]+]]: tensor<8xf32>, %[[P:[^:]+]]: tensor<4x2xf32>, %[[I:[^:]+]]: tensor<4x2xi64>, %[[DP:[^:]+]]: tensor<4x2xf32>)
func.func @topk(%x: tensor<4x8xf32>, %t: tensor<8xf32>, %p: tensor<4x2xf32>, %i: tensor<4x2xi64>, %dp: tensor<4x2xf32>) {
  // CHECK: softmax.topk %[[X]] axis 1 k 2 : tensor<4x8xf32> -> tensor<4x2xf32>, tensor<4x2xi64>
  %0:2 = softmax.topk %x axis 1 k 2 : tensor<4x8xf32> -> tensor<4x2xf32>, tensor<4x2xi64>
  // CHECK: softmax.topk %[[X]] axis 0 k 4 temperature %[[T]] : tensor<4x8xf32>, tensor<8xf32> -> tensor<4x8xf32>, tensor<?x8xi32>
  %1:2 = softmax.topk %x axis 0 k 4 temperature %t : tensor<4x8xf32>, tensor<8xf32> -> tensor<4x8xf32>, tensor<?x8xi32>
  // CHECK: softmax.topk_backward %[[X]], %[[P]], %[[I]], %[[DP]] axis -1 temperature 2.000000e+00 : tensor<4x8xf32>, tensor<4x2xf32>, tensor<4x2xi64>, tensor<4x2xf32> -> tensor<4x8xf32>
  %2 = softmax.topk_backward %x, %p, %i, %dp axis -1 temperature 2.000000e+00 : tensor<4x8xf32>, tensor<4x2xf32>, tensor<4x2xi64>, tensor<4x2xf32> -> tensor<4x8xf32>
  return
}

// CHECK-LABEL: func @cross_entropy(
//  CHECK-SAME:     %[[X:[^:]+]]: tensor<4x8xf32>, %[[Y:[^:]+]]: tensor<4xi64>, %[[P:[^:]+]]: tensor<4x8xf16>, %[[W:[^:]+]]: tensor<8xf32>, %[[DY:[^:]+]]: tensor<f32>)
func.func @cross_entropy(%x: tensor<4x8xf32>, %y: tensor<4xi64>, %p: tensor<4x8xf16>, %w: tensor<8xf32>, %dy: tensor<f32>) {
  // CHECK: softmax.cross_entropy %[[X]], %[[Y]] axis 1 : tensor<4x8xf32>, tensor<4xi64> -> tensor<f32>
  %0 = softmax.cross_entropy %x, %y axis 1 : tensor<4x8xf32>, tensor<4xi64> -> tensor<f32>
  // CHECK: softmax.cross_entropy %[[X]], %[[P]] axis 1 reduction sum : tensor<4x8xf32>, tensor<4x8xf16> -> tensor<f32>
  %1 = softmax.cross_entropy %x, %p axis 1 reduction sum : tensor<4x8xf32>, tensor<4x8xf16> -> tensor<f32>
  // CHECK: softmax.cross_entropy %[[X]], %[[Y]] axis 1 weight %[[W]] ignore_index -1 label_smoothing 1.000000e-01 reduction none : tensor<4x8xf32>, tensor<4xi64>, tensor<8xf32> -> tensor<4xf32>
  %2 = softmax.cross_entropy %x, %y axis 1 weight %w ignore_index -1 label_smoothing 1.000000e-01 reduction none : tensor<4x8xf32>, tensor<4xi64>, tensor<8xf32> -> tensor<4xf32>
  // CHECK: softmax.cross_entropy_backward %[[X]], %[[Y]], %[[DY]] axis 1 weight %[[W]] : tensor<4x8xf32>, tensor<4xi64>, tensor<f32>, tensor<8xf32> -> tensor<4x8xf32>
  %3 = softmax.cross_entropy_backward %x, %y, %dy axis 1 weight %w : tensor<4x8xf32>, tensor<4xi64>, tensor<f32>, tensor<8xf32> -> tensor<4x8xf32>
  // CHECK: softmax.cross_entropy_with_grad %[[X]], %[[Y]] axis 1 ignore_index 0 reduction none : tensor<4x8xf32>, tensor<4xi64> -> tensor<4x1xf32>, tensor<4x8xf32>
  %4:2 = softmax.cross_entropy_with_grad %x, %y axis 1 ignore_index 0 reduction none : tensor<4x8xf32>, tensor<4xi64> -> tensor<4x1xf32>, tensor<4x8xf32>
  return
}

// CHECK-LABEL: func @bce(
//  CHECK-SAME:     %[[X:[^:]+]]: tensor<4x8xf32>, %[[Y:[^:]+]]: tensor<4x8xf32>, %[[PW:[^:]+]]: tensor<8xf32>, %[[W:[^:]+]]: tensor<4x1xf32>, %[[DY:[^:]+]]: tensor<f32>)
func.func @bce(%x: tensor<4x8xf32>, %y: tensor<4x8xf32>, %pw: tensor<8xf32>, %w: tensor<4x1xf32>, %dy: tensor<f32>) {
  // CHECK: softmax.bce_with_logits %[[X]], %[[Y]] : tensor<4x8xf32>, tensor<4x8xf32> -> tensor<f32>
  %0 = softmax.bce_with_logits %x, %y : tensor<4x8xf32>, tensor<4x8xf32> -> tensor<f32>
  // CHECK: softmax.bce_with_logits %[[X]], %[[Y]] pos_weight %[[PW]] reduction none : tensor<4x8xf32>, tensor<4x8xf32>, tensor<8xf32> -> tensor<4x8xf32>
  %1 = softmax.bce_with_logits %x, %y pos_weight %pw reduction none : tensor<4x8xf32>, tensor<4x8xf32>, tensor<8xf32> -> tensor<4x8xf32>
  // CHECK: softmax.bce_with_logits %[[X]], %[[Y]] weight %[[W]] reduction sum : tensor<4x8xf32>, tensor<4x8xf32>, tensor<4x1xf32> -> tensor<f32>
  %2 = softmax.bce_with_logits %x, %y weight %w reduction sum : tensor<4x8xf32>, tensor<4x8xf32>, tensor<4x1xf32> -> tensor<f32>
  // CHECK: softmax.bce_with_logits_backward %[[X]], %[[Y]], %[[DY]] weight %[[W]] pos_weight %[[PW]] : tensor<4x8xf32>, tensor<4x8xf32>, tensor<f32>, tensor<4x1xf32>, tensor<8xf32> -> tensor<4x8xf32>
  %3 = softmax.bce_with_logits_backward %x, %y, %dy weight %w pos_weight %pw : tensor<4x8xf32>, tensor<4x8xf32>, tensor<f32>, tensor<4x1xf32>, tensor<8xf32> -> tensor<4x8xf32>
  return
}

// CHECK-LABEL: func @entropy_and_kl(
//  CHECK-SAME:     %[[P:[^:]+]]: tensor<4x8xf32>, %[[DY:[^:]+]]: tensor<4xf32>, %[[Q:[^:]+]]: tensor<4x8xf32>)
func.func @entropy_and_kl(%p: tensor<4x8xf32>, %dy: tensor<4xf32>, %q: tensor<4x8xf32>) {
  // CHECK: softmax.entropy %[[P]] axis 1 : tensor<4x8xf32> -> tensor<4xf32>
  %0 = softmax.entropy %p axis 1 : tensor<4x8xf32> -> tensor<4xf32>
  // CHECK: softmax.entropy_backward %[[P]], %[[DY]] axis 1 : tensor<4x8xf32>, tensor<4xf32> -> tensor<4x8xf32>
  %1 = softmax.entropy_backward %p, %dy axis 1 : tensor<4x8xf32>, tensor<4xf32> -> tensor<4x8xf32>
  // CHECK: softmax.kl_divergence %[[P]], %[[Q]] axes [1, 0] : tensor<4x8xf32>, tensor<4x8xf32> -> tensor<f32>
  %2 = softmax.kl_divergence %p, %q axes [1, 0] : tensor<4x8xf32>, tensor<4x8xf32> -> tensor<f32>
  // CHECK: softmax.kl_divergence_backward %[[P]], %[[Q]], %[[DY]] axis 1 : tensor<4x8xf32>, tensor<4x8xf32>, tensor<4xf32> -> tensor<4x8xf32>, tensor<4x8xf16>
  %3:2 = softmax.kl_divergence_backward %p, %q, %dy axis 1 : tensor<4x8xf32>, tensor<4x8xf32>, tensor<4xf32> -> tensor<4x8xf32>, tensor<4x8xf16>
  return
}

// CHECK-LABEL: func @states(
//  CHECK-SAME:     %[[X:[^:]+]]: tensor<4x8xf32>, %[[Y:[^:]+]]: tensor<4xi64>, %[[O:[^:]+]]: tensor<i32>, %[[L:[^:]+]]: tensor<4x8xf32>, %[[Z:[^:]+]]: tensor<4x8xf32>)
func.func @states(%x: tensor<4x8xf32>, %y: tensor<4xi64>, %o: tensor<i32>, %l: tensor<4x8xf32>, %z: tensor<4x8xf32>) {
  // CHECK: softmax.partial %[[X]] axis 1 : tensor<4x8xf32> -> tensor<4xf64>, tensor<4xf64>
  %0:2 = softmax.partial %x axis 1 : tensor<4x8xf32> -> tensor<4xf64>, tensor<4xf64>
  // CHECK: softmax.cross_entropy_partial %[[X]], %[[Y]] axis 1 offset %[[O]] : tensor<4x8xf32>, tensor<4xi64>, tensor<i32> -> tensor<4xf32>, tensor<4xf32>, tensor<4xf32>
  %1:3 = softmax.cross_entropy_partial %x, %y axis 1 offset %o : tensor<4x8xf32>, tensor<4xi64>, tensor<i32> -> tensor<4xf32>, tensor<4xf32>, tensor<4xf32>
  // CHECK: softmax.merge %[[X]], %[[L]] axis 1 : tensor<4x8xf32>, tensor<4x8xf32> -> tensor<4xf32>, tensor<4xf32>
  %2:2 = softmax.merge %x, %l axis 1 : tensor<4x8xf32>, tensor<4x8xf32> -> tensor<4xf32>, tensor<4xf32>
  // CHECK: softmax.merge %[[X]], %[[L]], %[[Z]] axis 1 : tensor<4x8xf32>, tensor<4x8xf32>, tensor<4x8xf32> -> tensor<4xf32>, tensor<4xf32>, tensor<4xf32>
  %3:3 = softmax.merge %x, %l, %z axis 1 : tensor<4x8xf32>, tensor<4x8xf32>, tensor<4x8xf32> -> tensor<4xf32>, tensor<4xf32>, tensor<4xf32>
  return
}

// CHECK-LABEL: func @attention(
//  CHECK-SAME:     %[[Q:[^:]+]]: tensor<?x4x?x8xf16>, %[[K:[^:]+]]: tensor<1x2x7x8xf16>, %[[M:[^:]+]]: tensor<7xi1>, %[[B:[^:]+]]: tensor<4x1x?xf32>, %[[N:[^:]+]]: tensor<?xi32>)
func.func @attention(%q: tensor<?x4x?x8xf16>, %k: tensor<1x2x7x8xf16>, %m: tensor<7xi1>, %b: tensor<4x1x?xf32>, %n: tensor<?xi32>) {
  // CHECK: softmax.attention %[[Q]], %[[K]], %[[K]] bias %[[B]] : tensor<?x4x?x8xf16>, tensor<1x2x7x8xf16>, tensor<1x2x7x8xf16>, tensor<4x1x?xf32> -> tensor<?x4x?x8xf16>
  %0 = softmax.attention %q, %k, %k bias %b : tensor<?x4x?x8xf16>, tensor<1x2x7x8xf16>, tensor<1x2x7x8xf16>, tensor<4x1x?xf32> -> tensor<?x4x?x8xf16>
  // CHECK: softmax.attention %[[Q]], %[[K]], %[[K]] mask %[[M]] lengths %[[N]] scale -5.000000e-01 causal window_left 3 window_right 0 bottom_right : {{.*}} -> tensor<?x4x?x8xf32>, tensor<?x4x?xf32>
  %1:2 = softmax.attention %q, %k, %k bottom_right causal mask %m lengths %n window_right 0 window_left 3 scale -0.5 : tensor<?x4x?x8xf16>, tensor<1x2x7x8xf16>, tensor<1x2x7x8xf16>, tensor<7xi1>, tensor<?xi32> -> tensor<?x4x?x8xf32>, tensor<?x4x?xf32>
  return
}

// CHECK-LABEL: func @output_layer(
//  CHECK-SAME:     %[[X:[^:]+]]: tensor<?x8xbf16>, %[[W:[^:]+]]: tensor<5x8xbf16>, %[[Y:[^:]+]]: tensor<?xi64>, %[[B:[^:]+]]: tensor<5xf32>)
func.func @output_layer(%x: tensor<?x8xbf16>, %w: tensor<5x8xbf16>, %y: tensor<?xi64>, %b: tensor<5xf32>) {
  // CHECK: softmax.linear_cross_entropy %[[X]], %[[W]], %[[Y]] class_weight %[[B]] ignore_index 0 softcap 3.000000e+01 z_loss 5.000000e-01 reduction sum : {{.*}} -> tensor<f32>
  %0 = softmax.linear_cross_entropy %x, %w, %y reduction sum z_loss 0.5 softcap 30.0 ignore_index 0 class_weight %b : tensor<?x8xbf16>, tensor<5x8xbf16>, tensor<?xi64>, tensor<5xf32> -> tensor<f32>
  // CHECK: softmax.linear_log_probs %[[X]], %[[W]], %[[Y]] bias %[[B]] temperature 5.000000e-01 : {{.*}} -> tensor<?xf32>, tensor<?xf32>
  %1:2 = softmax.linear_log_probs %x, %w, %y temperature 0.5 bias %b : tensor<?x8xbf16>, tensor<5x8xbf16>, tensor<?xi64>, tensor<5xf32> -> tensor<?xf32>, tensor<?xf32>
  return
}
