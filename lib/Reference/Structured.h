// The meaning of linalg's structured ops.

#ifndef SOFTMAX_LIB_REFERENCE_STRUCTURED_H
#define SOFTMAX_LIB_REFERENCE_STRUCTURED_H

#include "Ops.h"

namespace mlir::softmax::reference {

/// Evaluates the ops of a body that are more than a function of scalars.
class Scope {
public:
  virtual ~Scope() = default;
  virtual Scalar get(Value value) const = 0;
  virtual void set(Value value, const Scalar &scalar) = 0;
  /// Sets the results of `op`.
  virtual LogicalResult execute(Operation *op) = 0;
};

FailureOr<Arrays> evaluateStructured(linalg::LinalgOp op,
                                     ArrayRef<const Array *> operands,
                                     Scope &scope);

/// Symbols follow `dims` dimensions in `position`. Gives -1, which is no index,
/// for a division by 0 or less.
int64_t evaluateIndex(AffineExpr expr, ArrayRef<int64_t> position,
                      unsigned dims);

} // namespace mlir::softmax::reference

#endif // SOFTMAX_LIB_REFERENCE_STRUCTURED_H
