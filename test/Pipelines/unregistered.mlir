// RUN: softmax-opt %s --allow-unregistered-dialect --softmax-outline --verify-diagnostics | FileCheck %s
// RUN: not softmax-opt %s --allow-unregistered-dialect --softmax-to-llvm 2>&1 | FileCheck %s --check-prefix=WHOLE

// WHOLE: error: cannot compile 'host.region'

// To MLIR, an unregistered op with one region may be a symbol table.
// CHECK: "host.region"
// CHECK:   softmax.rows
// CHECK:     softmax.max
func.func @step(%x: tensor<8xf32>) -> tensor<8xf32> {
  %r = "host.region"() ({
    // expected-warning @+1 {{this row program stays in place}}
    %y = softmax.softmax %x axis 0 : tensor<8xf32> -> tensor<8xf32>
    "host.end"(%y) : (tensor<8xf32>) -> ()
  }) : () -> tensor<8xf32>
  return %r : tensor<8xf32>
}
