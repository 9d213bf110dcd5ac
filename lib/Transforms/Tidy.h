// Keeps the body of a row program free of twins and dead ops.

#ifndef SOFTMAX_LIB_TRANSFORMS_TIDY_H
#define SOFTMAX_LIB_TRANSFORMS_TIDY_H

#include "softmax/Dialect/SoftmaxOps.h"

namespace mlir::softmax {

/// Merges equal ops and erases dead ones. The rewrites compare scores by
/// identity, so they start and end with this.
void tidyBody(RowsOp op);

/// The ops of the body that a yielded value depends on.
DenseSet<Operation *> findLiveOps(RowsOp op);

} // namespace mlir::softmax

#endif // SOFTMAX_LIB_TRANSFORMS_TIDY_H
