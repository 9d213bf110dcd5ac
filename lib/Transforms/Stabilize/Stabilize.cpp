// --softmax-stabilize: the max-subtraction, derived by algebra.
//
// One pass over the body writes each value that descends from an exponential as
// `numerator / denominator * exp(sum(up) - sum(down))`, without evaluating that
// exponential. A sum trades the exponents that vary along the row for their
// maximum. The new form replaces a value only where the exponents balance, or
// under a logarithm; every other use keeps the ops that were written.

#include "../Tidy.h"
#include "Stabilizer.h"
#include "softmax/Analysis/Shift.h"
#include "softmax/Dialect/Linearity.h"
#include "softmax/Transforms/Passes.h"
#include "llvm/ADT/TypeSwitch.h"

namespace mlir::softmax {
#define GEN_PASS_DEF_STABILIZEPASS
#include "softmax/Transforms/Passes.h.inc"
} // namespace mlir::softmax

using namespace mlir;
using namespace mlir::softmax;

/// Repeated squaring doubles the exponents; past this many, leave it be.
constexpr size_t kMaxExponents = 8;

Scaled Stabilizer::lookup(Value value) {
  auto found = scaled.find(stripCasts(value));
  return found == scaled.end() ? Scaled{f.widen(value)} : found->second;
}

/// The factor of `weight` that is the same for all features, or null for 1. No
/// other may reach a score, which the features share.
Value Stabilizer::findSharedFactor(Value weight) {
  if (!holdsValues(weight))
    return weight;
  Multiple multiple(weight, [&](Value part) { return holdsValues(part); });
  Value factor;
  for (const LinearStep &step : llvm::reverse(multiple.steps)) {
    if (step.kind == LinearStep::Kind::Mask) {
      Value kept = orOne(factor, step.use->get().getType()),
            zero = f.like(kept, 0);
      factor = f.select(step.other, step.holds ? kept : zero,
                        step.holds ? zero : kept);
    } else if (step.kind == LinearStep::Kind::Multiply) {
      factor = algebra.product(factor, f.widen(step.other));
    } else if (step.kind == LinearStep::Kind::Divide) {
      factor = algebra.quotient(factor, f.widen(step.other));
    }
  }
  return factor;
}

Value Stabilizer::maskScore(Value score, Value weight) {
  Value masked = f.equals(weight, 0);
  return f.select(masked, f.like(score, -kInfinity), score);
}

Value Stabilizer::evaluate(Scaled value, Type type) {
  // A masked pivot does not bound the scores whose weight is 0.
  bool masked =
      value.numerator && llvm::any_of(value.down, [&](const Exponent &pivot) {
        return maskedPairs.contains(pivot.value) ||
               (maskedPivots.contains(pivot.value) &&
                variation.variesInRow(value.numerator));
      });
  Value factor = masked ? findSharedFactor(value.numerator) : nullptr;
  if (factor && value.up.size() == 1)
    value.up[0].value = maskScore(value.up[0].value, factor);
  Value power = algebra.emitExponent(value.up, value.down);
  if (factor && value.up.size() > 1)
    power = maskScore(power, factor);
  Value top = algebra.weigh(power ? f.exp(power) : nullptr, value.numerator);
  return orOne(algebra.quotient(top, value.denominator), type);
}

/// Returns the key under which later ops find `replacement`.
Value Stabilizer::replace(Value value, Value replacement) {
  value.replaceAllUsesWith(f.convert(replacement, value.getType()));
  return stripCasts(replacement);
}

/// `v * exp(a) + w * exp(b)` is `(v * exp(a - m) + w * exp(b - m)) * exp(m)`,
/// for the larger, m, of the exponents whose weight is not 0. So it is for a
/// difference and a maximum.
std::optional<Scaled> Stabilizer::combineUnderLarger(Operation *inner) {
  Scaled x = lookup(inner->getOperand(0)), y = lookup(inner->getOperand(1));
  // The features share a score, so their weights cannot move into it.
  auto isSingle = [&](const Scaled &term) {
    return term.up.size() == 1 && term.down.empty() &&
           (!term.numerator || !variation.variesOnSide(term.numerator));
  };
  if (!isSingle(x) || !isSingle(y))
    return std::nullopt;
  const Rate *rate = x.up[0].rate == y.up[0].rate ? x.up[0].rate : nullptr;
  bool masked = false;
  auto split = [&](const Scaled &term) {
    Value score = rate ? term.up[0].value : algebra.emitExponent(term.up[0]);
    Value weight = algebra.quotient(term.numerator, term.denominator);
    if (weight && !bounded.contains(weight)) {
      score = maskScore(score, weight);
      masked = true;
    }
    return std::pair(score, weight);
  };
  auto [first, firstWeight] = split(x);
  auto [second, secondWeight] = split(y);
  f.unify(first, second);
  Value larger = f.max(first, second), pivot = f.pivot(larger);
  auto shift = [&](Value score, Value weight) {
    return algebra.product(
        f.exp(algebra.emitDifference({score, rate}, {pivot, rate})), weight);
  };
  Value total = shift(first, firstWeight);
  Value other = shift(second, secondWeight);
  bool subtracts = isa<arith::SubFOp>(inner);
  f.unify(total, other);
  if (isa<arith::MaximumFOp>(inner))
    total = f.max(total, other);
  else
    total = subtracts ? f.sub(total, other) : f.add(total, other);
  if (masked)
    maskedPairs.insert(larger);
  else if (!subtracts)
    bounded.insert(total);
  return Scaled{.numerator = total, .up = {{larger, rate}}, .summed = true};
}

/// Terms with one factor add up under it.
std::optional<Scaled> Stabilizer::add(Operation *inner) {
  Scaled x = lookup(inner->getOperand(0)), y = lookup(inner->getOperand(1));
  bool adds = isa<arith::AddFOp>(inner);
  if (x.up != y.up || x.down != y.down)
    return combineUnderLarger(inner);
  Type type = inner->getResult(0).getType();
  Value lhs = orOne(algebra.quotient(x.numerator, x.denominator), type);
  Value rhs = orOne(algebra.quotient(y.numerator, y.denominator), type);
  Value total = adds ? algebra.add(lhs, rhs) : algebra.subtract(lhs, rhs);
  return Scaled{total, nullptr, x.up, x.down, x.summed || y.summed};
}

/// `select(c, exp(s), 0)` is `exp(select(c, s, -inf))`.
std::optional<Scaled> Stabilizer::mask(arith::SelectOp select) {
  bool keepsTrue = isConstant(select.getFalseValue(), 0);
  if (!keepsTrue && !isConstant(select.getTrueValue(), 0))
    return std::nullopt;
  Scaled kept = lookup(select->getOperand(keepsTrue ? 1 : 2));
  if (kept.up.size() != 1 || !kept.down.empty() ||
      (kept.summed && !variation.variesInRow(kept.up[0].value)))
    return std::nullopt;
  auto choose = [&](Value &value, double otherwise) {
    if (!value)
      return;
    Value other = f.like(value, otherwise);
    value = f.select(select.getCondition(), keepsTrue ? value : other,
                     keepsTrue ? other : value);
  };
  choose(kept.up[0].value, -kInfinity);
  choose(kept.numerator, 0);
  choose(kept.denominator, 1);
  return kept;
}

/// A rounding is a factor near 1. It is taken as 1 where the narrow type has
/// run out of exponent.
Scaled Stabilizer::round(arith::TruncFOp cast) {
  Value exact = cast.getIn();
  Value rounded = f.convert(b.clone(*cast)->getResult(0), exact.getType());
  Value ratio = f.div(rounded, exact), one = f.like(ratio, 1);
  Value isNear =
      f.compare(FloatBuilder::Compare::OLT, f.abs(f.sub(ratio, one)), 1);
  return algebra.multiply(lookup(exact),
                          {f.widen(f.select(isNear, ratio, one))});
}

/// Whether `value`, or a multiple of it, is divided by or put under a log.
static bool normalizes(Value value) {
  SetVector<Value> multiples;
  multiples.insert(value);
  for (size_t next = 0; next < multiples.size(); ++next) {
    for (OpOperand &use : multiples[next].getUses()) {
      Operation *user = use.getOwner();
      if (isa<math::LogOp>(user) ||
          (isa<arith::DivFOp>(user) && use.getOperandNumber() == 1))
        return true;
      if (isa<arith::MulFOp, arith::NegFOp, arith::ExtFOp, arith::TruncFOp,
              math::AbsFOp>(user))
        multiples.insert(user->getResult(0));
    }
  }
  return false;
}

/// A large score with weight 0 must not push the terms that count to 0. Only a
/// weighted mean is safe with the pivot of the plain sum that it is divided by.
bool Stabilizer::needsOwnPivot(SumOp sum, const Exponent &score) {
  return !llvm::is_contained(plainScores, score) || normalizes(sum);
}

/// `sum(w * exp(s))` is `sum(w * exp(s - m)) * exp(m)`.
std::optional<Scaled> Stabilizer::sum(SumOp sum, const Scaled &term) {
  Scaled inside, outside;
  auto place = [&](Value value) -> Scaled & {
    return variation.variesInRow(value) ? inside : outside;
  };
  for (const Exponent &symbol : term.up)
    place(symbol.value).up.push_back(symbol);
  for (const Exponent &symbol : term.down)
    place(symbol.value).down.push_back(symbol);
  if (term.numerator)
    place(term.numerator).numerator = term.numerator;
  if (term.denominator)
    place(term.denominator).denominator = term.denominator;

  // An exponential that is the same along the row would cancel with its sum,
  // and so hide a score of NaN or an infinity.
  if (inside.up.empty() && inside.down.empty() && !term.summed) {
    std::swap(inside.up, outside.up);
    std::swap(inside.down, outside.down);
  }

  Value weight = algebra.quotient(inside.numerator, inside.denominator);
  bool isBounded = !weight || bounded.contains(weight);
  Scaled total{.summed = true};
  if (!inside.up.empty() || !inside.down.empty()) {
    bool isSingle = inside.up.size() == 1 && inside.down.empty();
    Exponent score =
        isSingle ? inside.up[0]
                 : Exponent{algebra.emitExponent(inside.up, inside.down)};
    expSums.push_back(sum);
    // Each feature would need a pivot of its own.
    if (holdsValues(weight) && normalizes(sum) &&
        !llvm::is_contained(plainScores, score))
      return std::nullopt;
    Value masked = !isBounded && needsOwnPivot(sum, score)
                       ? findSharedFactor(weight)
                       : nullptr;
    if (masked)
      score.value = maskScore(score.value, masked);
    if (sum.getType().isF64())
      score.value = f.convert(score.value, sum.getType());
    Value &pivot = pivotOfScore[score.value];
    if (!pivot)
      pivot = PivotOp::create(b, MaxOp::create(b, score.value));
    if (masked)
      maskedPivots.insert(pivot);
    total.up.push_back({pivot, score.rate});
    Value term = f.exp(algebra.emitDifference(score, total.up[0]));
    weight = algebra.quotient(algebra.weigh(term, inside.numerator),
                              inside.denominator);
  }
  total.numerator = SumOp::create(b, orOne(weight, sum.getType()));
  if (isBounded && !total.up.empty())
    bounded.insert(total.numerator);
  return algebra.multiply(total, outside);
}

std::optional<Scaled> Stabilizer::propagate(Operation *inner) {
  auto operand = [&](unsigned number) {
    return lookup(inner->getOperand(number));
  };
  auto multiply = [&](const Scaled &y) {
    return algebra.multiply(operand(0), y);
  };
  Type type = inner->getResult(0).getType();
  return TypeSwitch<Operation *, std::optional<Scaled>>(inner)
      .Case([&](arith::MulFOp) { return multiply(operand(1)); })
      .Case([&](arith::DivFOp) { return multiply(operand(1).invert()); })
      .Case([&](arith::NegFOp) {
        return multiply({f.widen(f.constant(type, -1))});
      })
      .Case<arith::AddFOp, arith::SubFOp>([&](auto) { return add(inner); })
      .Case([&](arith::MaximumFOp) { return combineUnderLarger(inner); })
      .Case([&](arith::SelectOp select) { return mask(select); })
      .Case([&](arith::TruncFOp cast) -> std::optional<Scaled> {
        if (balanced.contains(stripCasts(cast.getIn())))
          return std::nullopt;
        return round(cast);
      })
      .Case([&](SumOp op) { return sum(op, operand(0)); })
      .Case([&](math::AbsFOp) {
        Scaled x = operand(0);
        for (Value *part : {&x.numerator, &x.denominator})
          *part = *part ? f.abs(*part) : nullptr;
        return x;
      })
      .Default(std::nullopt);
}

/// A positive factor does not change how a sum compares with 0. Against a
/// positive constant it moves to the other side, where it may overflow.
void Stabilizer::compareWithConstant(arith::CmpFOp compare) {
  for (unsigned side : {0, 1}) {
    auto found = scaled.find(stripCasts(compare.getOperand(side)));
    double limit = getConstant(compare.getOperand(1 - side)).value_or(-1);
    if (found == scaled.end() || !found->second.summed ||
        !(limit >= 0 && limit < kInfinity))
      continue;
    const Scaled &x = found->second;
    Value own =
        orOne(algebra.quotient(x.numerator, x.denominator), b.getF32Type());
    Value other = f.like(own, limit);
    if (Value power =
            limit > 0 ? algebra.emitExponent(x.down, x.up) : nullptr) {
      other = algebra.product(f.exp(power), other);
      // It must stay above a sum of 0.
      double tiny = other.getType().isF64() ? 0x1p-1022 : 0x1p-126;
      other = f.max(other, f.like(other, tiny));
      f.unify(own, other);
    }
    compare.setOperand(side, own);
    compare.setOperand(1 - side, other);
    return;
  }
}

void Stabilizer::visit(Operation *inner) {
  b.setLoc(inner->getLoc());
  b.setInsertionPoint(inner);
  // A value is looked up without its casts, so their roundings are dropped.
  if (isa<arith::ExtFOp, arith::TruncFOp>(inner) && !isDeliberate(inner))
    return;
  if (auto log = dyn_cast<math::LogOp>(inner))
    return takeLog(log);
  if (isa<arith::DivFOp, arith::MulFOp>(inner) &&
      normalizeSoftmax(inner->getResult(0)))
    return;
  if (auto compare = dyn_cast<arith::CmpFOp>(inner))
    compareWithConstant(compare);

  auto isScaled = [&](Value value) {
    return scaled.contains(stripCasts(value));
  };
  std::optional<Scaled> result;
  if (llvm::any_of(inner->getOperands(), isScaled)) {
    if (inner->getNumResults() == 1)
      result = propagate(inner);
    if (result && result->up.size() + result->down.size() > kMaxExponents)
      result.reset();
    if (!result)
      blockers.insert(inner);
  }
  auto exp = dyn_cast<math::ExpOp>(inner);
  if (exp && !matchShiftedExp(exp))
    result = algebra.exponentiate(exp.getOperand());
  if (!result) {
    noteLostFactor(inner);
    if (isa<arith::AddFOp, arith::SubFOp>(inner))
      combineLogs(inner);
    return;
  }

  Value value = inner->getResult(0);
  if (plainTerms.contains(value) && !result->summed && !result->numerator &&
      !result->denominator && result->up.size() == 1)
    plainScores.push_back(result->up.front());
  Value stable = result->summed && result->up.size() == result->down.size()
                     ? evaluate(*result, value.getType())
                     : nullptr;
  // A multiple of the values cannot be rounded, so it waits for its sum.
  bool isBalanced =
      stable && (!holdsValues(value) || stable.getType() == value.getType());
  if (isBalanced) {
    value = replace(value, stable);
    balanced[value] = *result;
  }
  // A sum goes on with its factor, which may yet cancel exactly.
  if (!isBalanced || isa<SumOp>(inner))
    scaled[value] = *result;
}

void Stabilizer::run(bool remarks) {
  for (SumOp sum : op.getOps<SumOp>())
    plainTerms.insert(stripCasts(sum.getValue()));
  // New ops go before the one being visited, so they are not visited.
  for (Operation &inner : *op.getBody())
    visit(&inner);
  if (remarks)
    report();
}

namespace {
struct Stabilize : softmax::impl::StabilizePassBase<Stabilize> {
  using Base::Base;

  void runOnOperation() override {
    getOperation()->walk([&](RowsOp op) {
      tidyBody(op);
      markDeliberateRoundings(op);
      repairSigmoids(op, remarks);
      tidyBody(op);
      Stabilizer(op).run(remarks);
      tidyBody(op);
    });
  }
};
} // namespace
