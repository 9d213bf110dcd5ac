// A label or an index out of range, as a device-side assertion.

#ifndef SOFTMAX_LIB_CONVERSION_TOLLVM_DEVICEASSERTIONS_H
#define SOFTMAX_LIB_CONVERSION_TOLLVM_DEVICEASSERTIONS_H

#include "mlir/Dialect/GPU/IR/GPUDialect.h"

namespace mlir::softmax {

/// Replaces each `softmax.internal.bad_index` in the kernels of `module`.
void expandBadIndices(gpu::GPUModuleOp module);

} // namespace mlir::softmax

#endif // SOFTMAX_LIB_CONVERSION_TOLLVM_DEVICEASSERTIONS_H
