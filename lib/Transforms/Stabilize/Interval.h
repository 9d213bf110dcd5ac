// Bounds on a number, whatever its type can hold.

#ifndef SOFTMAX_LIB_TRANSFORMS_STABILIZE_INTERVAL_H
#define SOFTMAX_LIB_TRANSFORMS_STABILIZE_INTERVAL_H

#include "softmax/Support/Float.h"

namespace mlir::softmax {

/// It says nothing of NaN.
struct Interval {
  static Interval of(double number) {
    return std::isnan(number) ? Interval() : Interval{number, number};
  }

  double getLargest() const { return std::max(-low, high); }
  double getSmallest() const { return std::max({low, -high, 0.0}); }
  bool hasOneSign() const { return low >= 0 || high <= 0; }
  /// Whether it is a constant, or has a guard, that would show an underflow of
  /// what it multiplies or divides.
  bool isHuge() const { return low == high && 0x1p16 < low && low < kInfinity; }
  bool isNearZero() const {
    return 0x1p-150 < getSmallest() && getSmallest() < 0x1p-16;
  }
  bool isZero() const { return low == 0 && high == 0; }

  Interval operator-() const { return {-high, -low}; }
  Interval operator+(Interval other) const;
  Interval operator*(Interval other) const;
  Interval invert() const;
  Interval abs() const { return {getSmallest(), getLargest()}; }
  Interval join(Interval other) const {
    return {std::min(low, other.low), std::max(high, other.high)};
  }
  Interval meet(Interval other) const {
    return {std::max(low, other.low), std::min(high, other.high)};
  }
  /// The sum of one or more such numbers along a row.
  Interval addUp() const;

  double low = -kInfinity, high = kInfinity;
};

/// Bounds on the first result of a scalar op, from those on its operands.
Interval propagateInterval(Operation *op, ArrayRef<Interval> operands);

} // namespace mlir::softmax

#endif // SOFTMAX_LIB_TRANSFORMS_STABILIZE_INTERVAL_H
