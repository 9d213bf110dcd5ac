// From terms back to numbers, which leave the range only if their value does.

#include "Scaled.h"

#include "softmax/Analysis/Shift.h"

using namespace mlir;
using namespace mlir::softmax;
using Term = Algebra::Term;

/// An exponent that is known to be no larger leaves room for its factors.
constexpr double kModerateExponent = 40;

/// A GPU's quick division is within an exponential's error, unless its divisor
/// is huge. That by a normalizer is the generator's to arrange.
Value Algebra::divideByAll(Value value, ArrayRef<Value> factors) {
  Value divisor = multiplyAll(factors);
  value = exponents.quotient(value, divisor);
  if (divisor && !isNormalizer(divisor) &&
      magnitudes.get(divisor).bounds.getLargest() < 0x1p120)
    value.getDefiningOp<arith::DivFOp>().setFastmath(arith::FastMathFlags::afn);
  return value;
}

Value Algebra::emitSignificand(const Term &x) {
  // A huge constant comes last, where only the value itself can overflow.
  Term::Factors moderate, huge;
  for (Value factor : x.above)
    (magnitudes.get(factor).bounds.isHuge() ? huge : moderate)
        .push_back(factor);
  Value significand =
      multiplyAll(huge, divideByAll(multiplyAll(moderate), x.below));
  for (const Condition &condition : x.conditions)
    significand = applyCondition(condition, orOne(significand));
  return significand;
}

/// What a score of -inf hides counts as 0, also times its own logarithm, and
/// over a sum of such terms.
Term Algebra::guard(Term x) {
  bool hasLogarithm = llvm::any_of(x.above, [&](Value factor) {
    return magnitudes.get(factor).isLogarithmic;
  });
  for (auto [symbol, times] : x.exponent) {
    auto isOver = [&, &symbol = symbol](const Power &other) {
      return other.times < 0 &&
             other.symbol.value.getDefiningOp<arith::MaximumFOp>() &&
             variation.variesInRow(other.symbol.value) ==
                 variation.variesInRow(symbol.value) &&
             exponents.covers(other.symbol, symbol);
    };
    if (times < 0 || symbol.value.getDefiningOp<PivotOp>() ||
        !(hasLogarithm || llvm::any_of(meetCeilings(x).exponent, isOver)))
      continue;
    Value &test = hiddenTests[symbol.value];
    test = test ? test : f.equals(symbol.value, -kInfinity);
    if (Condition shown{test, false, true};
        !llvm::is_contained(x.conditions, shown))
      x.conditions.push_back(shown);
  }
  return x;
}

/// A weighted mean is safe with the pivot of the sum that it is divided by.
Term Algebra::sharePivots(const Term &own) {
  Term x = own;
  for (const Alternative &other : alternatives) {
    double times = x.exponent.count(other.own);
    auto *total = llvm::find(x.above, other.ownTotal);
    if (times <= 0 || total == x.above.end() ||
        llvm::count(x.above, other.ownTotal) != 1 ||
        (other.times > 0 && llvm::none_of(x.exponent, [&](const Power &power) {
           return power.times <= -times &&
                  exponents.covers(power.symbol, other.shared);
         })))
      continue;
    *total = other.sharedTotal;
    x.exponent.add(other.own, -times);
    if (other.times != 0)
      x.exponent.add(other.shared, times * other.times);
  }
  return isBounded(exponents.pair(meetCeilings(x).exponent)) ? x : own;
}

/// Writes the exponent with the scores that its maxima were taken over, so that
/// each pair cancels exactly.
Term Algebra::meetCeilings(Term x) {
  for (const Ceiling &ceiling : llvm::reverse(ceilings)) {
    auto isOver = [&](const Power &power) {
      return power.times < 0 && exponents.covers(power.symbol, ceiling.top);
    };
    if (ceiling.exponent.empty() || !x.exponent.contains(ceiling.exponent) ||
        !llvm::all_of(ceiling.conditions,
                      [&](const Condition &condition) {
                        return llvm::is_contained(x.conditions, condition);
                      }) ||
        !llvm::all_of(ceiling.weights,
                      [&](Value weight) {
                        return !mayBeZero(weight) ||
                               llvm::is_contained(x.above, weight);
                      }) ||
        llvm::none_of(x.exponent, isOver))
      continue;
    x.exponent.add(ceiling.exponent, -1);
    x.exponent.add(hide(ceiling.score, ceiling.conditions, ceiling.weights), 1);
  }
  return x;
}

bool Algebra::isBounded(const Pairing &pairing) {
  Interval rest = Interval::of(0);
  for (auto [symbol, times] : pairing.rest) {
    Interval own = magnitudes.get(symbol.value).bounds * Interval::of(times);
    rest = rest +
           (symbol.rate ? own * magnitudes.get(symbol.rate->rate).bounds : own);
  }
  return rest.high <= (pairing.differences.empty() ? kModerateExponent : 0) &&
         llvm::all_of(pairing.differences,
                      [](const auto &each) { return each.times > 0; });
}

bool Algebra::isBounded(const Term &x) {
  auto isLarge = [&](Value factor) {
    return magnitudes.get(factor).magnifies ||
           magnitudes.get(factor).bounds.isHuge();
  };
  auto isSmall = [&](Value factor) {
    return magnitudes.get(factor).bounds.isNearZero();
  };
  if (!x.exponent.empty() &&
      (llvm::any_of(x.above, isLarge) || llvm::any_of(x.below, isSmall)))
    return false;
  return isBounded(exponents.pair(meetCeilings(sharePivots(x)).exponent));
}

Value Algebra::emitExponential(const Symbol &small, const Symbol &large,
                               double times) {
  if (Value known = shares.lookup({small.value, large.value});
      known && times == 1)
    return known;
  Value exponential =
      f.exp(exponents.times(exponents.emitDifference(small, large), times));
  magnitudes.set(exponential, {Interval{0, 1}});
  return exponential;
}

/// `exponential` times the significand, with the factors in the order as
/// written. For a masked x, `(exp(x) * x) * x` is 0 and `x * x` overflows. The
/// exponential has the inner conditions already.
Value Algebra::weigh(Value exponential, const Term &x) {
  Value value = exponential;
  Term::Factors huge;
  for (Value factor : x.above) {
    if (magnitudes.get(factor).bounds.isHuge()) {
      huge.push_back(factor);
      continue;
    }
    for (const Condition &condition : x.conditions)
      if (!condition.isOuter && !getConstant(factor))
        factor = applyCondition(condition, factor);
    value = exponents.product(value, factor);
  }
  value = orOne(multiplyAll(huge, divideByAll(value, x.below)));
  for (const Condition &condition : x.conditions)
    if (condition.isOuter)
      value = applyCondition(condition, value);
  return value;
}

/// Each exponential is one that a sum has taken too, if there is such a sum.
Value Algebra::evaluateBounded(const Term &x) {
  Term term = meetCeilings(sharePivots(x));
  Pairing pairing = exponents.pair(term.exponent);
  Symbol *first = !pairing.differences.empty() ? &pairing.differences[0].small
                  : !pairing.rest.empty() && pairing.rest[0].times > 0
                      ? &pairing.rest[0].symbol
                      : nullptr;
  for (Condition &condition : term.conditions) {
    condition.isOuter |= !first;
    if (!condition.isOuter)
      *first = hide(*first, condition, {});
  }
  Value exponential;
  for (auto [small, large, times] : pairing.differences)
    exponential =
        exponents.product(exponential, emitExponential(small, large, times));
  if (Value rest = exponents.emit(pairing.rest))
    exponential = exponents.product(exponential, f.exp(rest));
  return weigh(exponential, term);
}

/// `(s * exp(e / 2)) * exp(e / 2)` is in range whenever its value and `s` are.
Value Algebra::evaluateInHalves(const Term &x) {
  Term term = meetCeilings(sharePivots(x));
  Value exponent = exponents.emit(term.exponent),
        significand = emitSignificand(term);
  if (!exponent || !significand)
    return exponent ? f.exp(exponent) : orOne(significand);
  f.unify(significand, exponent);
  Value half = f.exp(exponents.times(exponent, 0.5));
  repairs.push_back(half.getDefiningOp());
  Value value = f.mul(f.mul(significand, half), half);
  return mayBeZero(significand)
             ? f.select(f.equals(significand, 0), significand, value)
             : value;
}

Algebra::Evaluated Algebra::evaluate(const Scaled &x, Type type) {
  Value total;
  Scaled large;
  for (const Term &term : x) {
    if (Term guarded = guard(term); isBounded(guarded))
      total = exponents.add(total, evaluateBounded(guarded));
    else
      large.push_back(sharePivots(term));
  }
  if (!large.empty())
    total = exponents.add(total, evaluateInHalves(guard(align(large))));
  return {total ? total : f.widen(f.constant(type, 0)), large.empty()};
}

std::pair<Value, Value> Algebra::split(Term x) {
  constexpr size_t kMaxFactors = 3;
  x = guard(std::move(x));
  if (x.above.size() + x.below.size() > kMaxFactors)
    x = moveIntoExponent(x);
  Value exponent = exponents.emit(meetCeilings(x).exponent);
  if (exponent)
    exponent = hide({exponent}, x.conditions, {}).value;
  return {emitSignificand(x), exponent};
}

std::pair<Value, double> Algebra::splitAt(Term x, const Symbol &ceiling) {
  double times = exponents.pair(x.exponent).rest.count(ceiling);
  if (times != 0)
    x.exponent.add(ceiling, -times);
  x = guard(std::move(x));
  return {isBounded(x) ? evaluateBounded(x) : nullptr, times};
}
