#include "OnDevice.h"

#include <map>

using namespace softmaxpy;
using namespace softmaxrt;

/// A primary context is retained once by a thread, and kept for good.
static Handle getPrimaryContext(const Driver &cuda, int device) {
  static thread_local std::map<int, Handle> contexts;
  Handle &context = contexts[device];
  if (!context && !cuda.cuDevicePrimaryCtxRetain(&context, device))
    context = nullptr;
  return context;
}

ContextScope::ContextScope(int32_t gpu) {
  beginCall(nullptr);
  const Driver *cuda = getDriver();
  int wanted = 0, current = -1;
  if (!cuda || !cuda->cuDeviceGet(&wanted, gpu) ||
      !cuda->cuCtxGetCurrent(&previous) ||
      (previous && !cuda->cuCtxGetDevice(&current)) || current == wanted)
    return;
  Handle primary = getPrimaryContext(*cuda, wanted);
  if (primary && cuda->cuCtxSetCurrent(primary))
    switched = cuda;
}

ContextScope::~ContextScope() {
  if (switched)
    (void)switched->cuCtxSetCurrent(previous);
}

bool softmaxpy::check(const Outcome &outcome) {
  if (outcome.status == SOFTMAX_OK)
    return true;
  bool isMistake = outcome.status == SOFTMAX_BAD_ARGUMENT ||
                   outcome.status == SOFTMAX_COMPILE_ERROR;
  PyObject *type = isMistake ? PyExc_ValueError : PyExc_RuntimeError;
  if (outcome.status == SOFTMAX_BAD_INDEX)
    type = PyExc_IndexError;
  // Diagnostics quote the source, which may be any bytes. This replaces those
  // that are not UTF-8.
  PyErr_Format(type, "%s", outcome.message);
  return false;
}
