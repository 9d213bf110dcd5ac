#include "softmax/Runtime/Status.h"

#include <cstdarg>
#include <cstdio>

softmaxrt::CallState &softmaxrt::getCall() {
  static thread_local CallState state;
  return state;
}

void softmaxrt::beginCall(void *stream) {
  CallState &call = getCall();
  call.status = SOFTMAX_OK;
  call.stream = stream;
  call.message[0] = '\0';
}

bool softmaxrt::fail(int32_t status, const char *format, ...) {
  CallState &call = getCall();
  if (call.status != SOFTMAX_OK)
    return false;
  call.status = status;
  va_list arguments;
  va_start(arguments, format);
  vsnprintf(call.message, sizeof(call.message), format, arguments);
  va_end(arguments);
  return false;
}

const char *softmaxRtError() { return softmaxrt::getCall().message; }
