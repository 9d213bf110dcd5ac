// Gives the masks of attention the form in which a generator sees dead tiles.

#ifndef SOFTMAX_LIB_TRANSFORMS_DECOMPOSE_MASKS_H
#define SOFTMAX_LIB_TRANSFORMS_DECOMPOSE_MASKS_H

#include "softmax/Dialect/SoftmaxOps.h"

namespace mlir::softmax {

/// Writes a mask as `select(c, x, -inf)`, where `c` is a conjunction of the
/// comparisons that went into it, however often they were negated or turned
/// into numbers on the way. No result changes.
void simplifyMasks(RowsOp op);

} // namespace mlir::softmax

#endif // SOFTMAX_LIB_TRANSFORMS_DECOMPOSE_MASKS_H
