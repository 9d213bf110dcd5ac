// Logarithms of scaled values, and softmaxes that are stable already.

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

/// If `value` is a softmax that was written stable: the form that this pass
/// would give it, which needs no guard for a row of -inf. Else null.
static Value emitPivotedSoftmax(ImplicitLocOpBuilder &b, Value value) {
  auto [difference, total] = matchStableSoftmax(value);
  auto sum = total ? total.getDefiningOp<SumOp>() : nullptr;
  std::optional<Shift> shift = sum ? matchShift(difference) : std::nullopt;
  if (!shift || shift != matchShiftedExp(sum.getValue()) ||
      total.getType() != value.getType())
    return nullptr;
  FloatBuilder f(b);
  Value pivot =
      shift->isClamped() ? shift->pivot : PivotOp::create(b, shift->max);
  Value e = f.exp(ShiftOp::create(b, shift->score, pivot, shift->rate));
  return f.div(e, SumOp::create(b, e));
}

bool Stabilizer::normalizeSoftmax(Value value) {
  Value pivoted = emitPivotedSoftmax(b, value);
  if (!pivoted)
    return false;
  auto [shift, total] = matchStableSoftmax(pivoted);
  forms[replace(value, pivoted)] = {
      {.below = {total}, .exponent = exponents.split(shift), .summed = true}};
  return true;
}

/// A maximum of +inf makes the shifted sum NaN, but the logarithm is +inf.
Value Stabilizer::guardOverflow(Value offset, Value rest) {
  Value overflowed = f.equals(offset, kInfinity);
  return f.select(overflowed, f.like(rest, 0), rest);
}

/// The logarithm of a stable softmax, or of a quotient of two, in the form that
/// fusion knows. Null for any other value.
Value Stabilizer::takeLogOfStable(Value value) {
  if (auto [shift, total] = matchStableSoftmax(value); shift)
    return exponents.subtract(shift, f.log(total));
  auto term = lookup(value);
  if (term.size() != 1 || term[0].above.size() != 1 ||
      term[0].below.size() != 1 || !term[0].conditions.empty() ||
      !isNormalizer(term[0].above[0]) || !isNormalizer(term[0].below[0]))
    return nullptr;
  Pairing pairing = exponents.pair(term[0].exponent);
  if (pairing.differences.size() != 2 || !pairing.rest.empty() ||
      pairing.differences[0].times != 1 || pairing.differences[1].times != -1)
    return nullptr;
  auto emitSide = [&](const Pairing::Difference &own, Value total) {
    Value shift = exponents.emitDifference(own.small, own.large);
    return exponents.subtract(shift, f.log(total));
  };
  Value first = emitSide(pairing.differences[0], term[0].below[0]);
  return exponents.subtract(first,
                            emitSide(pairing.differences[1], term[0].above[0]));
}

/// `log(r * exp(m))` is `m + log(r)`.
Value Stabilizer::takeLog(const Term &x) {
  Term term = algebra.meetCeilings(x);
  Value offset = exponents.emit(term.exponent), result;
  Value significand = algebra.emitSignificand({term.above, term.below});
  if (!offset) {
    result = significand ? f.log(significand) : f.constant(b.getF32Type(), 0);
  } else if (term.above.empty()) {
    Value divisor = algebra.emitSignificand({term.below});
    result = exponents.subtract(offset, divisor ? f.log(divisor) : nullptr);
  } else {
    Value rest = f.log(significand);
    const Power &first = term.exponent.front();
    if (term.summed && term.below.empty())
      rest = guardOverflow(term.exponent.size() == 1 && first.times > 0
                               ? first.symbol.value
                               : offset,
                           rest);
    result = exponents.add(offset, rest);
    if (term.conditions.empty())
      logarithms[result] = {term.exponent, rest};
  }
  for (const Condition &condition : term.conditions)
    result =
        exponents.mask({result}, condition.condition, condition.holds).value;
  return result;
}

/// The logarithm of a sum, where that can stand for it: the program takes it
/// anyway, and the scores have been rounded as it would be.
Value Stabilizer::findLogarithm(Value value, const Term &x) {
  auto pivot = x.exponent.size() == 1
                   ? x.exponent.front().symbol.value.getDefiningOp<PivotOp>()
                   : nullptr;
  Value score = pivot ? ShiftOp::findScore(pivot.getMax()) : nullptr;
  bool isRounded = score && (score.getDefiningOp<arith::AddFOp>() ||
                             magnitudes.get(score).isRounded);
  return isRounded && magnitudes.get(value).bounds.low >= 0
             ? takenLogs.lookup(stripCasts(value))
             : nullptr;
}

void Stabilizer::visitLog(Operation *log, bool isHazard) {
  Value value = log->getResult(0), operand = log->getOperand(0);
  if (!hasForm(operand))
    return;
  if (isa<math::Log1pOp>(log)) {
    Value result = value;
    if (isHazard) {
      Value large = takeLog(algebra.align(algebra.add(lookup(operand), {{}})));
      Value near = f.convert(operand, large.getType());
      Value isNear = f.compare(FloatBuilder::Compare::OLT, near, 1);
      result = replace(value, f.select(isNear, f.log1p(near), large));
    }
    if (magnitudes.get(value).isAtRisk())
      forms[result] =
          keepTiny(isHazard ? result : b.clone(*log)->getResult(0), operand);
    return;
  }
  if (!isHazard && !isRawSum(operand))
    return;
  bool isSoftmax = static_cast<bool>(matchStableSoftmax(operand).first);
  Value result = takeLogOfStable(operand);
  if (result && !(isSoftmax && balanced.contains(stripCasts(operand))))
    remarks.emplace_back(log->getLoc(),
                         "rewrote the logarithm of a softmax as a difference");
  result = result ? result : takeLog(lookupTerm(operand));
  if (isa<math::LogOp>(log))
    takenLogs[stripCasts(operand)] = result;
  else
    result =
        exponents.times(result, isa<math::Log2Op>(log) ? std::numbers::log2e
                                                       : std::numbers::log10e);
  replace(value, result);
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
      return {{{exponents.peel(negated.getOperand()), -1}}};
    return {exponents.split(value)};
  };
  Logarithm x = split(inner->getOperand(0)), y = split(inner->getOperand(1));
  bool adds = isa<arith::AddFOp>(inner);
  Exponent joint = x.offset;
  joint.add(y.offset, adds ? 1 : -1);
  bool cancels = llvm::any_of(y.offset, [&](const Power &power) {
    return x.offset.count(power.symbol) * power.times * (adds ? 1 : -1) < 0;
  });
  // A shift that is added back leaves a plain logsumexp.
  if (cancels && adds && joint.size() == 1 && joint[0].times == 1) {
    Value rest =
        guardOverflow(joint[0].symbol.value, exponents.add(x.rest, y.rest));
    Value total = exponents.add(exponents.emit(joint), rest);
    logarithms[replace(inner->getResult(0), total)] = {joint, rest};
    return;
  }
  auto has = [&](double sign) {
    return llvm::any_of(
        joint, [&](const Power &power) { return power.times * sign > 0; });
  };
  if (!cancels && !(has(1) && has(-1)))
    return;
  Value result = exponents.emit(joint);
  if (adds || x.rest)
    result = exponents.add(result, adds ? exponents.add(x.rest, y.rest)
                                        : exponents.subtract(x.rest, y.rest));
  else
    result = exponents.subtract(result, y.rest);
  // It is infinite wherever the score is.
  Magnitude magnitude = magnitudes.get(inner->getResult(0));
  magnitude.isLogarithmic = true;
  magnitudes.set(inner->getResult(0), magnitude);
  replace(inner->getResult(0), result);
}
