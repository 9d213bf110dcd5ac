// Carries out one softmax-run command.

#ifndef SOFTMAX_TOOLS_RUN_RUNNER_H
#define SOFTMAX_TOOLS_RUN_RUNNER_H

#include "io/Source.h"

namespace mlir::softmax {

enum class DeviceKind : uint8_t { Auto, Cuda, Emulator, Cpu, Reference };

struct RunFlags : SourceFlags {
  RunFlags();

  llvm::cl::opt<DeviceKind> device;
  llvm::cl::list<std::string> inputs, outputs;
  llvm::cl::opt<bool> check, benchmark, explain;
  llvm::cl::opt<uint64_t> seed;

  // For the project's own tests.
  llvm::cl::list<std::string> layouts;
  llvm::cl::opt<bool> inPlace;
  llvm::cl::opt<unsigned> repeat, residentBlocks;
};

/// Prints its own errors.
LogicalResult run(const RunFlags &flags);

} // namespace mlir::softmax

#endif // SOFTMAX_TOOLS_RUN_RUNNER_H
