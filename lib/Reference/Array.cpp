#include "Array.h"

using namespace mlir;
using namespace mlir::softmax;
using namespace mlir::softmax::reference;

static long double shift(long double number, int64_t exponent) {
  constexpr int64_t kLimit = std::numeric_limits<int>::max();
  return exponent == 0
             ? number
             : std::ldexp(number, std::clamp(exponent, -kLimit, kLimit));
}

long double Scaled::get() const { return shift(fraction, exponent); }

static Scaled toScaled(long double number) {
  long double magnitude = std::abs(number);
  if (number == 0 || !std::isfinite(number) ||
      (magnitude > 0x1p-900 && magnitude < 0x1p900))
    return {static_cast<double>(number)};
  int exponent = 0;
  double fraction = std::frexp(number, &exponent);
  return {fraction, exponent};
}

static Scaled toScaled(const Real &number) {
  int64_t exponent = number.getExponent();
  return {number.shift(-exponent).toDouble(), exponent};
}

Element Element::from(long double value, long double bound) {
  Element element{.value = toScaled(value),
                  .bound = toScaled(std::isnan(bound) ? INFINITY : bound)};
  if (std::isfinite(value))
    element.rest =
        shift(value, -element.value.exponent) - element.value.fraction;
  return element;
}

long double Element::getValue() const {
  // Adding a rest of 0 would lose the sign of -0.
  return rest == 0 ? value.get() : value.get() + shift(rest, value.exponent);
}

long double Element::getBound() const {
  return overflow == Overflow::None ? bound.get() : INFINITY;
}

Array Array::zeros(Type element, ArrayRef<int64_t> shape) {
  int64_t count = llvm::is_contained(shape, 0) ? 0 : llvm::product_of(shape);
  return {element, llvm::to_vector(shape), std::vector<Element>(count),
          std::vector<int64_t>(isa<FloatType>(element) ? 0 : count)};
}

Array Array::from(const Tensor &tensor) {
  Array array = zeros(tensor.getElementType(), tensor.getShape());
  for (int64_t index = 0; index < array.size(); ++index) {
    if (array.integers.empty())
      array.elements[index].value = {tensor.getFloat(index)};
    else
      array.integers[index] = tensor.getInteger(index);
  }
  return array;
}

LogicalResult Array::checkFits(Operation *op, ArrayRef<int64_t> shape) {
  if (!Tensor::fitsInMemory(sizeof(Element), shape))
    return emitError(op->getLoc())
           << "the reference has no room for a tensor of shape "
           << formatShape(shape);
  return success();
}

Scalar Array::get(int64_t index) const {
  const auto &[value, rest, bound, overflow, origin] = elements[index];
  Real digits = rest == 0 ? value.fraction : Real(value.fraction) + rest;
  return {digits.shift(value.exponent),
          overflow == Overflow::None
              ? Real(bound.fraction).shift(bound.exponent)
              : INFINITY,
          integers.empty() ? 0 : integers[index], origin};
}

void Array::set(int64_t index, const Scalar &scalar) {
  Scaled value = toScaled(scalar.value);
  Real rest = scalar.value.shift(-value.exponent) - value.fraction;
  elements[index] = {value, rest.isFinite() ? rest.toDouble() : 0,
                     toScaled(scalar.bound), Overflow::None, scalar.origin};
  if (!integers.empty())
    integers[index] = scalar.integer;
}

/// A value that is past the range of f64 by more than its bound is an exact
/// infinity, though its bound may be past that range too.
static bool isSurelyInfinite(const Element &element) {
  if (!std::isinf(static_cast<double>(element.getValue())))
    return false;
  const auto &[value, rest, bound, overflow, origin] = element;
  return Real(bound.fraction).shift(bound.exponent) <
         Real(value.fraction).shift(value.exponent).abs();
}

Exact Array::toExact() const {
  constexpr double kLargestWeight = 0x1p16;
  Exact exact{.element = element, .shape = shape, .integers = integers};
  exact.values.reserve(size());
  exact.bounds.reserve(size());
  for (const Element &each : elements) {
    exact.values.push_back(each.getValue());
    exact.bounds.push_back(isSurelyInfinite(each) ? 0 : each.bound.get());
    // A share that has become 0 is missed by as much as its factors say.
    if (each.origin == Origin::Weighted)
      exact.bounds.back() +=
          kLargestWeight * (element.isF64() ? 0x1p-1022 : 0x1p-126);
    // A value below a double's range is not an exact 0: it may round up.
    if (exact.values.back() == 0 && each.value.fraction != 0)
      exact.bounds.back() += std::numeric_limits<double>::denorm_min();
    exact.overflows.push_back(each.overflow);
  }
  return exact;
}
