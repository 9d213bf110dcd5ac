// What the kernels of row programs and of foreign ops share.

#ifndef SOFTMAX_LIB_CONVERSION_ROWSTOGPU_LAUNCH_H
#define SOFTMAX_LIB_CONVERSION_ROWSTOGPU_LAUNCH_H

#include "mlir/Dialect/GPU/IR/GPUDialect.h"
#include "softmax/Support/Arch.h"
#include "softmax/Support/Int.h"

namespace mlir::softmax {

/// Where kernels go, and what they are for.
struct Destination {
  SymbolTable &kernels;
  Arch arch;
  /// No launch has more blocks than this.
  int64_t maxGrid;
};

/// Adds an empty kernel for `op`, with blocks of at most `threads` threads.
gpu::GPUFuncOp addKernel(SymbolTable &kernels, Operation *op, StringRef suffix,
                         int64_t threads);

/// Turns the host values that `kernel` uses into arguments, and returns them.
Values captureHostValues(gpu::GPUFuncOp kernel);

/// Fills `kernel` with `body`, and emits its launch on a flat grid.
void launchFlat(ImplicitLocOpBuilder &b, gpu::GPUFuncOp kernel,
                const Int &blocks, const Int &threads, int64_t sharedBytes,
                function_ref<void()> body, const Int &cluster = 1);

/// Emits how many blocks of `kernel` the device runs at once.
Int countResidentBlocks(ImplicitLocOpBuilder &b, gpu::GPUFuncOp kernel,
                        const Int &threads, const Int &cluster = 1);

/// The constant that `memref` views, or null.
DenseElementsAttr findConstant(Value memref);

} // namespace mlir::softmax

#endif // SOFTMAX_LIB_CONVERSION_ROWSTOGPU_LAUNCH_H
