// A lowered module as LLVM IR: what both the JIT and softmax-compile start
// from.

#ifndef SOFTMAX_TARGET_PROGRAM_H
#define SOFTMAX_TARGET_PROGRAM_H

#include "mlir/IR/BuiltinOps.h"
#include "mlir/IR/BuiltinTypes.h"
#include "softmax/Support/Error.h"
#include "llvm/IR/Module.h"

namespace mlir::softmax {

/// A function that callers can reach.
struct Entry {
  std::string name;
  FunctionType signature;
  /// Pairs of an input and an output that may be the same memory.
  SmallVector<int64_t> inPlace;
  /// The host module's `SoftmaxRtFunction` for it.
  std::string descriptor;
};

struct Kernel {
  std::string name;
  /// Null for a kernel written by hand.
  Attribute schedule;
};

struct Program {
  /// Takes a module that the GPU or the CPU pipeline has lowered, and uses it
  /// up.
  static FailureOr<Program> translate(ModuleOp module,
                                      llvm::LLVMContext &context);

  /// A module with one kernel and what it uses.
  std::unique_ptr<llvm::Module> extractKernel(StringRef name) const;

  SmallVector<Entry, 0> entries;
  SmallVector<Kernel> kernels;
  /// Declares, but does not define, a record for each kernel.
  std::unique_ptr<llvm::Module> host;
  /// Null if there are no kernels.
  std::unique_ptr<llvm::Module> device;
  /// The GPU that the kernels are for, and its PTX version as an LLVM feature.
  std::string chip, features;
};

} // namespace mlir::softmax

#endif // SOFTMAX_TARGET_PROGRAM_H
