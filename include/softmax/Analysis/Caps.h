// Soft-capping, whose tanh may be approximate.

#ifndef SOFTMAX_ANALYSIS_CAPS_H
#define SOFTMAX_ANALYSIS_CAPS_H

#include "softmax/Dialect/SoftmaxOps.h"

namespace mlir::softmax {

/// Marks each tanh of attention's scores whose absolute error may be 3e-7.
void allowQuickCaps(RowsOp op);

} // namespace mlir::softmax

#endif // SOFTMAX_ANALYSIS_CAPS_H
