// The derivative of each scalar op.

#ifndef SOFTMAX_LIB_TRANSFORMS_DIFFERENTIATE_DERIVATIVES_H
#define SOFTMAX_LIB_TRANSFORMS_DIFFERENTIATE_DERIVATIVES_H

#include "Joint.h"

namespace mlir::softmax {

/// What the adjoint of an op's result adds to that of the operand `use`, before
/// any sum. Its constant is 0 where that is nothing. Fails at an op with no
/// rule.
FailureOr<Product> pullBack(Joint &joint, OpOperand &use, Product adjoint);

} // namespace mlir::softmax

#endif // SOFTMAX_LIB_TRANSFORMS_DIFFERENTIATE_DERIVATIVES_H
