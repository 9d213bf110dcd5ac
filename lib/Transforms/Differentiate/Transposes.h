// Gradients through the ops that only move a tensor's elements.

#ifndef SOFTMAX_LIB_TRANSFORMS_DIFFERENTIATE_TRANSPOSES_H
#define SOFTMAX_LIB_TRANSFORMS_DIFFERENTIATE_TRANSPOSES_H

#include "mlir/IR/Builders.h"
#include "mlir/IR/BuiltinTypes.h"

namespace mlir::softmax {

/// Zeros in the shape of `model`.
Value emitZeros(ImplicitLocOpBuilder &b, Value model);

/// `tensor` as a `type` that differs in dynamic sizes and in dimensions of
/// size 1. Null if it differs in more.
Value emitAlike(ImplicitLocOpBuilder &b, Value tensor, RankedTensorType type);

/// The gradient of `use`, from that of its owner's result. Null unless the
/// owner is such an op.
Value transposeMove(ImplicitLocOpBuilder &b, OpOperand &use, Value cotangent);

} // namespace mlir::softmax

#endif // SOFTMAX_LIB_TRANSFORMS_DIFFERENTIATE_TRANSPOSES_H
