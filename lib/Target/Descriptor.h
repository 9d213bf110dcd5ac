// Describes a host function to the runtime.

#ifndef SOFTMAX_LIB_TARGET_DESCRIPTOR_H
#define SOFTMAX_LIB_TARGET_DESCRIPTOR_H

#include "softmax/Target/Program.h"

namespace mlir::softmax {

/// Adds the `SoftmaxRtFunction` of `entry` to the module of its host functions.
void addDescriptor(const Entry &entry, llvm::Function *sizes,
                   llvm::Function *workspace, llvm::Function *run);

/// A private global that holds `text` and a zero.
llvm::Constant *addString(llvm::Module &module, StringRef text);

} // namespace mlir::softmax

#endif // SOFTMAX_LIB_TARGET_DESCRIPTOR_H
