// Turns a crash of the compiler into an error.

#ifndef SOFTMAX_LIB_CAPI_RECOVERY_H
#define SOFTMAX_LIB_CAPI_RECOVERY_H

#include "softmax/Support/Error.h"

namespace mlir::softmax {

/// Runs `work`. With `recover`, it runs on a thread of its own, and a fatal
/// error of LLVM's, a fault or a stack overflow gives an error. What `work` was
/// changing must then be neither used nor destroyed.
Error runCompiler(bool recover, function_ref<void()> work);

} // namespace mlir::softmax

#endif // SOFTMAX_LIB_CAPI_RECOVERY_H
