// Upstream's lowerings to the LLVM dialect, as kernels and host code both need.

#ifndef SOFTMAX_LIB_CONVERSION_TOLLVM_UPSTREAM_H
#define SOFTMAX_LIB_CONVERSION_TOLLVM_UPSTREAM_H

#include "mlir/Conversion/LLVMCommon/TypeConverter.h"

namespace mlir::softmax {

/// Applies `patterns` and the lowerings of arith, math, scf and vector to
/// `root`, and fails unless only LLVM and NVVM ops are left in it.
LogicalResult convertToLLVM(Operation *root, LLVMTypeConverter &converter,
                            RewritePatternSet patterns);

} // namespace mlir::softmax

#endif // SOFTMAX_LIB_CONVERSION_TOLLVM_UPSTREAM_H
