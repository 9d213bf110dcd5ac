// The functions that stand in for the GPU's instructions, by family.

#ifndef SOFTMAX_LIB_EMULATOR_HOOKS_H
#define SOFTMAX_LIB_EMULATOR_HOOKS_H

#include "Machine.h"

namespace mlir::softmax::emulator {

/// Ends the name of a hook that takes `Operands` and `Results` in place of its
/// instruction's own signature.
constexpr StringLiteral kPackedSuffix = ".packed";

class HookTable {
public:
  /// `name` is an intrinsic's, without "llvm.".
  template <typename Function>
  void add(const Twine &name, Function function) {
    hooks[name.str()] = reinterpret_cast<void *>(+function);
  }
  void addPacked(const Twine &name, void (*function)(Operands, Results)) {
    add(name + kPackedSuffix, function);
  }

  llvm::StringMap<void *> hooks;
};

void addWarpHooks(HookTable &table);
void addBarrierHooks(HookTable &table);
void addCopyHooks(HookTable &table);
void addMatrixHooks(HookTable &table);
void addWarpgroupHooks(HookTable &table);

inline Thread &self() { return Machine::get().getThread(); }

/// Ends the launch with a message in the syntax of `formatv`.
template <typename... Arguments>
[[noreturn]] void fault(const char *format, Arguments... arguments) {
  Machine::get().fault(llvm::formatv(format, arguments...));
}

/// The barrier at `address`, which the running thread must know of.
MemoryBarrier &getMemoryBarrier(uint64_t address);
/// Lets tensor copies land, until none is left or the barrier's phase ends.
void landBoxes(MemoryBarrier &barrier);
/// Applies the driver's limits.
Error checkTensorMap(const SoftmaxRtTensorMap &map);

/// The swizzle of 128 bytes: among eight lines of that length, a chunk's place
/// in its line is xor-ed with the line's number.
constexpr uint64_t kLineBytes = 128, kSwizzleLines = 8;
inline uint64_t swizzle(uint64_t address) {
  return address ^ (address / kLineBytes % kSwizzleLines * kChunkBytes);
}

} // namespace mlir::softmax::emulator

#endif // SOFTMAX_LIB_EMULATOR_HOOKS_H
