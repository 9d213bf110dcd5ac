// Leaves a program's large outputs to a second one, which has no reductions.

#ifndef SOFTMAX_LIB_TRANSFORMS_STABILIZE_RECOMPUTE_H
#define SOFTMAX_LIB_TRANSFORMS_STABILIZE_RECOMPUTE_H

#include "softmax/Dialect/SoftmaxOps.h"

namespace mlir::softmax {

/// How to compute a value of a program's body again, from a few of its inputs
/// and from values per row. A reader along other axes can then take that in,
/// and the value is never stored.
struct Recipe {
  /// Null where that would read more than it saves.
  static std::optional<Recipe> find(RowsOp op, Value value);

  /// Emits the program after `op`, which has the body now and yields `perRow`.
  Value emit(RowsOp op, Value init, AffineMap map) const;

  Value value;
  /// In order.
  SmallVector<Operation *, 0> ops;
  SetVector<Value> perRow;
};

} // namespace mlir::softmax

#endif // SOFTMAX_LIB_TRANSFORMS_STABILIZE_RECOMPUTE_H
