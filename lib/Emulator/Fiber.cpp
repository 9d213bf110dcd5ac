// `swapcontext` makes a system call at each switch, and a warp switches 64
// times per matrix instruction. So a context only starts a fiber, and jumps
// resume it.

// A fortified jump refuses to go to another stack.
#undef _FORTIFY_SOURCE

#include "Fiber.h"

#include <ucontext.h>
#include <utility>

using namespace mlir::softmax::emulator;

static void start(std::span<char> stack, void (*entry)()) {
  ucontext_t context;
  getcontext(&context);
  context.uc_stack.ss_sp = stack.data();
  context.uc_stack.ss_size = stack.size();
  context.uc_link = nullptr;
  makecontext(&context, entry, 0);
  setcontext(&context);
}

void Fiber::switchTo(Fiber &next) {
  if (_setjmp(suspended))
    return;
  if (next.entry)
    start(next.stack, std::exchange(next.entry, nullptr));
  _longjmp(next.suspended, 1);
}
