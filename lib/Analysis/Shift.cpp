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

std::optional<Shift> softmax::matchShift(Value value) {
  auto difference = value.getDefiningOp<arith::SubFOp>();
  if (!difference)
    return std::nullopt;
  Value max = stripClamp(difference.getRhs());
  if (getMaximized(max) != difference.getLhs())
    return std::nullopt;
  return Shift{difference.getLhs(), max, difference.getRhs()};
}

std::optional<Shift> softmax::matchShiftedExp(Value value) {
  auto exp = value.getDefiningOp<math::ExpOp>();
  return exp ? matchShift(exp.getOperand()) : std::nullopt;
}

bool softmax::isNormalizer(Value value) {
  // Fusion guards the sum with a NaN where the maximum was not clamped.
  if (auto guard = value.getDefiningOp<arith::SelectOp>())
    if (matchPattern(guard.getTrueValue(), m_NaNFloat()))
      value = guard.getFalseValue();
  if (auto sum = value.getDefiningOp<SumOp>())
    return matchShiftedExp(sum.getValue()).has_value();
  auto online = value.getDefiningOp<OnlineSumOp>();
  return online && online.getSum() == value && !online.getWeight();
}
