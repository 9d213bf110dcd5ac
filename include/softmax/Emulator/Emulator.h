// Runs kernels on the CPU, strictly. docs/testing.md says what it catches.

#ifndef SOFTMAX_EMULATOR_EMULATOR_H
#define SOFTMAX_EMULATOR_EMULATOR_H

#include "softmax/Runtime/Abi.h"
#include "softmax/Support/Error.h"
#include "llvm/ADT/StringMap.h"

namespace llvm {
class Module;
} // namespace llvm

namespace mlir::softmax::emulator {

/// Memory that a kernel may touch.
struct Allocation {
  std::string name;
  uint64_t begin, bytes;
  bool writable;
};

/// A kernel as host code.
struct HostKernel {
  std::string name;
  /// Its shared variables, by their address in the block's shared memory.
  std::vector<Allocation> shared;
  /// The address of its dynamic shared memory, after those, or 0.
  uint64_t dynamicShared = 0;
  /// Constants that it carries. `begin` is unknown until it has been linked, so
  /// `name` is a symbol.
  std::vector<Allocation> constants;
  int64_t maxThreads, maxSharedBytes;
  /// What each thread starts with, or 0 if that is left to `ptxas`.
  int64_t registers;
  /// The tensor maps are the first of its arguments.
  int64_t argumentCount, tensorMaps = 0;
  /// The symbol of `entry`, which runs one thread.
  std::string entryName;
  void (*entry)(const int64_t *arguments);
};

/// Turns a module with one NVPTX kernel into host code, in which every memory
/// access and every NVVM intrinsic is a call of one of `getHooks()`. `chip` is
/// the architecture that it was generated for.
Expected<HostKernel> instrument(llvm::Module &module, StringRef kernel,
                                StringRef chip);

/// The functions that instrumented code calls, by name.
const llvm::StringMap<void *> &getHooks();

struct Options {
  /// Decides the order in which threads run.
  uint64_t seed = 0;
  /// The most blocks that the emulated device runs at once.
  int64_t residentBlocks = 160;
};

int64_t countResidentBlocks(const Options &options, int64_t threads,
                            int64_t cluster);

/// What a launch has touched of an allocation: the ranges that span its loads
/// and its stores.
struct Footprint {
  struct Range {
    uint64_t begin = UINT64_MAX, end = 0;
  } loads, stores;
};
/// For each allocation, what may still be in use when the next launch starts,
/// if that one overlaps. Nothing stands for all memory.
using Unfinished = std::optional<std::vector<Footprint>>;

/// Runs a launch to its end, or to its first fault, and updates `unfinished`.
Error launch(const HostKernel &kernel, const SoftmaxRtLaunch &launch,
             ArrayRef<Allocation> memory, const Options &options,
             Unfinished &unfinished);

} // namespace mlir::softmax::emulator

#endif // SOFTMAX_EMULATOR_EMULATOR_H
