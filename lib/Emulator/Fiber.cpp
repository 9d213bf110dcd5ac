// `swapcontext` makes a system call at each switch, and a warp switches 64
// times per matrix instruction. So a context only starts a fiber, and jumps
// resume it.

// A fortified jump refuses to go to another stack.
#undef _FORTIFY_SOURCE

#include "Fiber.h"

#include "llvm/Support/Compiler.h"
#include <ucontext.h>
#include <utility>

using namespace mlir::softmax::emulator;

// AddressSanitizer takes the C library's jumps to abandon all frames of the
// thread. It does not see the compiler's.
#if LLVM_ADDRESS_SANITIZER_BUILD
#define SUSPEND(buffer) __builtin_setjmp(reinterpret_cast<void **>(buffer))
#define RESUME(buffer) __builtin_longjmp(reinterpret_cast<void **>(buffer), 1)
#else
#define SUSPEND(buffer) _setjmp(buffer)
#define RESUME(buffer) _longjmp(buffer, 1)
#endif

// These do not return, so they would leave their frames poisoned.
[[gnu::no_sanitize_address]] static void start(std::span<char> stack,
                                               void (*entry)()) {
  ucontext_t context;
  getcontext(&context);
  context.uc_stack.ss_sp = stack.data();
  context.uc_stack.ss_size = stack.size();
  context.uc_link = nullptr;
  makecontext(&context, entry, 0);
  setcontext(&context);
}

[[gnu::no_sanitize_address]] void Fiber::switchTo(Fiber &next) {
  if (SUSPEND(suspended))
    return;
  if (next.entry)
    start(next.stack, std::exchange(next.entry, nullptr));
  RESUME(next.suspended);
}
