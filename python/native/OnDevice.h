// Runs calls of the C API on the device that holds their tensors.

#ifndef SOFTMAX_PYTHON_ONDEVICE_H
#define SOFTMAX_PYTHON_ONDEVICE_H

#include "CompilerScope.h"
#include "Operand.h"
#include "softmax/Runtime/Driver.h"

namespace softmaxpy {

/// The outcome of a call of the C API.
struct Outcome {
  int32_t status;
  const char *message;
};

/// Sets the exception that goes with a failure.
bool check(const Outcome &outcome);

/// Makes a context of the GPU current while it lives: the thread's own if that
/// is on this GPU, and else the primary one.
class ContextScope {
public:
  explicit ContextScope(int32_t gpu);
  ~ContextScope();
  ContextScope(const ContextScope &) = delete;
  ContextScope &operator=(const ContextScope &) = delete;

  /// Whether that worked.
  static Outcome getOutcome() {
    return {softmaxrt::getCall().status, softmaxrt::getCall().message};
  }

private:
  const softmaxrt::Driver *switched = nullptr;
  softmaxrt::Handle previous = nullptr;
};

/// Runs `work`, which gives a status and may use LLVM, without the GIL.
template <typename Work>
Outcome runCompiler(int32_t device, Work work) {
  return withoutGil([&]() -> Outcome {
    CompilerScope compiler;
    if (compiler.isTooLate())
      return {SOFTMAX_DEVICE_ERROR, "the interpreter has been finalized"};
    if (device == kHost)
      return {work(), softmaxGetMessage()};
    ContextScope scope(device);
    if (softmaxrt::hasFailed())
      return ContextScope::getOutcome();
    return {work(), softmaxGetMessage()};
  });
}

/// Runs a launch without the GIL. One on a GPU may generate its kernels.
template <typename Work>
Outcome runLaunch(int32_t device, Work work) {
  if (device != kHost)
    return runCompiler(device, work);
  return withoutGil([&]() -> Outcome { return {work(), softmaxGetMessage()}; });
}

} // namespace softmaxpy

#endif // SOFTMAX_PYTHON_ONDEVICE_H
