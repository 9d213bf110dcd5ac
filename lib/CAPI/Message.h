// The text that goes with the status of this thread's last call.

#ifndef SOFTMAX_LIB_CAPI_MESSAGE_H
#define SOFTMAX_LIB_CAPI_MESSAGE_H

#include "llvm/ADT/Twine.h"

namespace mlir::softmax {

/// Sets what `softmaxGetMessage` gives, and returns `status`.
int32_t finishCall(int32_t status, const llvm::Twine &text = "");

} // namespace mlir::softmax

#endif // SOFTMAX_LIB_CAPI_MESSAGE_H
