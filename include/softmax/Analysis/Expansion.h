// What the reductions of a row program mean, in its simpler ops.

#ifndef SOFTMAX_ANALYSIS_EXPANSION_H
#define SOFTMAX_ANALYSIS_EXPANSION_H

#include "softmax/Dialect/SoftmaxOps.h"

namespace mlir::softmax {

/// Writes each online reduction with `softmax.max` and `softmax.sum`.
void expandOnlineReductions(RowsOp op);

/// The same for each survey. It then finds the range, and no dead segments.
void expandSurveys(RowsOp op);

/// The element's position in its row, as `softmax.gather` counts it.
Value emitPlace(ImplicitLocOpBuilder &b, ArrayRef<int64_t> axes);

} // namespace mlir::softmax

#endif // SOFTMAX_ANALYSIS_EXPANSION_H
