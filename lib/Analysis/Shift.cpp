#include "softmax/Analysis/Shift.h"

#include "mlir/IR/Matchers.h"
#include "softmax/Support/Float.h"

using namespace mlir;
using namespace mlir::softmax;

std::optional<Shift> softmax::matchShift(Value value) {
  auto op = value.getDefiningOp<ShiftOp>();
  if (!op)
    return std::nullopt;
  return Shift{op.getScore(), ShiftOp::findMax(op.getScore(), op.getPivot()),
               op.getPivot(), op.getRate()};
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
  if (auto sum = value.getDefiningOp<SumOp>()) {
    auto widened = sum.getValue().getDefiningOp<arith::ExtFOp>();
    return matchShiftedExp(widened ? widened.getIn() : sum.getValue())
        .has_value();
  }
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
