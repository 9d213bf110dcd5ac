// A program, compiled just in time for a device.

#ifndef SOFTMAX_EXECUTION_EXECUTABLE_H
#define SOFTMAX_EXECUTION_EXECUTABLE_H

#include "softmax/Execution/Device.h"
#include "softmax/Target/Program.h"

#include <deque>

namespace llvm::orc {
class LLJIT;
class ThreadSafeContext;
} // namespace llvm::orc

namespace mlir::softmax {

/// Runs the host code that `softmax-compile` would emit. Kernels are compiled
/// on their first launch. For one thread at a time.
class Executable {
public:
  /// Takes a lowered module with one entry, and uses it up.
  static FailureOr<std::unique_ptr<Executable>> create(ModuleOp module,
                                                       Device &device);
  ~Executable();

  /// Saves what `create` has made. Only this build can load it, on this CPU.
  std::vector<std::string> save() const;
  static Expected<std::unique_ptr<Executable>>
  load(std::vector<std::string> parts, MLIRContext &types, Device &device);

  const Program &getProgram() const { return program; }

  /// As the exported functions of a compiled library.
  Error query(const SoftmaxTensor *inputs, int64_t *const *outputSizes,
              size_t &workspaceBytes);
  Error call(const SoftmaxTensor *inputs, const SoftmaxTensor *outputs,
             void *workspace, size_t workspaceBytes, void *stream);

  /// Is told of each launch, if set.
  std::function<void(const Kernel &, const SoftmaxRtLaunch &)> onLaunch;

  /// Gives the PTX of the kernel that is named, in place of `generatePtx`, if
  /// set.
  std::function<Expected<std::string>(StringRef)> supplyPtx;
  Expected<std::string> generatePtx(StringRef kernel);

  // For devices.
  /// Gives `kernel` its PTX, unless it has it.
  Error compileKernel(SoftmaxRtKernel &kernel);
  /// Compiles `module` for this machine, with `passes` in the syntax of `opt`.
  Error addModule(std::unique_ptr<llvm::Module> module, StringRef passes);
  Expected<void *> lookup(StringRef symbol);

private:
  explicit Executable(Device &device);
  Error link();
  Error loadKernels();

  Device &device;
  std::unique_ptr<llvm::orc::ThreadSafeContext> context;
  Program program;
  std::unique_ptr<llvm::orc::LLJIT> jit;
  /// One for each of the program's kernels.
  std::vector<SoftmaxRtKernel> records;
  std::deque<std::string> images;
  /// What the program's host module was compiled to.
  std::string hostObject;
  /// After `load`, the program's device module until it is needed.
  std::string deviceBitcode;
  const SoftmaxRtFunction *function = nullptr;
};

} // namespace mlir::softmax

#endif // SOFTMAX_EXECUTION_EXECUTABLE_H
