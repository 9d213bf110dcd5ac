// The rules in RowOps.td that a pass must know before it builds a row program.

#ifndef SOFTMAX_DIALECT_OPERANDS_H
#define SOFTMAX_DIALECT_OPERANDS_H

#include "softmax/Dialect/SoftmaxOps.h"
#include "softmax/Support/Marks.h"

namespace mlir::softmax {

/// Whether a body may hold a value of `type`, under (R8).
bool isPlainScalar(Type type);

/// Whether `map` meets (R2) for `operand`.
bool isOperandMap(AffineMap map, Value operand);

/// Whether `op` meets the rules that do not concern its body.
bool hasLegalOperands(RowsOp op);

} // namespace mlir::softmax

#endif // SOFTMAX_DIALECT_OPERANDS_H
