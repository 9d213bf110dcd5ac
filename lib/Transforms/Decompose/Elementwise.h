// Upstream's elementwise ops on tensors, as row programs with no axes.

#ifndef SOFTMAX_LIB_TRANSFORMS_DECOMPOSE_ELEMENTWISE_H
#define SOFTMAX_LIB_TRANSFORMS_DECOMPOSE_ELEMENTWISE_H

#include "softmax/Dialect/SoftmaxOps.h"

namespace mlir::softmax {

/// Whether `op` is an arith or math op on tensors, a splat, or a linalg op with
/// no reduction, and a row program can express it.
bool isElementwise(Operation *op);

/// The tensors whose elements an elementwise op or a row program reads.
SmallVector<Value> getReadTensors(Operation *op);

/// Replaces an elementwise op. f16 and bf16 arithmetic is done in f32.
void convertToRows(Operation *op);

} // namespace mlir::softmax

#endif // SOFTMAX_LIB_TRANSFORMS_DECOMPOSE_ELEMENTWISE_H
