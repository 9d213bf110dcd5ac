// The meaning of each op on tensors.

#ifndef SOFTMAX_LIB_REFERENCE_OPS_H
#define SOFTMAX_LIB_REFERENCE_OPS_H

#include "Scalar.h"
#include "softmax/Dialect/SoftmaxOps.h"
#include "softmax/Reference/Reference.h"

namespace mlir::softmax::reference {

/// A tensor of zeros.
Exact makeZeros(Type element, ArrayRef<int64_t> shape);
Scalar getElement(const Exact &tensor, int64_t index);
void setElement(Exact &tensor, int64_t index, const Scalar &scalar);

Exact evaluateSoftmax(const Exact &x, int64_t axis, Type element);

/// `operands` has the inputs and then the outputs, of which only shapes are
/// read. `outside` gives the scalars that are defined before the op.
FailureOr<std::vector<Exact>> evaluateRows(RowsOp op,
                                           ArrayRef<const Exact *> operands,
                                           function_ref<Scalar(Value)> outside);

} // namespace mlir::softmax::reference

#endif // SOFTMAX_LIB_REFERENCE_OPS_H
