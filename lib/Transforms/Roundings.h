// Which narrowing casts a rewrite may look through.
//
// Most only store a value in 16 bits, and computing on without them is more
// accurate. But a program that uses both a value and its narrowed copy means
// the difference, as a straight-through estimator does.

#ifndef SOFTMAX_LIB_TRANSFORMS_ROUNDINGS_H
#define SOFTMAX_LIB_TRANSFORMS_ROUNDINGS_H

#include "softmax/Dialect/Operands.h"

namespace mlir::softmax {

inline bool isDeliberate(Operation *op) { return op->hasAttr(kDeliberate); }

/// Marks `copy` if it stands for a cast, `original`, whose source has another
/// use: as a scalar, or as the tensor that a linalg op reads it from.
void markIfDeliberate(Operation *original, Operation *copy);

/// Marks the casts of a body in which equal ops have been merged.
void markDeliberateRoundings(RowsOp op);

/// Drops the other roundings after an exponential or a reduction. They only
/// lose accuracy, and a sum that is rounded to f16 may overflow.
void dropRoundings(RowsOp op);

/// `value` without its conversions between float types, back to the last one
/// that is deliberate.
Value stripCasts(Value value);

} // namespace mlir::softmax

#endif // SOFTMAX_LIB_TRANSFORMS_ROUNDINGS_H
