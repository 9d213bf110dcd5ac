// Gradients through the ops that only move a tensor's elements.

#ifndef SOFTMAX_LIB_TRANSFORMS_DIFFERENTIATE_TRANSPOSES_H
#define SOFTMAX_LIB_TRANSFORMS_DIFFERENTIATE_TRANSPOSES_H

#include "mlir/IR/Builders.h"

namespace mlir::softmax {

/// Zeros in the shape of `model`.
Value emitZeros(ImplicitLocOpBuilder &b, Value model);

/// The gradient of `use`, from that of its owner's result. Null unless the owner
/// is such an op.
Value transposeMove(ImplicitLocOpBuilder &b, OpOperand &use, Value cotangent);

} // namespace mlir::softmax

#endif // SOFTMAX_LIB_TRANSFORMS_DIFFERENTIATE_TRANSPOSES_H
