// Host code that picks a kernel for a row program and launches it.

#ifndef SOFTMAX_LIB_CONVERSION_ROWSTOGPU_DISPATCH_H
#define SOFTMAX_LIB_CONVERSION_ROWSTOGPU_DISPATCH_H

#include "Launch.h"
#include "mlir/Dialect/GPU/IR/GPUDialect.h"
#include "softmax/Dialect/Schedule.h"

namespace mlir::softmax {

/// Emits the dispatch before `op`, which works on memrefs, and a kernel for
/// each distinct schedule.
void emitDispatch(RowsOp op, ArrayRef<Schedule> schedules,
                  const Destination &destination);

} // namespace mlir::softmax

#endif // SOFTMAX_LIB_CONVERSION_ROWSTOGPU_DISPATCH_H
