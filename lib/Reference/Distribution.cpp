#include "Distribution.h"

#include "Contract.h"

#include <numbers>

using namespace mlir;
using namespace mlir::softmax;
using namespace mlir::softmax::reference;

Distribution::Distribution(const Array &logits, Row row, Type computing,
                           std::optional<Estimate> temperature)
    : logits(logits), row(row), computing(computing), temperature(temperature) {
  for (int64_t column = 0; column < row.size(); ++column)
    max = getMaximum(max, getScore(column));

  // One term of 1 stays out of the sum, whose logarithm may be close to 0.
  Sum others;
  bool hasOne = false;
  Long inherited = 0;
  exponents.reserve(row.size());
  for (int64_t column = 0; column < row.size(); ++column) {
    auto [value, bound] = exponents.emplace_back(findExponent(column));
    Long term = std::exp(value);
    if (bound != 0)
      inherited += std::isinf(bound) ? bound : term * bound;
    if (value == 0 && !hasOne)
      hasOne = true;
    else if (term != 0)
      others.add(term);
  }
  Long rest = others.get().value;
  logSum = hasOne ? std::log1p(rest) : std::log(rest);
  if (std::isinf(max.bound) || hasOne)
    logSum.bound = std::isinf(max.bound) ? max.bound : inherited / (1 + rest);
}

Estimate Distribution::getScore(int64_t column) const {
  Estimate logit = logits.elements[row.indices[column]];
  if (temperature && std::isnan(temperature->value))
    return *temperature;
  return temperature && temperature->value < 0 ? -logit : logit;
}

Distribution::Exponent Distribution::findExponent(int64_t column) const {
  Estimate score = getScore(column);
  if (score.value == -INFINITY)
    return {-INFINITY, score.bound};
  Long distance = score.value - max.value;
  if (!temperature || std::isnan(distance))
    return {distance, score.bound};
  Long divisor = std::abs(temperature->value);
  if (divisor == 0) {
    bool mayBeMax = distance < 0 && -distance < score.bound + max.bound;
    return {distance == 0 ? 0 : -INFINITY,
            mayBeMax || temperature->bound > 0 ? INFINITY : 0};
  }
  Long value = distance / divisor;
  return {value, (score.bound - value * temperature->bound) / divisor};
}

Estimate Distribution::getExponential(int64_t column) const {
  return exponentiate(exponents[column].value,
                      exponents[column].bound + max.bound);
}

Estimate Distribution::getLogSumExp() const {
  if (!std::isfinite(max.value))
    return max;
  return {max.value + logSum.value, logSum.bound};
}

Estimate Distribution::getLogarithm(int64_t column) const {
  auto [value, bound] = exponents[column];
  Estimate logarithm(value - logSum.value);
  if (!std::isfinite(logarithm.value)) {
    logarithm.bound = std::isinf(logSum.bound) ? INFINITY : 0;
    return logarithm;
  }
  logarithm.bound = bound + logSum.bound;
  logarithm.peak = -value;
  if (temperature) {
    logarithm.bound += getDivisionError(-value, computing);
    logarithm.peak = std::max(-value, max.value - getScore(column).value);
  }
  return logarithm;
}

Estimate Distribution::getProbability(int64_t column) const {
  Estimate logarithm = getLogarithm(column);
  Estimate probability = exponentiate(logarithm.value, logarithm.bound);
  if (probability.value > 0)
    probability.spread = probability.value * -exponents[column].value;
  return flush(probability, computing);
}

/// `exp(exponent)`. Past the range of `Real` it is 0.
static Scaled exponentiateScaled(Long exponent) {
  Long binary = exponent * std::numbers::log2e_v<Long>;
  if (binary < Real::kNegligibleExponent)
    return {};
  Long whole = std::floor(binary);
  return {static_cast<double>(std::exp2(binary - whole)),
          static_cast<int64_t>(whole)};
}

Element Distribution::getResult(int64_t column, Type type) const {
  Estimate logarithm = getLogarithm(column);
  // -inf gives an exact 0.
  if (!std::isfinite(logarithm.value))
    return Element::from(std::exp(logarithm.value), logarithm.bound);
  Long relative = getProbabilityError(-exponents[column].value, type);
  if (logarithm.value > -700) {
    Estimate p = exponentiate(logarithm.value, logarithm.bound);
    return Element::from(p.value, p.bound + p.value * relative +
                                      getStorageError(p.value, type));
  }

  Long logError = logarithm.bound < 700
                      ? std::log(relative + std::expm1(logarithm.bound))
                      : logarithm.bound;
  Long logBound = logarithm.value + logError;
  Element result{.value = exponentiateScaled(logarithm.value)};
  if (double stored = getStorageError(0, type); stored > 0 || logBound > -700)
    result.bound = {stored + std::exp(static_cast<double>(logBound))};
  else if (result.value.fraction == 0)
    result.bound = {1, Real::kNegligibleExponent};
  else
    result.bound = exponentiateScaled(logBound);
  return result;
}

Estimate Distribution::weigh(int64_t column, const Estimate &factor) const {
  Estimate probability = getProbability(column);
  if (probability.value == 0 &&
      (std::isinf(exponents[column].value) || std::isfinite(factor.value)))
    return {0, probability.bound == 0 ? 0 : probability.bound * factor.size};
  if (std::isfinite(factor.value) ||
      !(probability.value < getSmallestNormal(computing)))
    return probability * factor;
  // A probability that may become 0 may hide an infinity, or show it.
  Estimate hidden;
  hidden.peak = INFINITY;
  return hidden;
}
