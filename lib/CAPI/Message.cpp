#include "Message.h"

#include "softmax-c/softmax.h"

static thread_local std::string message;

int32_t mlir::softmax::finishCall(int32_t status, const llvm::Twine &text) {
  message = text.str();
  return status;
}

const char *softmaxGetMessage() { return message.c_str(); }
