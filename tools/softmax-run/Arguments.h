// Turns the values of --input and --layout into tensors and their placement.

#ifndef SOFTMAX_TOOLS_RUN_ARGUMENTS_H
#define SOFTMAX_TOOLS_RUN_ARGUMENTS_H

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "softmax/Execution/Invocation.h"

namespace mlir::softmax {

/// Reads one tensor for each argument of `func`, and checks its type and shape.
/// `declared` says which integers are unsigned.
Expected<std::vector<Tensor>> readInputs(func::FuncOp func,
                                         FunctionType declared,
                                         ArrayRef<std::string> specs,
                                         uint64_t seed);

/// Parses `STRIDES+OFFSET`, as in `6,2+1`. Either part may be missing, and
/// `dense` stands for no strides.
Expected<Layout> parseLayout(StringRef text);

} // namespace mlir::softmax

#endif // SOFTMAX_TOOLS_RUN_ARGUMENTS_H
