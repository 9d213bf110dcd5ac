// Reverse mode on one row program.

#ifndef SOFTMAX_LIB_TRANSFORMS_DIFFERENTIATE_REVERSE_H
#define SOFTMAX_LIB_TRANSFORMS_DIFFERENTIATE_REVERSE_H

#include "Forward.h"

namespace mlir::softmax {

/// Emits programs before `anchor`, and gives the gradient of each input that
/// `isWanted`. A cotangent may be null, and so is a gradient that is 0.
/// `replace` gives the tensor to read for a result of the forward pass.
FailureOr<Values> differentiate(const Forward &forward,
                                ArrayRef<Value> cotangents,
                                function_ref<bool(Value)> isWanted,
                                function_ref<Value(Value)> replace,
                                Operation *anchor);

/// Replaces a value per row that `op` yields for an output per element by its
/// gradient for the result of `variable`, which counts as one value per element
/// and equals its first operand.
void differentiateOutput(RowsOp op, unsigned output, Operation *variable);

} // namespace mlir::softmax

#endif // SOFTMAX_LIB_TRANSFORMS_DIFFERENTIATE_REVERSE_H
