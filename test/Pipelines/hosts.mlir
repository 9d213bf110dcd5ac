// RUN: softmax-opt %s --allow-unregistered-dialect --softmax-outline --remarks-filter=softmax -o %t 2>&1 | FileCheck %s --check-prefix=REMARKS
// RUN: FileCheck %s < %t
// RUN: softmax-compile %t --outlined --device=cpu --emit=llvm -o - | FileCheck %s --check-prefix=LINKED
// RUN: softmax-opt %t --allow-unregistered-dialect --softmax-to-linalg | FileCheck %s --check-prefix=BACK --implicit-check-not=softmax.rows

// REMARKS: remark: [Passed] Raise | Category:softmax{{.*}}raised 3 ops
// REMARKS: remark: [Passed] Outline | Category:softmax{{.*}}outlined as @step_softmax_0

// LINKED: define{{.*}} i32 @softmax_step_softmax_0(

// BACK: "host.region"

// CHECK-LABEL: module @inner
//       CHECK:   func private @step_softmax_0(
// CHECK-LABEL:   func @step(
//       CHECK:     "host.region"
//  CHECK-NEXT:       %[[X:.+]] = "host.read"(%arg0) {tag = #host.tag<1>}
//  CHECK-NEXT:       %[[Y:.+]] = func.call @step_softmax_0(%[[X]])
//  CHECK-NEXT:       "host.write"(%[[Y]], %arg0)
module {
  module @inner {
    func.func @step(%state: !host.state) {
      "host.region"() ({
        %x = "host.read"(%state) {tag = #host.tag<1>} : (!host.state) -> tensor<4x8xf32>
        %e = math.exp %x : tensor<4x8xf32>
        %none = arith.constant dense<0.0> : tensor<4xf32>
        %l = linalg.reduce {arith.addf} ins(%e : tensor<4x8xf32>) outs(%none : tensor<4xf32>) dimensions = [1]
        %y = math.log %l : tensor<4xf32>
        "host.write"(%y, %state) : (tensor<4xf32>, !host.state) -> ()
        "host.end"() : () -> ()
      }, {}) : () -> ()
      return
    }
  }
}
