// Computes ahead of a loop or a branch what its blocks will need.

#ifndef SOFTMAX_LIB_ENTRY_HOISTING_H
#define SOFTMAX_LIB_ENTRY_HOISTING_H

#include "mlir/IR/IRMapping.h"
#include "mlir/IR/ImplicitLocOpBuilder.h"

namespace mlir::softmax {

/// Emits before `around`, and gives null where that cannot be done.
class Hoister {
public:
  explicit Hoister(Operation *around)
      : around(around), b(around->getLoc(), around) {}

  /// A copy of the scalar code for `value`.
  Value hoist(Value value);
  /// The same for a size, or else a number that it never exceeds.
  Value bound(Value size);

private:
  bool isOutside(Value value) const {
    return !around->isAncestor(value.getParentBlock()->getParentOp());
  }
  Value boundByOperands(Operation *op);

  Operation *around;
  ImplicitLocOpBuilder b;
  IRMapping copies;
  DenseSet<Value> stuck;
};

} // namespace mlir::softmax

#endif // SOFTMAX_LIB_ENTRY_HOISTING_H
