// What a host's pipeline needs of the ops.

#ifndef SOFTMAX_TRANSFORMS_EXTERNALMODELS_H
#define SOFTMAX_TRANSFORMS_EXTERNALMODELS_H

#include "mlir/IR/DialectRegistry.h"

namespace mlir::softmax {

/// Bufferization, shape reification and tiling, for every op on tensors.
void registerExternalModels(DialectRegistry &registry);

} // namespace mlir::softmax

#endif // SOFTMAX_TRANSFORMS_EXTERNALMODELS_H
