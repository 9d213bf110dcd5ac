// Keeps the weights of a gradient's products in the range of f16.

#ifndef SOFTMAX_LIB_TRANSFORMS_DIFFERENTIATE_SCALES_H
#define SOFTMAX_LIB_TRANSFORMS_DIFFERENTIATE_SCALES_H

#include "Joint.h"

namespace mlir::softmax {

/// A factor that takes a bound on `weight` to 2^15, and is the same along
/// `dims` and for all queries that share their keys. Null if no bound is known.
Value emitScale(Joint &joint, Value weight, const DimSet &dims);

} // namespace mlir::softmax

#endif // SOFTMAX_LIB_TRANSFORMS_DIFFERENTIATE_SCALES_H
