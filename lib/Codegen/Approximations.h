// The shortcuts in a row program that the numerical contract allows.

#ifndef SOFTMAX_LIB_CODEGEN_APPROXIMATIONS_H
#define SOFTMAX_LIB_CODEGEN_APPROXIMATIONS_H

#include "softmax/Dialect/SoftmaxOps.h"

namespace mlir::softmax {

/// Allows approximate instructions where the operands' range keeps them within
/// the numerical contract, and turns a division of the whole row by its
/// normalizer into one reciprocal.
void allowApproximations(RowsOp op, bool onGpu);

} // namespace mlir::softmax

#endif // SOFTMAX_LIB_CODEGEN_APPROXIMATIONS_H
