#include "softmax/Analysis/Shift.h"

#include "mlir/IR/Matchers.h"
#include "softmax/Support/Float.h"

using namespace mlir;
using namespace mlir::softmax;

/// The value whose row maximum `value` is, or null.
static Value getMaximized(Value value) {
  if (auto max = value.getDefiningOp<MaxOp>())
    return max.getValue();
  auto online = value.getDefiningOp<OnlineSumOp>();
  return online && online.getMax() == value ? online.getScore() : nullptr;
}

/// `x`, if `value` is `x` clamped below at the lowest finite value.
static Value stripClamp(Value value) {
  auto clamp = value.getDefiningOp<arith::MaximumFOp>();
  double lowest = getLowest(value.getType());
  if (clamp && isConstant(clamp.getRhs(), lowest))
    return clamp.getLhs();
  if (clamp && isConstant(clamp.getLhs(), lowest))
    return clamp.getRhs();
  return value;
}

static std::optional<Shift> matchDifference(Value value) {
  auto difference = value.getDefiningOp<arith::SubFOp>();
  if (!difference)
    return std::nullopt;
  Value max = stripClamp(difference.getRhs());
  if (getMaximized(max) != difference.getLhs())
    return std::nullopt;
  return Shift{difference.getLhs(), max, difference.getRhs()};
}

static bool isPositive(Value value) {
  if (auto widened = value.getDefiningOp<arith::ExtFOp>())
    value = widened.getIn();
  if (auto clamp = value.getDefiningOp<arith::MaximumFOp>())
    value = clamp.getRhs();
  return getConstant(value) > 0;
}

/// The product in what `FloatBuilder::scale` emits, or null.
static arith::MulFOp matchScale(Value value) {
  auto guard = value.getDefiningOp<arith::SelectOp>();
  auto product =
      (guard ? guard.getFalseValue() : value).getDefiningOp<arith::MulFOp>();
  if (!product || !isPositive(product.getRhs()))
    return nullptr;
  if (!guard)
    return getConstant(product.getRhs()).value_or(kInfinity) < kInfinity
               ? product
               : nullptr;
  auto test = guard.getCondition().getDefiningOp<arith::CmpFOp>();
  bool keepsZero = test && test.getPredicate() == arith::CmpFPredicate::OEQ &&
                   test.getLhs() == product.getLhs() &&
                   isConstant(test.getRhs(), 0) &&
                   isConstant(guard.getTrueValue(), 0);
  return keepsZero ? product : nullptr;
}

std::optional<Shift> softmax::matchShift(Value value) {
  arith::MulFOp product = matchScale(value);
  std::optional<Shift> shift =
      matchDifference(product ? product.getLhs() : value);
  if (shift && product)
    shift->rate = product.getRhs();
  return shift;
}

std::optional<Shift> softmax::matchShiftedExp(Value value) {
  auto exp = value.getDefiningOp<math::ExpOp>();
  return exp ? matchShift(exp.getOperand()) : std::nullopt;
}

bool softmax::isNormalizer(Value value) {
  // JAX's logsumexp takes the magnitude of its sum.
  if (auto magnitude = value.getDefiningOp<math::AbsFOp>())
    value = magnitude.getOperand();
  // Fusion guards the sum with a NaN where the maximum was not clamped.
  // It may also set the sum of an empty row to 0.
  for (arith::SelectOp guard; (guard = value.getDefiningOp<arith::SelectOp>());
       value = guard.getFalseValue())
    if (!matchPattern(guard.getTrueValue(), m_NaNFloat()) &&
        !isConstant(guard.getTrueValue(), 0))
      return false;
  if (auto sum = value.getDefiningOp<SumOp>())
    return matchShiftedExp(sum.getValue()).has_value();
  auto online = value.getDefiningOp<OnlineSumOp>();
  return online && online.getSum() == value && !online.getWeight();
}

std::optional<LogProbability> softmax::matchLogProbability(Value value) {
  auto difference = value.getDefiningOp<arith::SubFOp>();
  if (!difference)
    return std::nullopt;
  std::optional<Shift> shift = matchShift(difference.getLhs());
  Value rest = difference.getRhs();
  // A logsumexp replaces its logarithm by 0 where the maximum is +inf.
  if (auto guard = rest.getDefiningOp<arith::SelectOp>()) {
    auto test = guard.getCondition().getDefiningOp<arith::CmpFOp>();
    if (test && test.getPredicate() == arith::CmpFPredicate::OEQ &&
        isConstant(test.getRhs(), kInfinity) && shift &&
        test.getLhs() == shift->pivot)
      rest = guard.getFalseValue();
  }
  auto log = rest.getDefiningOp<math::LogOp>();
  if (!shift || !log || !isNormalizer(log.getOperand()))
    return std::nullopt;
  return LogProbability{*shift, log.getOperand()};
}
