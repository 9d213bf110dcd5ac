// RUN: softmax-opt %s --softmax-decompose --softmax-stabilize --softmax-fuse-online \
// RUN:   --softmax-bound-masks --softmax-bound-masks | FileCheck %s

!q = tensor<2x512x16xbf16>
!few = tensor<2x256x16xbf16>

// CHECK-LABEL: @layers_share_a_survey
// CHECK: %[[FOUND:.*]]:4 = softmax.rows axis 1 {{.*}} ins(%arg3 : tensor<1x512x512xi1>)
// CHECK: softmax.survey
// CHECK-NOT: softmax.survey
// CHECK: softmax.rows {{.*}}, %[[FOUND]]#0, %[[FOUND]]#1, %[[FOUND]]#2, %[[FOUND]]#3 :
// CHECK: softmax.needs_mask
// CHECK-NOT: softmax.survey
// CHECK: softmax.rows {{.*}}, %[[FOUND]]#0, %[[FOUND]]#1, %[[FOUND]]#2, %[[FOUND]]#3 :
// CHECK: softmax.needs_mask
// CHECK-NOT: softmax.needs_mask
func.func @layers_share_a_survey(%q: !q, %k: !q, %v: !q, %m: tensor<1x512x512xi1>) -> !q {
  %a = softmax.attention %q, %k, %v mask %m : !q, !q, !q, tensor<1x512x512xi1> -> !q
  %b = softmax.attention %a, %k, %v mask %m : !q, !q, !q, tensor<1x512x512xi1> -> !q
  return %b : !q
}

// CHECK-LABEL: @positions_need_none
// CHECK-NOT: softmax.survey
func.func @positions_need_none(%q: !q, %k: !q, %v: !q) -> !q {
  %a = softmax.attention %q, %k, %v causal : !q, !q, !q -> !q
  return %a : !q
}

// CHECK-LABEL: @few_keys_need_none
// CHECK-NOT: softmax.survey
func.func @few_keys_need_none(%q: !few, %m: tensor<1x256x256xi1>) -> !few {
  %a = softmax.attention %q, %q, %q mask %m : !few, !few, !few, tensor<1x256x256xi1> -> !few
  return %a : !few
}
