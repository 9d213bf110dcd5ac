// Loops and branches on tensors, on their way to host code.

#ifndef SOFTMAX_LIB_ENTRY_STATES_H
#define SOFTMAX_LIB_ENTRY_STATES_H

#include "mlir/Dialect/Func/IR/FuncOps.h"

namespace mlir::softmax {

/// Gives each tensor that a loop or a branch passes on a buffer, its *state*.
/// Blocks then copy to that and read from it, and pass only scalars.
LogicalResult storeStates(func::FuncOp func);

/// Checks that are made while the function runs cannot stop it. So this lets
/// each op on buffers, and each further round of a loop, ask for them first.
void guardSteps(func::FuncOp func);

} // namespace mlir::softmax

#endif // SOFTMAX_LIB_ENTRY_STATES_H
