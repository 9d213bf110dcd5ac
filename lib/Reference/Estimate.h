// The arithmetic of named ops. It adds no rounding of its own to a bound: it
// collects what the contract needs to know about a formula's terms.

#ifndef SOFTMAX_LIB_REFERENCE_ESTIMATE_H
#define SOFTMAX_LIB_REFERENCE_ESTIMATE_H

#include "Array.h"

namespace mlir::softmax::reference {

/// Wider than f64 in digits and in range, so that it can judge f64 results.
using Long = long double;

struct Estimate {
  Estimate(Long value = 0, Long bound = 0)
      : value(value), bound(bound), size(std::abs(value)) {}
  Estimate(const Element &element)
      : Estimate(element.getValue(), element.getBound()) {}

  Long value;
  /// The error inherited from the inputs, to first order.
  Long bound;
  /// With the formula multiplied out: the sum of its terms' magnitudes.
  Long size;
  /// The same sum, with each term times the gaps of its probabilities.
  Long spread = 0;
  /// The largest finite magnitude on the way, which a narrower type may lack.
  Long peak = 0;
};

Estimate operator-(Estimate x);
Estimate operator+(const Estimate &x, const Estimate &y);
Estimate operator-(const Estimate &x, const Estimate &y);
Estimate operator*(const Estimate &x, const Estimate &y);
Estimate operator/(const Estimate &x, const Estimate &y);

/// `exp(exponent)`, whose gap is the exponent's magnitude.
Estimate exponentiate(Long exponent, Long bound);

/// The larger value, or NaN if either is.
Estimate getMaximum(const Estimate &x, const Estimate &y);

/// Neumaier's compensated sum.
class Sum {
public:
  void add(const Estimate &term);
  Estimate get() const;

private:
  Estimate total;
  Long lost = 0;
};

/// The sum of `term(0)` to `term(count - 1)`.
Estimate sumOver(int64_t count, function_ref<Estimate(int64_t)> term);

/// Adds the error of a result of `type` whose terms may each be off as a
/// probability may.
Estimate asTerms(Estimate x, Type type);
/// Adds the error of a log-domain result of `type`.
Estimate asLogarithm(Estimate x, Type type);
/// Allows for `x` becoming 0 if it is subnormal in `type`.
Estimate flush(Estimate x, Type type);

} // namespace mlir::softmax::reference

#endif // SOFTMAX_LIB_REFERENCE_ESTIMATE_H
