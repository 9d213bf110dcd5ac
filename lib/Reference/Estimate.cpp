#include "Estimate.h"

#include "Contract.h"

using namespace mlir;
using namespace mlir::softmax;
using namespace mlir::softmax::reference;

/// A product in which 0 wins over infinity.
static Long times(Long x, Long y) { return x == 0 || y == 0 ? 0 : x * y; }

/// Completes a result of `x` and `y`. One that is not finite is exact, unless
/// nothing is known about an operand.
static Estimate settle(Estimate result, const Estimate &x, const Estimate &y) {
  result.peak =
      std::max({x.peak, y.peak, std::isfinite(result.size) ? result.size : 0});
  if (!std::isfinite(result.value))
    result.bound = result.spread = 0;
  if (std::isinf(x.bound) || std::isinf(y.bound))
    result.bound = INFINITY;
  return result;
}

/// Whether the error of `x` leaves its sign open, and so its product with an
/// infinity.
static bool mayBeZero(const Estimate &x) {
  Long error = x.bound + (x.size > std::abs(x.value) ? 4e-6 * x.size : 0);
  return error > 0 && error >= std::abs(x.value);
}

Estimate reference::operator-(Estimate x) {
  x.value = -x.value;
  return x;
}

Estimate reference::operator+(const Estimate &x, const Estimate &y) {
  Estimate sum(x.value + y.value, x.bound + y.bound);
  sum.size = x.size + y.size;
  sum.spread = x.spread + y.spread;
  return settle(sum, x, y);
}

Estimate reference::operator-(const Estimate &x, const Estimate &y) {
  return x + -y;
}

Estimate reference::operator*(const Estimate &x, const Estimate &y) {
  Estimate product(x.value * y.value, times(x.bound, std::abs(y.value)) +
                                          times(y.bound, std::abs(x.value)) +
                                          times(x.bound, y.bound));
  product.size = x.size * y.size;
  product.spread = times(x.spread, y.size) + times(y.spread, x.size);
  product = settle(product, x, y);
  if ((std::isinf(x.value) && mayBeZero(y)) ||
      (std::isinf(y.value) && mayBeZero(x)))
    product.bound = INFINITY;
  return product;
}

Estimate reference::operator/(const Estimate &x, const Estimate &y) {
  Long inverse = 1 / y.value;
  return x * Estimate(inverse, times(y.bound, inverse * inverse));
}

Estimate reference::exponentiate(Long exponent, Long bound) {
  Estimate power(std::exp(exponent), std::isinf(bound) ? INFINITY : 0);
  if (!std::isfinite(exponent))
    return power;
  power.spread = power.value * std::abs(exponent);
  // The second form holds where the power underflows and `expm1` overflows.
  if (bound != 0)
    power.bound = bound < 1 ? power.value * std::expm1(bound)
                            : std::exp(exponent + bound) - power.value;
  return power;
}

Estimate reference::getMaximum(const Estimate &x, const Estimate &y) {
  bool isSecond = std::isnan(y.value) || x.value < y.value;
  const Estimate &high = isSecond ? y : x, &low = isSecond ? x : y;
  if (low.bound == 0)
    return high;
  // The lower one matters only if its error can lift it past the other.
  Long overtakes = low.value - high.value + low.bound;
  return settle({high.value, std::fmax(high.bound, overtakes)}, x, y);
}

void Sum::add(const Estimate &term) {
  Long before = total.value;
  total = total + term;
  lost += std::abs(before) >= std::abs(term.value)
              ? (before - total.value) + term.value
              : (term.value - total.value) + before;
}

Estimate Sum::get() const {
  Estimate sum = total;
  if (std::isfinite(sum.value))
    sum.value += lost;
  return sum;
}

Estimate reference::sumOver(int64_t count,
                            function_ref<Estimate(int64_t)> term) {
  Sum sum;
  for (int64_t index = 0; index < count; ++index)
    sum.add(term(index));
  return sum.get();
}

Estimate reference::asTerms(Estimate x, Type type) {
  if (std::isfinite(x.value) && x.size > 0)
    x.bound += x.size * getProbabilityError(x.spread / x.size, type);
  return x;
}

Estimate reference::asLogarithm(Estimate x, Type type) {
  if (std::isfinite(x.value))
    x.bound += getLogarithmError(x.value, type);
  return x;
}

Estimate reference::flush(Estimate x, Type type) {
  if (x.size < getSmallestNormal(type))
    x.bound += x.size;
  return x;
}
