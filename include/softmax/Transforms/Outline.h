#ifndef SOFTMAX_TRANSFORMS_OUTLINE_H
#define SOFTMAX_TRANSFORMS_OUTLINE_H

#include "mlir/Dialect/Func/IR/FuncOps.h"

namespace mlir::softmax {

/// Moves `op` into a new function before `host`, and leaves a call.
func::CallOp outline(Operation *op, SymbolTable &symbols, Operation *host,
                     const Twine &name);

} // namespace mlir::softmax

#endif // SOFTMAX_TRANSFORMS_OUTLINE_H
