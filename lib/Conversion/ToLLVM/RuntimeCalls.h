// From the host's ops that need the runtime to calls of Runtime/Abi.h.

#ifndef SOFTMAX_LIB_CONVERSION_TOLLVM_RUNTIMECALLS_H
#define SOFTMAX_LIB_CONVERSION_TOLLVM_RUNTIMECALLS_H

#include "mlir/IR/BuiltinOps.h"

namespace mlir::softmax {

/// Replaces the internal ops of our dialect and, unless it `keepsUpstream`,
/// also launches and assertions.
void callRuntime(ModuleOp module, bool keepsUpstream);

} // namespace mlir::softmax

#endif // SOFTMAX_LIB_CONVERSION_TOLLVM_RUNTIMECALLS_H
