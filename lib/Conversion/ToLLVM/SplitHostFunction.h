// Splits long host functions, on which LLVM takes more than quadratic time.

#ifndef SOFTMAX_LIB_CONVERSION_TOLLVM_SPLITHOSTFUNCTION_H
#define SOFTMAX_LIB_CONVERSION_TOLLVM_SPLITHOSTFUNCTION_H

#include "mlir/IR/BuiltinOps.h"

namespace mlir::softmax {

/// Gives each loop nest and launch a function of its own, where there are many.
void splitHostFunction(ModuleOp module);

} // namespace mlir::softmax

#endif // SOFTMAX_LIB_CONVERSION_TOLLVM_SPLITHOSTFUNCTION_H
