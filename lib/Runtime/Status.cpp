#include "softmax/Runtime/Status.h"

#include <atomic>
#include <cstdarg>
#include <cstdio>

static thread_local softmaxrt::CallState *shared;

softmaxrt::CallState &softmaxrt::getCall() {
  static thread_local CallState own;
  return shared ? *shared : own;
}

softmaxrt::SharedCall::SharedCall(CallState &call) : previous(shared) {
  shared = &call;
}

softmaxrt::SharedCall::~SharedCall() { shared = previous; }

void softmaxrt::beginCall(void *stream) {
  CallState &call = getCall();
  call.status = SOFTMAX_OK;
  call.stream = stream;
  call.message[0] = '\0';
}

bool softmaxrt::fail(int32_t status, const char *format, ...) {
  CallState &call = getCall();
  // Of the threads that share a call, the first to fail writes the message.
  int32_t expected = SOFTMAX_OK;
  if (!std::atomic_ref(call.status).compare_exchange_strong(expected, status))
    return false;
  va_list arguments;
  va_start(arguments, format);
  vsnprintf(call.message, sizeof(call.message), format, arguments);
  va_end(arguments);
  return false;
}

const char *softmaxRtError() { return softmaxrt::getCall().message; }
