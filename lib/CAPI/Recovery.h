// Turns a crash of the compiler into an error.

#ifndef SOFTMAX_LIB_CAPI_RECOVERY_H
#define SOFTMAX_LIB_CAPI_RECOVERY_H

#include "softmax/Support/Error.h"

namespace mlir::softmax {

/// What gives an error, and does not end the process. Each includes the last.
enum class Recovery { None, FatalErrors, Faults };

/// Runs `work` on a thread with a large stack. After an error, what `work` was
/// changing must be neither used nor destroyed.
Error runCompiler(Recovery recovery, function_ref<void()> work);

} // namespace mlir::softmax

#endif // SOFTMAX_LIB_CAPI_RECOVERY_H
