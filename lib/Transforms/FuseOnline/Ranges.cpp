#include "Ranges.h"

#include "softmax/Support/Float.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace mlir::softmax;

/// How many ops deep a value is looked into.
constexpr unsigned kLevels = 6;

/// A logarithm of an f32 is no larger.
constexpr double kModerate = 128;

std::optional<Shift> softmax::findExponential(Value value) {
  for (arith::DivFOp quotient;
       (quotient = value.getDefiningOp<arith::DivFOp>()) &&
       isNormalizer(quotient.getRhs());)
    value = quotient.getLhs();
  if (std::optional<Shift> shift = matchShiftedExp(value))
    return shift;
  auto exp = value.getDefiningOp<math::ExpOp>();
  std::optional<LogProbability> log =
      exp ? matchLogProbability(exp.getOperand()) : std::nullopt;
  return log ? std::optional(log->shift) : std::nullopt;
}

static void collectExponentials(Value value, Shifts &exponentials,
                                unsigned levels) {
  Operation *op = value.getDefiningOp();
  if (std::optional<Shift> shift = findExponential(value))
    exponentials.push_back(*shift);
  else if (levels > 0 && isa_and_present<arith::MulFOp, arith::NegFOp>(op))
    for (Value operand : op->getOperands())
      collectExponentials(operand, exponentials, levels - 1);
}

void softmax::collectExponentials(Value value, Shifts &exponentials) {
  ::collectExponentials(value, exponentials, kLevels);
}

bool softmax::isLogarithm(Value value) {
  auto guard = value.getDefiningOp<arith::SelectOp>();
  return (guard ? guard.getFalseValue() : value).getDefiningOp<math::LogOp>();
}

static std::optional<Shift> findShift(Value value) {
  std::optional<LogProbability> log = matchLogProbability(value);
  return log ? log->shift : matchShift(value);
}

bool softmax::isNonPositive(Value value) {
  return findShift(value).has_value();
}

static bool isModerate(Value value, ArrayRef<Shift> exponentials,
                       unsigned levels) {
  if (std::optional<double> number = getConstant(value))
    return std::abs(*number) <= kModerate;
  if (findExponential(value))
    return true;
  if (std::optional<Shift> shift = findShift(value))
    return llvm::any_of(exponentials, [&](const Shift &exponential) {
      return isOwn(*shift, exponential);
    });
  Operation *op = value.getDefiningOp();
  if (!op || levels == 0)
    return false;
  auto all = [&](ValueRange operands, ArrayRef<Shift> under) {
    return llvm::all_of(operands, [&](Value operand) {
      return isModerate(operand, under, levels - 1);
    });
  };
  return TypeSwitch<Operation *, bool>(op)
      .Case<math::LogOp, math::Log1pOp, math::TanhOp>([](auto) { return true; })
      .Case([](arith::UIToFPOp cast) {
        return cast.getIn().getType().isInteger(1);
      })
      .Case<arith::AddFOp, arith::SubFOp, arith::NegFOp, arith::ExtFOp>(
          [&](auto) { return all(op->getOperands(), exponentials); })
      .Case([&](arith::SelectOp) {
        return all(op->getOperands().drop_front(), exponentials);
      })
      .Case([&](arith::MulFOp) {
        Shifts under(exponentials);
        collectExponentials(value, under);
        return all(op->getOperands(), under);
      })
      .Case([&](arith::DivFOp quotient) {
        Value divisor = quotient.getRhs();
        return (isNormalizer(divisor) ||
                std::abs(getConstant(divisor).value_or(0)) >= 1 / kModerate) &&
               all(quotient.getLhs(), exponentials);
      })
      .Default(false);
}

bool softmax::isModerate(Value value, ArrayRef<Shift> exponentials) {
  return ::isModerate(value, exponentials, kLevels);
}
