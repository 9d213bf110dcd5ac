// What the kernels of row programs and of foreign ops share.

#ifndef SOFTMAX_LIB_CONVERSION_SOFTMAXTOGPU_LAUNCH_H
#define SOFTMAX_LIB_CONVERSION_SOFTMAXTOGPU_LAUNCH_H

#include "mlir/Dialect/GPU/IR/GPUDialect.h"
#include "softmax/Support/Int.h"

namespace mlir::softmax {

/// Adds an empty kernel for `op`, with blocks of at most `threads` threads.
gpu::GPUFuncOp addKernel(SymbolTable &kernels, Operation *op, StringRef suffix,
                         int64_t threads);

/// Turns the host values that `kernel` uses into arguments, and returns them.
Values captureHostValues(gpu::GPUFuncOp kernel);

/// The constant that `memref` views, or null.
DenseElementsAttr findConstant(Value memref);

} // namespace mlir::softmax

#endif // SOFTMAX_LIB_CONVERSION_SOFTMAXTOGPU_LAUNCH_H
