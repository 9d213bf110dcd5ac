// The passes that rewrite IR on tensors.

#ifndef SOFTMAX_TRANSFORMS_PASSES_H
#define SOFTMAX_TRANSFORMS_PASSES_H

#include "mlir/IR/BuiltinOps.h"
#include "mlir/Pass/Pass.h"
#include "softmax/Dialect/SoftmaxOps.h"

namespace mlir::softmax {

#define GEN_PASS_DECL
#define GEN_PASS_REGISTRATION
#include "softmax/Transforms/Passes.h.inc"

} // namespace mlir::softmax

#endif // SOFTMAX_TRANSFORMS_PASSES_H
