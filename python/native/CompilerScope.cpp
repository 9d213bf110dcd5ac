#include "CompilerScope.h"

#include "Object.h"

#include <pthread.h>

using namespace softmaxpy;

/// Scopes read. A writer goes first, so busy threads cannot starve a fork.
constexpr pthread_rwlock_t kUnlocked =
    PTHREAD_RWLOCK_WRITER_NONRECURSIVE_INITIALIZER_NP;
static pthread_rwlock_t gate = kUnlocked;
static bool finalized = false;

CompilerScope::CompilerScope() {
  pthread_rwlock_rdlock(&gate);
  wasFinalized = finalized;
}

CompilerScope::~CompilerScope() { pthread_rwlock_unlock(&gate); }

static void lock() { pthread_rwlock_wrlock(&gate); }
static void unlock() { pthread_rwlock_unlock(&gate); }

static void setFinalized(bool value) {
  lock();
  finalized = value;
  unlock();
}

/// `Py_AtExit` runs after all of Python's own exit handlers, which may still
/// compile or wait for a thread that does, and before those of C++.
bool CompilerScope::guardForkAndExit() {
  static int failure = pthread_atfork(lock, unlock, [] { gate = kUnlocked; });
  setFinalized(false);
  if (!failure && Py_AtExit([] { setFinalized(true); }) == 0)
    return true;
  PyErr_SetString(PyExc_ImportError, "no room for a handler of fork or exit");
  return false;
}
