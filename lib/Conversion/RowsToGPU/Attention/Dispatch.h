// Host code that picks a schedule for a program that contracts, and launches
// it.

#ifndef SOFTMAX_LIB_CONVERSION_ROWSTOGPU_ATTENTION_DISPATCH_H
#define SOFTMAX_LIB_CONVERSION_ROWSTOGPU_ATTENTION_DISPATCH_H

#include "../Launch.h"
#include "softmax/Dialect/SoftmaxOps.h"

namespace mlir::softmax {

/// Emits the dispatch before `op`, which works on memrefs, and the kernels of
/// each distinct schedule.
LogicalResult emitAttentionDispatch(RowsOp op, const Destination &destination);

} // namespace mlir::softmax

#endif // SOFTMAX_LIB_CONVERSION_ROWSTOGPU_ATTENTION_DISPATCH_H
