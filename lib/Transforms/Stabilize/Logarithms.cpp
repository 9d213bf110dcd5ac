// Logarithms of sums of exponentials, and of softmaxes that are stable already.

#include "Stabilizer.h"
#include "softmax/Analysis/Shift.h"

using namespace mlir;
using namespace mlir::softmax;

/// The shift and the normalizer, if `value` is a softmax that is stable
/// already.
static std::pair<Value, Value> matchStableSoftmax(Value value) {
  Operation *op = stripCasts(value).getDefiningOp();
  if (!isa_and_present<arith::DivFOp, arith::MulFOp>(op))
    return {};
  Value term = stripCasts(op->getOperand(0)),
        total = stripCasts(op->getOperand(1));
  if (isa<arith::MulFOp>(op)) {
    if (!matchShiftedExp(term))
      std::swap(term, total);
    auto reciprocal = total.getDefiningOp<arith::DivFOp>();
    if (!reciprocal || !isConstant(reciprocal.getLhs(), 1))
      return {};
    total = stripCasts(reciprocal.getRhs());
  }
  if (!matchShiftedExp(term) || !isNormalizer(total))
    return {};
  return {term.getDefiningOp()->getOperand(0), total};
}

/// Gives a softmax that was written stable the form that this pass would give
/// it, which needs no guard for a row of -inf.
bool Stabilizer::normalizeSoftmax(Value value) {
  auto [difference, total] = matchStableSoftmax(value);
  auto sum = total ? total.getDefiningOp<SumOp>() : nullptr;
  std::optional<Shift> shift = sum ? matchShift(difference) : std::nullopt;
  if (!shift || shift != matchShiftedExp(sum.getValue()) ||
      total.getType() != value.getType())
    return false;
  Value pivot =
      shift->isClamped() ? shift->pivot : PivotOp::create(b, shift->max);
  Value e = f.exp(ShiftOp::create(b, shift->score, pivot, shift->rate));
  replace(value, f.div(e, SumOp::create(b, e)));
  return true;
}

/// `log(p / q)` is `log(p) - log(q)` for two softmaxes, which may both be 0.
bool Stabilizer::takeLogOfOdds(math::LogOp log) {
  auto odds = stripCasts(log.getOperand()).getDefiningOp<arith::DivFOp>();
  if (!odds)
    return false;
  auto [shift, total] = matchStableSoftmax(odds.getLhs());
  auto [otherShift, otherTotal] = matchStableSoftmax(odds.getRhs());
  if (!shift || !otherShift)
    return false;
  Value first = algebra.subtract(shift, f.log(total));
  Value second = algebra.subtract(otherShift, f.log(otherTotal));
  replace(log, algebra.subtract(first, second));
  repairedLogs.push_back(log.getLoc());
  return true;
}

/// `log(r * exp(m))` is `m + log(r)`.
void Stabilizer::takeLog(math::LogOp log) {
  if (takeLogOfOdds(log))
    return;
  if (auto [shift, total] = matchStableSoftmax(log.getOperand());
      shift && !balanced.contains(stripCasts(log.getOperand()))) {
    replace(log, algebra.subtract(shift, f.log(total)));
    repairedLogs.push_back(log.getLoc());
    return;
  }
  auto replaced = balanced.find(stripCasts(log.getOperand()));
  bool isBalanced = replaced != balanced.end();
  Scaled x = isBalanced ? replaced->second : lookup(log.getOperand());
  Value offset = x.summed ? algebra.emitExponent(x.up, x.down) : nullptr;
  if (!offset)
    return;
  if (!x.numerator) {
    replace(log, algebra.subtract(offset, x.denominator ? f.log(x.denominator)
                                                        : nullptr));
    return;
  }
  Value rest = f.log(algebra.quotient(x.numerator, x.denominator));
  if (!isBalanced)
    rest = guardOverflow(
        x.up.size() == 1 && x.down.empty() ? x.up[0].value : offset, rest);
  logarithms[replace(log, algebra.add(offset, rest))] = {x.up, x.down, rest};
}

/// A maximum of +inf makes the shifted sum NaN, but the logarithm is +inf.
Value Stabilizer::guardOverflow(Value offset, Value rest) {
  Value overflowed = f.equals(offset, kInfinity);
  return f.select(overflowed, f.like(rest, 0), rest);
}

/// `x - (m + r)` is `(x - m) - r`, and likewise the other way round.
void Stabilizer::combineLogs(Operation *inner) {
  auto isLogarithm = [&](Value value) {
    return logarithms.contains(stripCasts(value));
  };
  if (llvm::none_of(inner->getOperands(), isLogarithm))
    return;
  auto split = [&](Value value) -> Logarithm {
    if (isLogarithm(value))
      return logarithms.at(stripCasts(value));
    if (auto negated = value.getDefiningOp<arith::NegFOp>())
      return {.down = {algebra.peel(negated.getOperand())}};
    Scaled plain = algebra.exponentiate(value);
    return {plain.up, plain.down};
  };
  Logarithm x = split(inner->getOperand(0)), y = split(inner->getOperand(1));
  bool adds = isa<arith::AddFOp>(inner);
  Scaled other{.up = y.up, .down = y.down};
  Scaled joint = algebra.multiply({.up = x.up, .down = x.down},
                                  adds ? other : other.invert());
  bool cancels = joint.up.size() + joint.down.size() <
                 x.up.size() + x.down.size() + y.up.size() + y.down.size();
  // A shift that is added back leaves a plain logsumexp.
  if (cancels && adds && joint.up.size() == 1 && joint.down.empty()) {
    Value rest = guardOverflow(joint.up[0].value, algebra.add(x.rest, y.rest));
    Value total = algebra.add(algebra.emitExponent(joint.up[0]), rest);
    logarithms[replace(inner->getResult(0), total)] = {joint.up, {}, rest};
    return;
  }
  x.up = joint.up;
  x.down = joint.down;
  if (!cancels && (x.up.empty() || x.down.empty()))
    return;
  Value result = algebra.emitExponent(x.up, x.down);
  if (adds || x.rest)
    result = algebra.add(result, adds ? algebra.add(x.rest, y.rest)
                                      : algebra.subtract(x.rest, y.rest));
  else
    result = algebra.subtract(result, y.rest);
  replace(inner->getResult(0), result);
}
