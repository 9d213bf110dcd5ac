// Maxima that a program subtracts only to stay in range.

#ifndef SOFTMAX_LIB_TRANSFORMS_DIFFERENTIATE_CANCELLATION_H
#define SOFTMAX_LIB_TRANSFORMS_DIFFERENTIATE_CANCELLATION_H

#include "softmax/Dialect/SoftmaxOps.h"

namespace mlir::softmax {

/// Whether `results` would stay the same with any other number in place of
/// `max`. Its gradient is then 0.
bool cancels(MaxOp max, ValueRange results);

} // namespace mlir::softmax

#endif // SOFTMAX_LIB_TRANSFORMS_DIFFERENTIATE_CANCELLATION_H
