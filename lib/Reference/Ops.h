// The meaning of each op on tensors. `operands` are the op's own, in order, and
// a failure has emitted a located error.

#ifndef SOFTMAX_LIB_REFERENCE_OPS_H
#define SOFTMAX_LIB_REFERENCE_OPS_H

#include "Array.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "softmax/Dialect/SoftmaxOps.h"

namespace mlir::softmax::reference {

/// Gives the scalars that a region captures.
using Captures = function_ref<Scalar(Value)>;

FailureOr<Arrays> evaluateNamed(Operation *op,
                                ArrayRef<const Array *> operands);

/// A plain softmax of `op`'s first operand.
Arrays evaluateSoftmax(Operation *op, const Array &x, int64_t axis);

FailureOr<Arrays> evaluateRows(RowsOp op, ArrayRef<const Array *> operands,
                               Captures outside);

/// An arith or math op, on scalars or on tensors.
FailureOr<Arrays> evaluateElementwise(Operation *op,
                                      ArrayRef<const Array *> operands);

/// The loops of an elementwise or structured op along which it, or a later op,
/// reduces what it computes. They are the row of an exponential in it, whose
/// error grows with its gap to that row's maximum.
SmallVector<int64_t> findRowLoops(Operation *op);

/// Fails unless `low <= index < high`. `what` names the index.
inline LogicalResult checkIndex(Operation *op, StringRef what, int64_t index,
                                int64_t low, int64_t high) {
  if (low <= index && index < high)
    return success();
  return emitError(op->getLoc())
         << what << " out of range: " << index << " is not in [" << low << ", "
         << high << ")";
}

inline LogicalResult reportUnknown(Operation *op) {
  return emitError(op->getLoc())
         << "the reference cannot evaluate '" << op->getName() << "'";
}

} // namespace mlir::softmax::reference

#endif // SOFTMAX_LIB_REFERENCE_OPS_H
