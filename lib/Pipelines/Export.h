// The last step of --softmax-to-llvm.

#ifndef SOFTMAX_LIB_PIPELINES_EXPORT_H
#define SOFTMAX_LIB_PIPELINES_EXPORT_H

#include "mlir/Pass/Pass.h"

namespace mlir::softmax {

/// From host functions to the LLVM dialect, with the C functions for each.
std::unique_ptr<Pass> createExportPass();

} // namespace mlir::softmax

#endif // SOFTMAX_LIB_PIPELINES_EXPORT_H
