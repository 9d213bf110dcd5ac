// The kernel for a structured op: a thread for each point of its parallel
// loops.

#ifndef SOFTMAX_LIB_CONVERSION_ROWSTOGPU_LOOPKERNEL_H
#define SOFTMAX_LIB_CONVERSION_ROWSTOGPU_LOOPKERNEL_H

#include "mlir/IR/SymbolTable.h"

namespace mlir::softmax {

/// Replaces `op`, which works on memrefs, with the launch of a new kernel in
/// `kernels`, of at most `maxGrid` blocks.
LogicalResult emitLoopKernel(Operation *op, SymbolTable &kernels,
                             int64_t maxGrid);

} // namespace mlir::softmax

#endif // SOFTMAX_LIB_CONVERSION_ROWSTOGPU_LOOPKERNEL_H
