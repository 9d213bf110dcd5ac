// Reads the inline assembly that kernels have for a warpgroup's products, for
// sums in global memory, and for stores to another block.

#ifndef SOFTMAX_LIB_EMULATOR_ASSEMBLY_H
#define SOFTMAX_LIB_EMULATOR_ASSEMBLY_H

#include "softmax/Support/Error.h"
#include "llvm/IR/Instructions.h"

namespace mlir::softmax::emulator {

constexpr StringLiteral kProduct = "wgmma.mma_async", kFence = "wgmma.fence",
                        kWait = "wgmma.wait_group",
                        kBulkSum = "cp.reduce.async.bulk",
                        kSend = "st.async.cluster.b32",
                        kWideSend = "st.async.cluster.b64",
                        kNothing = "nothing";

/// The operands of the hook for `kProduct`.
enum ProductOperand : uint8_t {
  kColumns,
  kIsBFloat,
  kAccumulates,
  kLeftInRegisters,
  kTransposesLeft,
  kTransposesRight,
  kRight,
  /// A descriptor or four registers.
  kLeft,
  kSums = kLeft + 4
};

/// The operands of the hook for `kWait`. Those of `kFence` are its results.
enum WaitOperand : uint8_t { kPending, kAwaitedCount, kAwaited };

struct Assembly {
  StringRef instruction;
  SmallVector<llvm::Value *> operands;
};

Expected<Assembly> readAssembly(llvm::CallInst &call);

/// Checks the rules on a product's registers, which running it cannot show: a
/// fence lies between it and other uses before, and a wait before those after.
Error checkProductRegisters(llvm::Function &kernel);

} // namespace mlir::softmax::emulator

#endif // SOFTMAX_LIB_EMULATOR_ASSEMBLY_H
