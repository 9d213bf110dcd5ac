// The passes that lower row programs.

#ifndef SOFTMAX_CONVERSION_PASSES_H
#define SOFTMAX_CONVERSION_PASSES_H

#include "mlir/Dialect/GPU/IR/GPUDialect.h"
#include "mlir/Pass/Pass.h"

namespace mlir::softmax {

#define GEN_PASS_DECL
#define GEN_PASS_REGISTRATION
#include "softmax/Conversion/Passes.h.inc"

} // namespace mlir::softmax

#endif // SOFTMAX_CONVERSION_PASSES_H
