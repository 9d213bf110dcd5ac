// Joins row programs, so that no tensor passes between them.

#ifndef SOFTMAX_LIB_TRANSFORMS_DECOMPOSE_FUSION_H
#define SOFTMAX_LIB_TRANSFORMS_DECOMPOSE_FUSION_H

#include "softmax/Dialect/SoftmaxOps.h"

namespace mlir::softmax {

/// Whether `op` has no axes, no side and no reductions.
bool isPointwise(RowsOp op);

/// Replaces `consumer` by a program that also computes its input number
/// `input`, or returns null. A pointwise producer is copied; any other moves.
/// It may have up to `maxOps` ops.
RowsOp fuseProducer(RowsOp consumer, unsigned input, size_t maxOps);

/// Replaces `op` by one without the results that nothing uses, if it has any.
void dropUnusedResults(RowsOp op);

} // namespace mlir::softmax

#endif // SOFTMAX_LIB_TRANSFORMS_DECOMPOSE_FUSION_H
