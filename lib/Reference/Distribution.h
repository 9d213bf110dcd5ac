// The softmax of one row, which most named ops are formulas of.

#ifndef SOFTMAX_LIB_REFERENCE_DISTRIBUTION_H
#define SOFTMAX_LIB_REFERENCE_DISTRIBUTION_H

#include "Estimate.h"
#include "RowSet.h"

namespace mlir::softmax::reference {

class Distribution {
public:
  /// `computing` is the type that the op computes in.
  Distribution(const Array &logits, Row row, Type computing,
               std::optional<Estimate> temperature = std::nullopt);

  /// The logit, negated if the temperature is negative.
  Estimate getScore(int64_t column) const;
  /// The largest score. It is `-inf` for an empty row.
  const Estimate &getMax() const { return max; }
  /// `exp((score - max) / |T|)`, and 0 for a score of `-inf`.
  Estimate getExponential(int64_t column) const;
  Estimate getLogSumExp() const;

  Estimate getProbability(int64_t column) const;
  Estimate getLogarithm(int64_t column) const;
  /// The probability as a result of `type`. It keeps its magnitude however
  /// small that is, since a later op may take its logarithm.
  Element getResult(int64_t column, Type type) const;

  /// The probability times `factor`, and 0 where the probability is.
  Estimate weigh(int64_t column, const Estimate &factor) const;

private:
  /// `(score - max) / |T|`, and the error it inherits from all but `max`.
  struct Exponent {
    Long value, bound;
  };
  Exponent findExponent(int64_t column) const;

  const Array &logits;
  Row row;
  Type computing;
  std::optional<Estimate> temperature;
  Estimate max = -INFINITY;
  std::vector<Exponent> exponents;
  /// The logarithm of the sum of the exponentials.
  Estimate logSum = -INFINITY;
};

} // namespace mlir::softmax::reference

#endif // SOFTMAX_LIB_REFERENCE_DISTRIBUTION_H
