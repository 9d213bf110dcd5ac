#include "Recovery.h"

#include "llvm/Support/CrashRecoveryContext.h"

#include <csetjmp>
#include <csignal>
#include <cstring>
#include <mutex>
#include <pthread.h>

using namespace mlir;
using namespace mlir::softmax;
using llvm::CrashRecoveryContext;

constexpr size_t kStackBytes = 64 << 20, kSignalStackBytes = 256 << 10;

namespace {

struct Job {
  function_ref<void()> work;
  /// Empty if all went well.
  std::string failure;
  /// Where a fatal error leaves `work` for.
  std::jmp_buf escape;
};

/// The process has the handlers for `recovery` for as long as one of these
/// lives.
class Handlers {
public:
  explicit Handlers(Recovery recovery);
  ~Handlers();

private:
  static inline std::mutex mutex;
  static inline int64_t errorUsers = 0, faultUsers = 0;
  Recovery recovery;
};

} // namespace

static thread_local Job *running = nullptr;

static void onFatalError(void *, const char *reason, bool) {
  if (!running) {
    llvm::errs() << "LLVM ERROR: " << reason << "\n";
    return;
  }
  running->failure = reason;
  std::longjmp(running->escape, 1);
}

Handlers::Handlers(Recovery recovery) : recovery(recovery) {
  std::lock_guard lock(mutex);
  if (recovery >= Recovery::FatalErrors && errorUsers++ == 0)
    llvm::install_fatal_error_handler(onFatalError);
  if (recovery < Recovery::Faults || faultUsers++ > 0)
    return;
  CrashRecoveryContext::Enable();
  // LLVM's handler could not run on a stack that has overflowed.
  struct sigaction action{};
  sigaction(SIGSEGV, nullptr, &action);
  action.sa_flags |= SA_ONSTACK;
  sigaction(SIGSEGV, &action, nullptr);
}

Handlers::~Handlers() {
  std::lock_guard lock(mutex);
  if (recovery >= Recovery::Faults && --faultUsers == 0)
    CrashRecoveryContext::Disable();
  if (recovery >= Recovery::FatalErrors && --errorUsers == 0)
    llvm::remove_fatal_error_handler();
}

static void *runJob(void *job) {
  running = static_cast<Job *>(job);
  std::array<char, kSignalStackBytes> spare;
  stack_t signalStack{.ss_sp = spare.data(), .ss_size = spare.size()};
  sigaltstack(&signalStack, nullptr);
  CrashRecoveryContext recovery;
  auto work = [] {
    if (setjmp(running->escape) == 0)
      running->work();
  };
  // As in a shell, a signal gives 128 more than its number.
  if (!recovery.RunSafely(work))
    running->failure = strsignal(recovery.RetCode - 128);
  signalStack.ss_flags = SS_DISABLE;
  sigaltstack(&signalStack, nullptr);
  return nullptr;
}

Error softmax::runCompiler(Recovery recovery, function_ref<void()> work) {
  Handlers handlers(recovery);
  Job job{work, ""};
  // LLVM's threads abort the process if they cannot be started.
  pthread_attr_t attributes;
  pthread_attr_init(&attributes);
  pthread_attr_setstacksize(&attributes, kStackBytes);
  pthread_t thread{};
  int code = pthread_create(&thread, &attributes, runJob, &job);
  pthread_attr_destroy(&attributes);
  if (code != 0)
    return makeError("cannot start the compiler's thread: {0}",
                     std::strerror(code));
  pthread_join(thread, nullptr);
  if (job.failure.empty())
    return Error::success();
  return makeError("the compiler crashed on this source: {0}", job.failure);
}
