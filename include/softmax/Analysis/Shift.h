// What is known of the values that come from a `softmax.shift`.

#ifndef SOFTMAX_ANALYSIS_SHIFT_H
#define SOFTMAX_ANALYSIS_SHIFT_H

#include "softmax/Dialect/SoftmaxOps.h"

namespace mlir::softmax {

/// The operands of a `softmax.shift`.
struct Shift {
  Value score;
  /// The true maximum, from a `softmax.max` or a `softmax.online_sum`.
  Value max;
  /// What is subtracted: `max`, or `max` clamped below at the lowest value.
  Value pivot;
  /// Known to be above 0. Null stands for 1.
  Value rate;

  bool isClamped() const { return pivot != max; }
  bool operator==(const Shift &) const = default;
};

std::optional<Shift> matchShift(Value value);

/// Matches the exponential of a shift, which lies in [0, 1].
std::optional<Shift> matchShiftedExp(Value value);

/// Whether `value` is an unweighted sum of shifted exponentials. Such a sum is
/// 0, NaN or between 1 and the row's length, so its reciprocal is safe to take.
bool isNormalizer(Value value);

/// A shift less the logarithm of a normalizer, which is at most 0.
struct LogProbability {
  Shift shift;
  Value normalizer;
};

std::optional<LogProbability> matchLogProbability(Value value);

} // namespace mlir::softmax

#endif // SOFTMAX_ANALYSIS_SHIFT_H
