// What the rewrites of a row program's body share.

#ifndef SOFTMAX_LIB_TRANSFORMS_TIDY_H
#define SOFTMAX_LIB_TRANSFORMS_TIDY_H

#include "softmax/Dialect/SoftmaxOps.h"

namespace mlir::softmax {

/// The row programs under `root`, in order. A rewrite that goes through them
/// may erase the one that it is at, and earlier ones.
SmallVector<RowsOp> listPrograms(Operation *root);

void eraseDeadOps(Block &body);

/// Writes pivots, shifts and roundings for storage as the dialect has them.
/// Returns whether it has made an op.
bool recognizeSpellings(RowsOp op);

/// Merges equal ops, erases dead ones and recognizes spellings. The rewrites
/// compare scores by identity, so they start and end with this.
void tidyBody(RowsOp op);

/// The ops of the body that a yielded value, a check or `kept` depends on.
DenseSet<Operation *> findLiveOps(RowsOp op, ValueRange kept = {});

/// `rate * (score - pivot)`: a `softmax.shift` if `pivot` is that of `score`.
Value emitShift(ImplicitLocOpBuilder &b, Value score, Value pivot, Value rate);

/// The textbook softmax of `score`. A row of -inf gives NaN, or else zeros.
Value emitSoftmax(ImplicitLocOpBuilder &b, Value score, bool zeroMaskedRows);

/// The product of the domain's sizes along `dims`.
Value emitLength(ImplicitLocOpBuilder &b, ArrayRef<int64_t> dims);
/// The same as a float of `type`.
Value emitCount(ImplicitLocOpBuilder &b, ArrayRef<int64_t> dims, Type type);

} // namespace mlir::softmax

#endif // SOFTMAX_LIB_TRANSFORMS_TIDY_H
