// What is known of the size of a value, whatever the inputs are. Over the reals
// a sum may be multiplied out at will. In floating point that is safe only
// where these facts rule out cancellation and overflow.

#ifndef SOFTMAX_LIB_TRANSFORMS_FUSEONLINE_RANGES_H
#define SOFTMAX_LIB_TRANSFORMS_FUSEONLINE_RANGES_H

#include "softmax/Analysis/Shift.h"

namespace mlir::softmax {

using Shifts = SmallVector<Shift, 2>;

/// Whether `shift` is the exponent of `exponential`, with or without a clamp.
inline bool isOwn(const Shift &shift, const Shift &exponential) {
  return shift.score == exponential.score && shift.rate == exponential.rate;
}

/// The exponential that `value` is, alone or divided by its normalizer.
std::optional<Shift> findExponential(Value value);

/// Adds the exponentials that are factors of `value`.
void collectExponentials(Value value, Shifts &exponentials);

/// Whether `value` is a logarithm, perhaps behind a guard.
bool isLogarithm(Value value);

/// Whether `value` is a shift or a log-probability, and so at most 0.
bool isNonPositive(Value value);

/// Whether `value`, times `exponentials`, is of an everyday size wherever it is
/// finite. A mask of -1e9 makes a log-probability huge, but not its product
/// with its own probability.
bool isModerate(Value value, ArrayRef<Shift> exponentials = {});

} // namespace mlir::softmax

#endif // SOFTMAX_LIB_TRANSFORMS_FUSEONLINE_RANGES_H
