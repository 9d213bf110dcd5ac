// Stabilizes sums of two exponentials, which need no sweep of the row.

#ifndef SOFTMAX_LIB_TRANSFORMS_STABILIZE_SIGMOID_H
#define SOFTMAX_LIB_TRANSFORMS_STABILIZE_SIGMOID_H

#include "softmax/Dialect/SoftmaxOps.h"

namespace mlir::softmax {

using Remarks = SmallVector<std::pair<Location, StringRef>>;

/// Rewrites each logarithm of such a sum, of a sigmoid or of its complement,
/// and each quotient `exp(a) / (exp(a) + exp(b))`.
void repairSigmoids(RowsOp op, Remarks &remarks);

} // namespace mlir::softmax

#endif // SOFTMAX_LIB_TRANSFORMS_STABILIZE_SIGMOID_H
