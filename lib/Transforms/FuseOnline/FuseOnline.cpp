// --softmax-fuse-online: a maximum and the sums shifted by it, in one sweep.
//
// A summand is multiplied out into terms of the form
// `weight * exp(s - m) * (t - n) * ...`. Each becomes one online reduction, and
// what is the same along the row moves out of it.
//
// The result must be right wherever the sum is as written. So a step that could
// cancel is not taken, and a sum that could overflow where the written one does
// not has a second, scaled-down form to fall back on.

#include "../Roundings.h"
#include "../Tidy.h"
#include "Labels.h"
#include "Ranges.h"
#include "softmax/Analysis/Deep.h"
#include "softmax/Analysis/Sweeps.h"
#include "softmax/Dialect/Forms.h"
#include "softmax/Dialect/Linearity.h"
#include "softmax/Support/Float.h"
#include "softmax/Support/Remark.h"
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
  /// How many of `pending` it does not cover, and whether it covers a weight.
  size_t unguarded = 0;
  bool hidesWeight = false;
  /// Factors that have yet to be taken apart.
  SmallVector<Value> pending;
  /// How many factors may have any size, and would be multiplied in another
  /// order than as written.
  unsigned unbounded = 0;
  /// Whether its shifts are those of log-probabilities, and so need only an
  /// absolute accuracy.
  bool isLogarithmic = false;

  /// Whether only `pending` is left under the sum.
  bool isBare() const { return !exponential && factors.empty() && !weight; }
};

/// A sum, and that times a tiny power of two. The second is computed so that
/// it stays in range where the first may not.
struct Total {
  Value plain, reduced;

  explicit operator bool() const { return static_cast<bool>(plain); }
  Total map(function_ref<Value(Value)> step) const {
    if (!plain)
      return {};
    Value first = step(plain);
    return {first, step(reduced)};
  }
};

/// Rewrites one sum so that it needs one sweep fewer. Each step gives the sum
/// of a term, or null if there is no such form; what it emitted is then left
/// dead.
class Fuser {
public:
  Fuser(RowsOp op, SumOp sum)
      : op(op), sum(sum), variation(op), b(sum.getLoc(), sum), f(b),
        depth(variation.getDepth(sum) - 1),
        ofValues(variation.variesOnSide(sum)),
        reduction(sum.getType().isF64() ? 0x1p-512 : 0x1p-64) {}

  LogicalResult run();

private:
  bool isEarly(Value value) const { return variation.getDepth(value) < depth; }
  bool isNow(const std::optional<Shift> &shift) const {
    return shift && variation.getDepth(shift->max) == depth &&
           (!shift->rate ||
            (isEarly(shift->rate) && !variation.variesInRow(shift->rate)));
  }
  bool holdsSum(Value value, unsigned levels = 4) const;
  bool maySplit(const Term &term, Operation *addition) const;

  Total expand(Term term);
  Total expandWith(Term term, ValueRange factors);
  Total applyFactor(Term term, Value factor, bool divides,
                    ValueRange rest = {});
  Total expandSum(Term term, Operation *addition);
  Total expandSelect(Term term, arith::SelectOp select);
  Total emitTotal(Term term);
  Total emitSumOfValues(const Term &term);
  Value emitReduction(const Term &term);
  Value emitOnlineSum(const Shift &shift, Value weight);
  Total emitGuards(Total total);
  Value emitInRange(Total total);
  Value emitIsEmpty();
  Value times(Value value, double number) {
    return f.mul(value, f.like(value, number));
  }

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
  /// What a reduced total is multiplied by.
  double reduction;
  /// No formula worth fusing takes more steps than this.
  unsigned budget = 200;
  bool hoisted = false;
  /// Whether the plain total may overflow where the sum as written does not.
  bool mayOverflow = false;
  /// What undoes the headroom of a sum of values.
  Value restore;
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

Total Fuser::expandWith(Term term, ValueRange factors) {
  llvm::append_range(term.pending, factors);
  return expand(std::move(term));
}

/// The sum of `term * rest`, times or over a factor that is not taken apart.
Total Fuser::applyFactor(Term term, Value factor, bool divides,
                         ValueRange rest) {
  bool isNormal = divides && isNormalizer(factor);
  bool isUnbounded = divides ? !isNormal : !isModerate(factor);
  factor = f.convert(factor, sum.getType());
  auto apply = [&](Value value) {
    return divides ? f.div(value, factor) : f.mul(value, factor);
  };
  // A mask may be hiding a NaN, so factors stay behind it where they can.
  if (variation.variesInRow(factor) || (term.mask && isEarly(factor))) {
    if (!isEarly(factor))
      return {};
    term.unbounded += isUnbounded;
    term.hidesWeight |= term.guard && term.pending.size() >= term.unguarded;
    term.weight = term.weight || divides
                      ? apply(term.weight ? term.weight : f.like(factor, 1))
                      : factor;
    return expandWith(std::move(term), rest);
  }
  hoisted = true;
  mayOverflow |= !isNormal && !isLogarithm(factor) && !isConstant(factor, -1);
  // A factor of the whole term is the last one as written, too.
  bool isLast = term.isBare() && term.pending.size() + rest.size() == 1;
  term.unbounded += isUnbounded && !isLast;
  bool masked = static_cast<bool>(term.mask);
  return expandWith(std::move(term), rest).map([&](Value total) {
    Value result = apply(total), isZero = masked ? f.equals(total, 0) : nullptr;
    return masked ? f.select(isZero, total, result) : result;
  });
}

/// Whether the sums of the two operands cancel no worse than the operands do.
/// Two logits of -1e9 have the difference 0, and would swamp both sums.
bool Fuser::maySplit(const Term &term, Operation *addition) const {
  ValueRange operands = addition->getOperands();
  auto waits = [&](Value operand) {
    return !isEarly(operand) && !variation.variesInRow(operand) &&
           !isLogarithm(operand);
  };
  if (ofValues || llvm::any_of(operands, waits) ||
      llvm::any_of(term.pending, [&](Value other) { return holdsSum(other); }))
    return false;
  if (isa<arith::AddFOp>(addition) && llvm::all_of(operands, isNonPositive))
    return true;
  Shifts exponentials;
  if (term.exponential)
    exponentials.push_back(*term.exponential);
  for (Value other : term.pending)
    collectExponentials(other, exponentials);
  return llvm::any_of(operands, [&](Value operand) {
    return isModerate(operand, exponentials);
  });
}

Total Fuser::expandSum(Term term, Operation *addition) {
  if (!maySplit(term, addition))
    return {};
  term.isLogarithmic |= matchLogProbability(addition->getResult(0)).has_value();
  Total x = expandWith(term, addition->getOperand(0));
  Total y = x ? expandWith(term, addition->getOperand(1)) : x;
  if (!y)
    return {};
  auto join = [&](Value lhs, Value rhs) {
    return isa<arith::AddFOp>(addition) ? f.add(lhs, rhs) : f.sub(lhs, rhs);
  };
  Value plain = join(x.plain, y.plain);
  return {plain, join(x.reduced, y.reduced)};
}

Total Fuser::expandSelect(Term term, arith::SelectOp select) {
  bool keepsTrue = isConstant(select.getFalseValue(), 0);
  if (!keepsTrue && !isConstant(select.getTrueValue(), 0))
    return {};
  Value condition = select.getCondition(),
        kept = select->getOperand(keepsTrue ? 1 : 2);
  if (ofValues && !variation.variesInRow(condition)) {
    Total whole = expandWith(std::move(term), kept);
    Value zero = f.like(sum, 0);
    return whole.map([&](Value total) {
      return f.select(condition, keepsTrue ? total : zero,
                      keepsTrue ? zero : total);
    });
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
    return {};
  term.guard = findExponential(test.getLhs());
  term.unguarded = term.pending.size();
  return term.guard ? expandWith(std::move(term), kept) : Total();
}

Total Fuser::expand(Term term) {
  if (budget == 0)
    return {};
  --budget;
  if (term.pending.empty())
    return emitTotal(std::move(term));
  Value value = term.pending.pop_back_val();
  if (term.pending.size() < term.unguarded)
    term.unguarded = std::numeric_limits<size_t>::max();
  if (isEarly(value) || !variation.variesInRow(value))
    return applyFactor(std::move(term), value, /*divides=*/false);

  if (std::optional<Shift> shift = matchShift(value); isNow(shift)) {
    term.factors.push_back(*shift);
    mayOverflow |= shift->rate && getConstant(shift->rate).value_or(0) < 1;
    return expand(std::move(term)).map([&](Value total) {
      return f.scale(total, shift->rate);
    });
  }
  return TypeSwitch<Operation *, Total>(value.getDefiningOp())
      .Case([&](math::ExpOp exp) -> Total {
        std::optional<Shift> shift = findExponential(exp);
        if (term.exponential || !isNow(shift) || exp.getType() != sum.getType())
          return {};
        term.exponential = shift;
        std::optional<LogProbability> log =
            matchLogProbability(exp.getOperand());
        return log ? applyFactor(term, log->normalizer, /*divides=*/true)
                   : expand(term);
      })
      .Case([&](arith::MulFOp product) {
        // A factor per row is taken first, while it may be the last as written.
        Value lhs = product.getLhs(), rhs = product.getRhs();
        if (!variation.variesInRow(lhs))
          std::swap(lhs, rhs);
        return expandWith(term, {lhs, rhs});
      })
      .Case([&](arith::DivFOp quotient) {
        return applyFactor(term, quotient.getRhs(), /*divides=*/true,
                           quotient.getLhs());
      })
      .Case<arith::ExtFOp, arith::TruncFOp>([&](auto cast) {
        Value source = cast.getIn();
        return ofValues && !isDeliberate(cast) &&
                       (sum.getType().isF64() || !source.getType().isF64())
                   ? expandWith(term, source)
                   : Total();
      })
      .Case([&](arith::NegFOp negated) {
        return expandWith(term, negated.getOperand()).map([&](Value total) {
          return f.neg(total);
        });
      })
      .Case<arith::AddFOp, arith::SubFOp>(
          [&](auto addition) { return expandSum(term, addition); })
      .Case([&](arith::SelectOp select) { return expandSelect(term, select); })
      .Default(Total());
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

/// Whether a multiple of the values is an f16, or 0.
static bool isHalf(Value weight, const Variation &variation) {
  Multiple multiple(weight,
                    [&](Value part) {
                      return variation.variesInRow(part) &&
                             variation.variesOnSide(part);
                    },
                    {LinearStep::Kind::Widen, LinearStep::Kind::Mask});
  return multiple.core.getType().isF16();
}

/// A second product of matrices would double the cost, so the one is scaled.
Total Fuser::emitSumOfValues(const Term &term) {
  if (!term.exponential || !term.weight)
    return {};
  Value weight = term.mask ? f.select(term.mask, term.weight, f.like(sum, 0))
                           : term.weight;
  if (!isHalf(weight, variation)) {
    Value length = op.getStaticWidth() >= 0
                       ? arith::ConstantIndexOp::create(b, op.getStaticWidth())
                       : Value(SizeOp::create(b, op.getAxes().front()));
    weight = f.mul(weight, HeadroomOp::create(b, sum.getType(), length));
    restore = HeadroomOp::create(b, sum.getType(), length, /*inverse=*/true);
  }
  Value total = emitOnlineSum(*term.exponential, weight);
  return {total, total};
}

Total Fuser::emitTotal(Term term) {
  // Only a moment lets an exponential of 0 win over the rest of its term.
  if (term.factors.size() > (ofValues ? 0 : kMaxMomentFactors) ||
      (term.guard && (term.guard != term.exponential ||
                      (term.hidesWeight && term.factors.empty()))))
    return {};
  // (p * x) * x is 0 for a masked x, whose square overflows.
  if (!ofValues && term.weight && term.unbounded > 1)
    return {};
  for (const Shift &factor : term.factors)
    shifts.emplace_back(factor, term.mask);
  if (term.exponential)
    shifts.emplace_back(*term.exponential, term.mask);
  if (ofValues)
    return emitSumOfValues(term);

  bool isBounded =
      (!term.weight || isModerate(term.weight)) &&
      llvm::all_of(term.factors, [&](const Shift &factor) {
        return term.exponential && isOwn(factor, *term.exponential) &&
               (!factor.rate || getConstant(factor.rate) >= 0x1p-12);
      });
  Value plain = emitReduction(term);
  if (isBounded)
    return {plain, times(plain, reduction)};
  // The exponentials add up to far more than 1, and those of a masked chunk
  // are 1 until a larger maximum is found.
  mayOverflow |= term.exponential.has_value();
  bool needsOnlyOne = term.exponential && !term.weight && term.isLogarithmic;
  term.weight =
      term.weight ? times(term.weight, reduction) : f.like(sum, reduction);
  Value reduced = emitReduction(term);
  return {needsOnlyOne ? times(reduced, 1 / reduction) : plain, reduced};
}

Value Fuser::emitInRange(Total total) {
  if (ofValues)
    return restore ? f.mul(total.plain, restore) : total.plain;
  if (!mayOverflow)
    return total.plain;
  Value isFinite =
      f.compare(FloatBuilder::Compare::OLT, f.abs(total.plain), kInfinity);
  return f.select(isFinite, total.plain, times(total.reduced, 1 / reduction));
}

/// Emits whether the rows are empty, or returns null if they never are.
Value Fuser::emitIsEmpty() {
  if (op.getStaticWidth() > 0)
    return nullptr;
  return f.equals(emitCount(b, op.getAxes(), sum.getType()), 0);
}

/// Gives the rows that the fused form would not see as special their result.
Total Fuser::emitGuards(Total total) {
  auto guard = [&](Value condition, double number) {
    Value special = f.like(sum, number);
    total = total.map([&](Value x) { return f.select(condition, special, x); });
  };
  // As written, a row of -inf computes `-inf - -inf`, unless a mask hides it
  // all.
  SetVector<std::pair<Value, Value>> unclamped;
  for (auto [shift, mask] : shifts)
    if (!shift.isClamped())
      unclamped.insert({shift.max, mask});
  for (auto [max, mask] : unclamped) {
    Value invalid = f.equals(max, -kInfinity);
    if (mask) {
      Value one = f.like(sum, 1),
            kept = SumOp::create(b, f.select(mask, one, f.like(one, 0)));
      invalid = arith::AndIOp::create(
          b, invalid, f.compare(FloatBuilder::Compare::OGT, kept, 0));
    }
    guard(invalid, NAN);
  }
  if (Value empty = hoisted || !unclamped.empty() ? emitIsEmpty() : nullptr)
    guard(empty, 0);
  return total;
}

LogicalResult Fuser::run() {
  Total total = depth > 0 ? expandWith({}, sum.getValue()) : Total();
  if (!total || shifts.empty())
    return failure();
  total = emitGuards(total);
  // A weighted mean is in range, though the sum that stabilizing has made its
  // numerator may not be.
  for (Operation *user : llvm::to_vector(sum->getUsers())) {
    auto mean = dyn_cast<arith::DivFOp>(user);
    if (!(mayOverflow || restore) || !mean || mean.getRhs() == sum ||
        !isNormalizer(mean.getRhs()))
      continue;
    OpBuilder::InsertionGuard keep(b);
    b.setInsertionPoint(mean);
    mean.replaceAllUsesWith(emitInRange(
        total.map([&](Value x) { return f.div(x, mean.getRhs()); })));
  }
  sum.replaceAllUsesWith(emitInRange(total));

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
      // The plain schedule gains nothing from fewer sweeps.
      if (getForm(op) == Form::General && !Deep::matchProduct(op))
        return;
      tidyBody(op);
      markDeliberateRoundings(op);
      unsigned before = countSweeps(op), fused = 0;
      foldLabelTests(op);
      tidyBody(op);
      for (SumOp sum : llvm::to_vector(op.getOps<SumOp>()))
        fused += succeeded(Fuser(op, sum).run());
      tidyBody(op);
      if (fused)
        explain("FuseOnline", op.getLoc(),
                "fused the maximum and " + Twine(fused) +
                    (fused == 1 ? " sum" : " sums") +
                    " into online form: sweeps of the row go from " +
                    Twine(before) + " to " + Twine(countSweeps(op)),
                remarks);
    });
  }
};
} // namespace
