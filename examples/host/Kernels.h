// The host's side of the functions that --softmax-outline has made.

#ifndef HOST_KERNELS_H
#define HOST_KERNELS_H

#include "mlir/IR/BuiltinOps.h"

/// Compiles each outlined function through the C API. Its body then only calls
/// `host_pass` for each operand, and `host_launch`.
mlir::LogicalResult compileKernels(mlir::ModuleOp module);

/// What the host's code calls, by name.
llvm::SmallVector<std::pair<const char *, void *>> listRuntime();

#endif // HOST_KERNELS_H
