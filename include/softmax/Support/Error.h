// Errors that have no place in the IR.

#ifndef SOFTMAX_SUPPORT_ERROR_H
#define SOFTMAX_SUPPORT_ERROR_H

#include "mlir/Support/LLVM.h"
#include "llvm/Support/Error.h"
#include "llvm/Support/FormatVariadic.h"

namespace mlir::softmax {

using llvm::Error;
using llvm::Expected;

template <typename... Arguments>
Error makeError(const char *format, Arguments &&...arguments) {
  return llvm::createStringError(
      llvm::formatv(format, std::forward<Arguments>(arguments)...).str());
}

/// Puts `context` and a colon before the message of `error`.
inline Error addContext(const Twine &context, Error error) {
  return makeError("{0}: {1}", context.str(), llvm::toString(std::move(error)));
}

} // namespace mlir::softmax

#endif // SOFTMAX_SUPPORT_ERROR_H
