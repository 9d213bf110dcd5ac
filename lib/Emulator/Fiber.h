// A stack of its own, to which a host thread can switch.

#ifndef SOFTMAX_LIB_EMULATOR_FIBER_H
#define SOFTMAX_LIB_EMULATOR_FIBER_H

#include <csetjmp>
#include <span>

namespace mlir::softmax::emulator {

class Fiber {
public:
  /// Stands for the host thread's own stack.
  Fiber() = default;
  /// `entry` starts at the first switch to the fiber, and must not return.
  Fiber(std::span<char> stack, void (*entry)()) : stack(stack), entry(entry) {}

  /// Suspends this fiber, which must be the running one.
  void switchTo(Fiber &next);

private:
  std::span<char> stack;
  /// Null once it has started.
  void (*entry)() = nullptr;
  std::jmp_buf suspended{};
};

} // namespace mlir::softmax::emulator

#endif // SOFTMAX_LIB_EMULATOR_FIBER_H
