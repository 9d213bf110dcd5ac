// Reductions along the row: the exponents that vary give way to their maximum.

#include "Scaled.h"

#include "softmax/Dialect/Linearity.h"

using namespace mlir;
using namespace mlir::softmax;
using Term = Algebra::Term;
using enum arith::CmpFPredicate;

/// Whether `value` is a multiple of the values, as in rule (A4).
bool Algebra::holdsValues(Value value) const {
  return !isGeneral && variation.variesInRow(value) &&
         variation.variesOnSide(value);
}

/// The factors of `weights` that are the same for all features.
Term::Factors Algebra::findSharedFactors(ArrayRef<Value> weights) {
  Term::Factors shared;
  for (Value weight : weights) {
    if (!holdsValues(weight)) {
      shared.push_back(weight);
      continue;
    }
    Multiple multiple(weight, [&](Value part) { return holdsValues(part); });
    for (const LinearStep &step : llvm::reverse(multiple.steps)) {
      if (step.kind == LinearStep::Kind::Multiply)
        shared.push_back(f.widen(step.other));
      else if (step.kind == LinearStep::Kind::Mask)
        shared.push_back(applyCondition({step.other, step.holds}, orOne({})));
    }
  }
  return shared;
}

/// Splits a term into what varies along the row and what does not.
static std::pair<Term, Term> separate(const Term &x, const Variation &variation,
                                      Magnitudes &magnitudes) {
  Term inside, outside;
  auto place = [&](Value value) -> Term & {
    return variation.variesInRow(value) ? inside : outside;
  };
  for (const Power &power : x.exponent)
    place(power.symbol.value).exponent.push_back(power);
  for (const Condition &condition : x.conditions)
    (condition.isOuter ? place(condition.condition) : inside)
        .conditions.push_back(condition);
  // A factor of any size may be what keeps the sum of the others in range.
  for (auto list : {&Term::above, &Term::below}) {
    bool varies = llvm::any_of(
        x.*list, [&](Value factor) { return variation.variesInRow(factor); });
    for (Value factor : x.*list) {
      Interval bounds = magnitudes.get(factor).bounds;
      // A guard's constant gives its size to an exponent later.
      bool isModerate = bounds.getSmallest() > 0 &&
                        bounds.getLargest() < kInfinity &&
                        (!getConstant(factor) || bounds.isHuge() ||
                         (x.exponent.empty() && bounds.isNearZero()));
      ((varies && !isModerate ? inside : place(factor)).*list)
          .push_back(factor);
    }
  }
  return {inside, outside};
}

/// One symbol for the exponent of `inside`, and its positive multiple.
Power Algebra::findScore(Term &inside, Term &outside) {
  if (inside.exponent.size() == 1) {
    Power score = inside.exponent.front();
    if (score.times < 0)
      score = {{f.neg(score.symbol.value), score.symbol.rate}, -score.times};
    return score;
  }
  // Scores that are added must first have lost their pivots.
  Exponent whole = inside.exponent;
  whole.add(outside.exponent);
  for (auto [small, large, times] : exponents.pair(whole).differences) {
    if (!variation.variesInRow(small.value) ||
        variation.variesInRow(large.value))
      continue;
    inside.exponent.add(large, -times);
    outside.exponent.add(large, times);
  }
  return {exponents.collapse(inside.exponent)};
}

/// `sum(w * exp(s))` is `sum(w * exp(s - m)) * exp(m)`.
Term Algebra::sum(const Term &x, Type type, bool isAlone) {
  auto [inside, outside] = separate(guard(x), variation, magnitudes);
  // An exponential that is the same along the row would cancel with its sum,
  // and so hide a score of NaN or an infinity.
  if (inside.exponent.empty() && isAlone && !x.summed)
    std::swap(inside.exponent, outside.exponent);
  Term total{.summed = true};
  bool hidesDivision = llvm::any_of(
      inside.conditions, [](const Condition &each) { return each.isOuter; });
  auto finish = [&, &outside = outside] {
    if (hidesDivision && !outside.below.empty())
      total.conditions.push_back({emitIsZero(total.above[0]), false, true});
    return multiply(total, outside);
  };
  if (inside.exponent.empty()) {
    Value term = emitSignificand(inside);
    total.above = {SumOp::create(b, term ? term : one(type))};
    return finish();
  }

  inside = meetCeilings(inside);
  Power power = findScore(inside, outside);
  if (type.isF64())
    power.symbol.value = f.convert(power.symbol.value, type);
  auto emitUnder = [&, &inside = inside,
                    &outside = outside](ArrayRef<Value> weights) {
    Symbol score = hide(power.symbol, inside.conditions, weights);
    // A score that has been shifted by its own maximum needs no other.
    const auto *known = llvm::find_if(outside.exponent, [&](const Power &each) {
      return each.symbol.rate == score.rate &&
             ShiftOp::findMax(score.value, each.symbol.value);
    });
    Symbol pivot = known == outside.exponent.end()
                       ? Symbol{exponents.getPivot(score.value), score.rate}
                       : known->symbol;
    ceilings.push_back({pivot, inside.exponent, power.symbol, inside.conditions,
                        Term::Factors(weights)});
    if (power.times != 1 || inside.exponent.front().times < 0)
      ceilings.back().exponent = {{power.symbol}};
    Term term{inside.above, inside.below, {}, inside.conditions};
    Value sum = SumOp::create(
        b, weigh(emitExponential(score, pivot, power.times), term));
    return std::pair(pivot, sum);
  };

  // Attention's kernels have one pivot for all features, which will do for a
  // weighted mean. With a schedule there is no other.
  Term::Factors shared = findSharedFactors(inside.above);
  bool hasValues =
      llvm::any_of(inside.above, [&](Value each) { return holdsValues(each); });
  SmallVector<std::pair<Symbol, Value>, 2> others;
  if (llvm::any_of(inside.above, [&](Value each) { return mayBeZero(each); }))
    others.push_back(emitUnder({}));
  if (hasValues && !shared.empty())
    others.push_back(emitUnder(shared));
  auto [pivot, sum] = emitUnder(op.getSchedules() ? shared : inside.above);
  for (auto [otherPivot, otherSum] : others)
    if (otherPivot != pivot)
      alternatives.push_back({pivot, otherPivot, sum, otherSum});

  // The largest exponential is 1.
  Value weight = emitSignificand({inside.above, inside.below});
  Interval bounds = weight ? magnitudes.get(weight).bounds : Interval::of(1);
  magnitudes.set(sum, {bounds.hasOneSign() ? bounds.addUp() : Interval()});
  total.above = {sum};
  total.exponent = {{pivot, power.times}};
  return finish();
}

Scaled Algebra::sum(const Scaled &x, Type type) {
  // Plain exponentials that are added share one maximum.
  bool areBare = llvm::all_of(x, [&](const Term &term) {
    return term.exponent.size() == 1 && term.exponent.front().times == 1 &&
           variation.variesInRow(term.exponent.front().symbol.value) &&
           llvm::none_of(term.above,
                         [&](Value each) { return holdsValues(each); });
  });
  if (x.size() < 2 || areBare)
    return {sum(align(x), type, /*isAlone=*/true)};
  Scaled total;
  for (const Term &term : x)
    total = add(total, {sum(term, type, /*isAlone=*/false)});
  return total;
}

/// Among negative terms, the largest has the least exponent.
Term Algebra::max(Term x) {
  auto [significand, exponent] = split(std::move(x));
  if (!exponent)
    return {.above = {MaxOp::create(b, orOne(significand))}};
  if (!significand)
    return {.exponent = {{Symbol{MaxOp::create(b, exponent)}}}, .summed = true};
  f.unify(significand, exponent);
  Value none = f.like(exponent, -kInfinity);
  Value top = MaxOp::create(
      b, f.select(f.compare(UGT, significand, 0), exponent, none));
  if (magnitudes.get(significand).bounds.low < 0) {
    Value least = f.neg(MaxOp::create(
        b, f.select(f.compare(OLT, significand, 0), f.neg(exponent), none)));
    top = f.select(f.equals(top, -kInfinity), least, top);
  }
  top = f.min(f.pivot(top), f.like(top, -getLowest(top.getType())));
  Value share = f.exp(f.min(f.sub(exponent, top), f.like(top, 80)));
  repairs.push_back(share.getDefiningOp());
  return {.above = {MaxOp::create(b, f.mulOrZero(significand, share))},
          .exponent = {{Symbol{top}}},
          .summed = true};
}
