// The state of the call that this thread is making.

#ifndef SOFTMAX_RUNTIME_STATUS_H
#define SOFTMAX_RUNTIME_STATUS_H

#include "softmax/Runtime/Abi.h"

namespace softmaxrt {

struct CallState {
  int32_t status;
  void *stream;
  char message[1024];
};

CallState &getCall();

/// While this lasts, the thread works on `call`, which may be another thread's.
class SharedCall {
public:
  explicit SharedCall(CallState &call);
  SharedCall(const SharedCall &) = delete;
  ~SharedCall();

private:
  CallState *previous;
};

/// Forgets the last failure.
void beginCall(void *stream);

/// Records a failure, unless the call already has one. Returns false.
[[gnu::format(printf, 2, 3)]] bool fail(int32_t status, const char *format,
                                        ...);

inline bool hasFailed() { return getCall().status != SOFTMAX_OK; }

} // namespace softmaxrt

#endif // SOFTMAX_RUNTIME_STATUS_H
