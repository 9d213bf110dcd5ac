// Numbers whose exponential factor is carried as a symbol, and never evaluated.

#ifndef SOFTMAX_LIB_TRANSFORMS_STABILIZE_SCALED_H
#define SOFTMAX_LIB_TRANSFORMS_STABILIZE_SCALED_H

#include "softmax/Dialect/Variation.h"
#include "softmax/Support/Float.h"
#include <deque>

namespace mlir::softmax {

/// A factor or a divisor of a score that is the same along the row, split as
/// `unit * rate`. The unit goes into the score before the maximum is taken, and
/// the rate applies after it has been subtracted.
struct Rate {
  Value written;
  bool divides;
  /// 1 or -1. For a tiny rate it is half of that, since a difference of scores
  /// that overflowed would still have mattered.
  Value unit;
  /// Above 0 even for a factor of 0, so that -inf stays masked.
  Value rate;
};

/// An exponent: `value`, times the rate if there is one.
struct Exponent {
  Value value;
  const Rate *rate = nullptr;

  bool operator==(const Exponent &) const = default;
};
using Exponents = SmallVector<Exponent, 2>;

/// `numerator / denominator * exp(sum(up) - sum(down))`. Null stands for 1. The
/// parts are f32 or f64, whatever the type of the value that it stands for.
struct Scaled {
  Value numerator, denominator;
  Exponents up, down;
  /// Whether a sum went into it. Without one there is nothing to stabilize.
  bool summed = false;

  Scaled invert() const { return {denominator, numerator, down, up, summed}; }
};

/// Emits at the insertion point of `b`, which must only move forward. Operands
/// of two types meet in the wider.
class Algebra {
public:
  Algebra(ImplicitLocOpBuilder &b, const Variation &variation)
      : b(b), f(b), variation(variation) {}

  /// These take null for 1, and `add` and `subtract` null for 0.
  Value product(Value x, Value y) const;
  Value quotient(Value numerator, Value denominator) const;
  Value add(Value x, Value y) const;
  Value subtract(Value x, Value y) const;

  /// Splits a rate off `value`, also behind a mask of -inf.
  Exponent peel(Value value);
  Scaled exponentiate(Value value);
  Scaled multiply(Scaled x, const Scaled &y);
  /// `exponential * numerator`, with the factors in the order as written. For a
  /// masked x, `(exp(x) * x) * x` is 0 and `x * x` overflows.
  Value weigh(Value exponential, Value numerator) const;

  /// `sum(up) - sum(down)`, or null. Differences come first: they are small.
  Value emitExponent(ArrayRef<Exponent> up, ArrayRef<Exponent> down) const;
  Value emitExponent(const Exponent &exponent) const;
  /// `rate * (x - y)`, for exponents with one rate.
  Value emitDifference(const Exponent &x, const Exponent &y) const;

private:
  const Rate *getRate(Value written, bool divides);
  std::pair<Value, const Rate *> splitProduct(Value value);
  Value applyUnit(Value value, const Rate *rate) const;

  ImplicitLocOpBuilder &b;
  FloatBuilder f;
  const Variation &variation;
  std::deque<Rate> rates;
  /// A score is peeled once, so that its uses are seen to have one maximum.
  DenseMap<Value, Exponent> peeled;
  /// Numerators that `multiply` made: the factor that met an exponential first,
  /// and the other.
  DenseMap<Value, std::pair<Value, Value>> factors;
};

} // namespace mlir::softmax

#endif // SOFTMAX_LIB_TRANSFORMS_STABILIZE_SCALED_H
