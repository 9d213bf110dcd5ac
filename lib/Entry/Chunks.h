// Bounds the dot products that the plain schedule stores.

#ifndef SOFTMAX_LIB_ENTRY_CHUNKS_H
#define SOFTMAX_LIB_ENTRY_CHUNKS_H

#include "softmax/Dialect/SoftmaxOps.h"

namespace mlir::softmax {

/// Replaces a program on tensors by a loop over chunks of its rows, and gives
/// the program in that loop. Gives `op` itself if its dots are known to be few.
RowsOp loopOverChunks(RowsOp op);

} // namespace mlir::softmax

#endif // SOFTMAX_LIB_ENTRY_CHUNKS_H
