// Lets one object run on any x86-64, with the widest vectors that it has.

#ifndef SOFTMAX_LIB_TARGET_VERSIONS_H
#define SOFTMAX_LIB_TARGET_VERSIONS_H

#include "llvm/IR/Module.h"

namespace mlir::softmax {

/// Copies the task of each parallel loop for AVX2 and for AVX-512, and chooses
/// among the three when the loop starts.
void addVersions(llvm::Module &host);

} // namespace mlir::softmax

#endif // SOFTMAX_LIB_TARGET_VERSIONS_H
