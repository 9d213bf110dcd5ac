// The stabilizer's guards change no value, but would hide a slope at 0.

#ifndef SOFTMAX_LIB_TRANSFORMS_DIFFERENTIATE_GUARDS_H
#define SOFTMAX_LIB_TRANSFORMS_DIFFERENTIATE_GUARDS_H

#include "Joint.h"

namespace mlir::softmax {

/// Whether `value` is a step from a factor of the scores to their rate, which
/// is its magnitude and never quite 0.
bool leadsToRate(Value value);

/// The adjoint of `weight`, without the masks by which it hides a score where
/// it is 0.
Product unmask(Joint &joint, Product adjoint, Value weight);

} // namespace mlir::softmax

#endif // SOFTMAX_LIB_TRANSFORMS_DIFFERENTIATE_GUARDS_H
