// --softmax-fuse-online: a maximum and the sums shifted by it, in one sweep.
//
// A summand is multiplied out into terms of the form
// `weight * exp(s - m) * (t - n) * ...`. Each becomes one online reduction, and
// what is the same along the row moves out of it.

#include "Common/Tidy.h"
#include "softmax/Analysis/Shift.h"
#include "softmax/Analysis/Sweeps.h"
#include "softmax/Support/Float.h"
#include "softmax/Transforms/Passes.h"
#include "llvm/ADT/TypeSwitch.h"

namespace mlir::softmax {
#define GEN_PASS_DEF_FUSEONLINEPASS
#include "softmax/Transforms/Passes.h.inc"
} // namespace mlir::softmax

using namespace mlir;
using namespace mlir::softmax;

namespace {

/// The factors of one term that stay under the sum.
struct Term {
  std::optional<Shift> exponential;
  SmallVector<Shift, 1> factors;
  Value weight, mask;
  /// An exponential that makes the term 0 where it is 0 itself.
  std::optional<Shift> guard;
  /// Factors that have yet to be taken apart.
  SmallVector<Value> pending;
};

/// Rewrites one sum so that it needs one sweep fewer. Each step gives the sum
/// of a term, or null if there is no such form; what it emitted is then left
/// dead.
class Fuser {
public:
  Fuser(RowsOp op, SumOp sum)
      : op(op), sum(sum), variation(op), b(sum.getLoc(), sum), f(b),
        depth(variation.getDepth(sum) - 1),
        ofValues(variation.variesOnSide(sum)) {}

  LogicalResult run();

private:
  bool isEarly(Value value) const { return variation.getDepth(value) < depth; }
  bool isNow(const std::optional<Shift> &shift) const {
    return shift && variation.getDepth(shift->max) == depth &&
           (!shift->rate ||
            (isEarly(shift->rate) && !variation.variesInRow(shift->rate)));
  }
  bool holdsSum(Value value, unsigned levels = 4) const;
  std::optional<Shift> findExponential(Value value, unsigned levels = 4) const;

  Value expand(Term term);
  Value expandWith(Term term, ValueRange factors);
  Value applyFactor(Term term, Value factor, bool divides,
                    ValueRange rest = {});
  Value expandSum(const Term &term, Operation *addition);
  Value expandSelect(Term term, arith::SelectOp select);
  Value emitReduction(const Term &term);
  Value emitOnlineSum(const Shift &shift, Value weight);
  Value emitIsEmpty();

  RowsOp op;
  SumOp sum;
  Variation variation;
  ImplicitLocOpBuilder b;
  FloatBuilder f;
  /// The depth of the maxima that the sum waits for.
  unsigned depth;
  /// Whether the sum is one of values, as in rule (A4). It must stay one
  /// product of matrices, whose factors may be rounded or not.
  bool ofValues;
  /// No formula worth fusing takes more steps than this.
  unsigned budget = 200;
  bool hoisted = false;
  /// Each shift that was fused, and the mask of its term.
  SmallVector<std::pair<Shift, Value>> shifts;
  /// Maxima, and the online sums that can stand in for them.
  SmallVector<std::pair<MaxOp, OnlineSumOp>> standIns;
};

} // namespace

/// Whether multiplying `value` out gives several terms.
bool Fuser::holdsSum(Value value, unsigned levels) const {
  if (isEarly(value) || !variation.variesInRow(value) || matchShift(value) ||
      matchShiftedExp(value))
    return false;
  Operation *owner = value.getDefiningOp();
  if (isa<math::ExpOp, arith::CmpFOp>(owner))
    return false;
  return levels == 0 || isa<arith::AddFOp, arith::SubFOp>(owner) ||
         llvm::any_of(owner->getOperands(), [&](Value operand) {
           return holdsSum(operand, levels - 1);
         });
}

/// The exponential that `value` is a multiple of, by factors per row.
std::optional<Shift> Fuser::findExponential(Value value,
                                            unsigned levels) const {
  if (std::optional<Shift> shift = matchShiftedExp(value))
    return shift;
  Operation *owner = value.getDefiningOp();
  if (auto exp = dyn_cast_if_present<math::ExpOp>(owner))
    if (std::optional<LogProbability> log =
            matchLogProbability(exp.getOperand()))
      return log->shift;
  if (levels == 0 || !isa_and_present<arith::DivFOp>(owner) ||
      !isNormalizer(owner->getOperand(1)))
    return std::nullopt;
  return findExponential(owner->getOperand(0), levels - 1);
}

Value Fuser::expandWith(Term term, ValueRange factors) {
  llvm::append_range(term.pending, factors);
  return expand(std::move(term));
}

/// The sum of `term * rest`, times or over a factor that is not taken apart.
Value Fuser::applyFactor(Term term, Value factor, bool divides,
                         ValueRange rest) {
  factor = f.convert(factor, sum.getType());
  auto apply = [&](Value value) {
    return divides ? f.div(value, factor) : f.mul(value, factor);
  };
  // A mask may be hiding a NaN, so factors stay behind it where they can.
  if (variation.variesInRow(factor) || (term.mask && isEarly(factor))) {
    if (!isEarly(factor))
      return nullptr;
    term.weight = term.weight || divides
                      ? apply(term.weight ? term.weight : f.like(factor, 1))
                      : factor;
    return expandWith(std::move(term), rest);
  }
  hoisted = true;
  bool masked = static_cast<bool>(term.mask);
  Value total = expandWith(std::move(term), rest);
  if (!total)
    return nullptr;
  Value result = apply(total), isZero = masked ? f.equals(total, 0) : nullptr;
  return masked ? f.select(isZero, total, result) : result;
}

/// Only where that cancels no worse than the formula as written: there is no
/// product of two sums, and what waits for the row is a logarithm.
Value Fuser::expandSum(const Term &term, Operation *addition) {
  if (ofValues ||
      llvm::any_of(term.pending, [&](Value other) { return holdsSum(other); }))
    return nullptr;
  SmallVector<Value, 2> parts;
  for (Value operand : addition->getOperands()) {
    auto guard = operand.getDefiningOp<arith::SelectOp>();
    bool isLogarithm =
        (guard ? guard.getFalseValue() : operand).getDefiningOp<math::LogOp>();
    if (!isEarly(operand) && !variation.variesInRow(operand) && !isLogarithm)
      return nullptr;
    if (!parts.emplace_back(expandWith(term, operand)))
      return nullptr;
  }
  return isa<arith::AddFOp>(addition) ? f.add(parts[0], parts[1])
                                      : f.sub(parts[0], parts[1]);
}

Value Fuser::expandSelect(Term term, arith::SelectOp select) {
  bool keepsTrue = isConstant(select.getFalseValue(), 0);
  if (!keepsTrue && !isConstant(select.getTrueValue(), 0))
    return nullptr;
  Value condition = select.getCondition(),
        kept = select->getOperand(keepsTrue ? 1 : 2);
  if (ofValues && !variation.variesInRow(condition)) {
    Value total = expandWith(std::move(term), kept), zero = f.like(sum, 0);
    return total ? f.select(condition, keepsTrue ? total : zero,
                            keepsTrue ? zero : total)
                 : nullptr;
  }
  if (isEarly(condition)) {
    if (!keepsTrue)
      condition = arith::XOrIOp::create(b, condition,
                                        arith::ConstantIntOp::create(b, 1, 1));
    term.mask =
        term.mask ? arith::AndIOp::create(b, term.mask, condition) : condition;
    return expandWith(std::move(term), kept);
  }
  // select(p == 0, 0, p * x) is how 0 * log(0) is taken as 0.
  using enum arith::CmpFPredicate;
  auto test = condition.getDefiningOp<arith::CmpFOp>();
  if (!test || term.guard || !isConstant(test.getRhs(), 0) ||
      !(keepsTrue ? llvm::is_contained({OGT, ONE, UNE}, test.getPredicate())
                  : test.getPredicate() == OEQ))
    return nullptr;
  term.guard = findExponential(test.getLhs());
  return term.guard ? expandWith(std::move(term), kept) : nullptr;
}

Value Fuser::expand(Term term) {
  if (budget == 0)
    return nullptr;
  --budget;
  if (term.pending.empty())
    return emitReduction(term);
  Value value = term.pending.pop_back_val();
  if (isEarly(value) || !variation.variesInRow(value))
    return applyFactor(std::move(term), value, /*divides=*/false);

  if (std::optional<Shift> shift = matchShift(value); isNow(shift)) {
    term.factors.push_back(*shift);
    Value total = expand(std::move(term));
    return total ? f.scale(total, shift->rate) : nullptr;
  }
  return TypeSwitch<Operation *, Value>(value.getDefiningOp())
      .Case([&](math::ExpOp exp) -> Value {
        std::optional<Shift> shift = findExponential(exp);
        if (term.exponential || !isNow(shift) || exp.getType() != sum.getType())
          return nullptr;
        term.exponential = shift;
        std::optional<LogProbability> log =
            matchLogProbability(exp.getOperand());
        return log ? applyFactor(term, log->normalizer, /*divides=*/true)
                   : expand(term);
      })
      .Case([&](arith::MulFOp product) {
        return expandWith(term, product.getOperands());
      })
      .Case([&](arith::DivFOp quotient) {
        return applyFactor(term, quotient.getRhs(), /*divides=*/true,
                           quotient.getLhs());
      })
      .Case<arith::ExtFOp, arith::TruncFOp>([&](auto cast) -> Value {
        Value source = cast.getIn();
        return ofValues && (sum.getType().isF64() || !source.getType().isF64())
                   ? expandWith(term, source)
                   : nullptr;
      })
      .Case([&](arith::NegFOp negated) -> Value {
        Value total = expandWith(term, negated.getOperand());
        return total ? f.neg(total) : nullptr;
      })
      .Case<arith::AddFOp, arith::SubFOp>(
          [&](auto addition) { return expandSum(term, addition); })
      .Case([&](arith::SelectOp select) { return expandSelect(term, select); })
      .Default(Value());
}

/// The plain sum takes the place of the maximum, whose users may come first.
Value Fuser::emitOnlineSum(const Shift &shift, Value weight) {
  auto online = OnlineSumOp::create(b, sum.getType(), sum.getType(),
                                    shift.score, shift.rate, weight);
  if (auto max = shift.max.getDefiningOp<MaxOp>(); max && !weight)
    standIns.emplace_back(max, online);
  return online.getSum();
}

Value Fuser::emitReduction(const Term &term) {
  // Only a moment lets an exponential of 0 win over the rest of its term.
  if (term.factors.size() > (ofValues ? 0 : kMaxMomentFactors) ||
      (term.guard && (term.guard != term.exponential ||
                      (term.weight && term.factors.empty()))))
    return nullptr;
  for (const Shift &factor : term.factors)
    shifts.emplace_back(factor, term.mask);
  if (term.exponential)
    shifts.emplace_back(*term.exponential, term.mask);
  if (!term.factors.empty()) {
    Shift shift = term.exponential.value_or(Shift());
    auto scores = llvm::map_to_vector(
        term.factors, [](const Shift &factor) { return factor.score; });
    return OnlineMomentOp::create(b, sum.getType(), scores, shift.score,
                                  shift.rate, term.weight, term.mask);
  }
  Value weight = term.weight;
  if (term.mask) {
    weight = weight ? weight : f.like(sum, 1);
    weight = f.select(term.mask, weight, f.like(sum, 0));
  }
  if (term.exponential)
    return emitOnlineSum(*term.exponential, weight);
  return weight ? SumOp::create(b, weight)
                : emitCount(b, op.getAxes(), sum.getType());
}

/// Emits whether the rows are empty, or returns null if they never are.
Value Fuser::emitIsEmpty() {
  if (op.getStaticWidth() > 0)
    return nullptr;
  return f.equals(emitCount(b, op.getAxes(), sum.getType()), 0);
}

LogicalResult Fuser::run() {
  Value result = depth > 0 ? expandWith({}, sum.getValue()) : nullptr;
  if (!result || shifts.empty())
    return failure();
  // As written, a row of -inf computes `-inf - -inf`, unless a mask hides it
  // all.
  SetVector<std::pair<Value, Value>> unclamped;
  for (auto [shift, mask] : shifts)
    if (!shift.isClamped())
      unclamped.insert({shift.max, mask});
  for (auto [max, mask] : unclamped) {
    Value invalid = f.equals(max, -kInfinity);
    if (mask) {
      Value one = f.like(result, 1),
            kept = SumOp::create(b, f.select(mask, one, f.like(one, 0)));
      invalid = arith::AndIOp::create(
          b, invalid, f.compare(FloatBuilder::Compare::OGT, kept, 0));
    }
    result = f.select(invalid, f.like(result, NAN), result);
  }
  if (Value empty = hoisted || !unclamped.empty() ? emitIsEmpty() : nullptr)
    result = f.select(empty, f.like(result, 0), result);
  sum.replaceAllUsesWith(result);

  for (auto [max, online] : standIns) {
    Operation *rate =
        online.getRate() ? online.getRate().getDefiningOp() : nullptr;
    if (rate && rate->getBlock() == max->getBlock() &&
        max->isBeforeInBlock(rate))
      continue;
    online->moveBefore(max);
    max.replaceAllUsesWith(online.getMax());
  }
  return success();
}

namespace {
struct FuseOnline : softmax::impl::FuseOnlinePassBase<FuseOnline> {
  using Base::Base;

  void runOnOperation() override {
    getOperation()->walk([&](RowsOp op) {
      tidyBody(op);
      unsigned before = countSweeps(op), fused = 0;
      for (SumOp sum : llvm::to_vector(op.getOps<SumOp>()))
        fused += succeeded(Fuser(op, sum).run());
      tidyBody(op);
      if (remarks && fused)
        emitRemark(op.getLoc())
            << "fused the maximum and " << fused
            << (fused == 1 ? " sum" : " sums")
            << " into online form: sweeps of "
            << "the row go from " << before << " to " << countSweeps(op);
    });
  }
};
} // namespace
