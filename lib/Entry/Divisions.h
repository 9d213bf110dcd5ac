// Makes an integer division by 0 fail the call.

#ifndef SOFTMAX_LIB_ENTRY_DIVISIONS_H
#define SOFTMAX_LIB_ENTRY_DIVISIONS_H

#include "mlir/Dialect/Func/IR/FuncOps.h"

namespace mlir::softmax {

/// Whether `op` divides an integer by its second operand.
bool isIntegerDivision(Operation *op);

/// Checks the divisors in the bodies of row programs and structured ops.
void addDivisorChecks(func::FuncOp func);

} // namespace mlir::softmax

#endif // SOFTMAX_LIB_ENTRY_DIVISIONS_H
