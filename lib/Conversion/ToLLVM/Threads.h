// Hands parallel loops to the runtime's threads.

#ifndef SOFTMAX_LIB_CONVERSION_TOLLVM_THREADS_H
#define SOFTMAX_LIB_CONVERSION_TOLLVM_THREADS_H

#include "mlir/Conversion/LLVMCommon/TypeConverter.h"
#include "mlir/IR/BuiltinOps.h"

namespace mlir::softmax {

/// Turns the body of each `scf.parallel` into a function, and the loop into a
/// call of `softmaxRtParallel`. Fails unless each is as `Cpu::share` emits it.
LogicalResult lowerParallelLoops(ModuleOp module,
                                 const LLVMTypeConverter &converter);

} // namespace mlir::softmax

#endif // SOFTMAX_LIB_CONVERSION_TOLLVM_THREADS_H
