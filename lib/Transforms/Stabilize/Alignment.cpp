// Brings two terms under one exponent, for their sum, their order or a choice.

#include "Scaled.h"

using namespace mlir;
using namespace mlir::softmax;
using Term = Algebra::Term;
using enum arith::CmpFPredicate;

/// Moves to `common` what both lists have.
static void takeFactors(Term::Factors &x, Term::Factors &y,
                        Term::Factors &common) {
  llvm::erase_if(x, [&](Value factor) {
    auto *twin = llvm::find(y, factor);
    if (twin == y.end())
      return false;
    y.erase(twin);
    common.push_back(factor);
    return true;
  });
}

/// Takes out of both terms what they share, and returns that.
Term Algebra::takeCommon(Term &x, Term &y) const {
  Term common{.summed = x.summed || y.summed};
  llvm::erase_if(x.conditions, [&](Condition condition) {
    auto *twin = llvm::find(y.conditions, condition);
    if (twin == y.conditions.end())
      return false;
    condition.isOuter |= twin->isOuter;
    common.conditions.push_back(condition);
    y.conditions.erase(twin);
    return true;
  });
  // A divisor of 0 must stay behind a condition that hides it.
  if (x.conditions.empty() && y.conditions.empty()) {
    takeFactors(x.above, y.above, common.above);
    takeFactors(x.below, y.below, common.below);
  }
  for (auto [symbol, times] : x.exponent)
    if (double other = y.exponent.count(symbol); times * other > 0)
      common.exponent.add(symbol,
                          std::abs(times) < std::abs(other) ? times : other);
  x.exponent.add(common.exponent, -1);
  y.exponent.add(common.exponent, -1);

  // A pivot stays with its score, if that would else be rounded into a sum.
  auto isNeeded = [&](const Power &shared, const Exponent &rest) {
    return rest.size() > 1 &&
           llvm::any_of(exponents.pair(rest).rest, [&](const Power &lone) {
             return lone.times * shared.times < 0 &&
                    (exponents.covers(shared.symbol, lone.symbol) ||
                     exponents.covers(lone.symbol, shared.symbol));
           });
  };
  for (const Power &shared : Exponent(common.exponent)) {
    if (!isNeeded(shared, x.exponent) && !isNeeded(shared, y.exponent))
      continue;
    common.exponent.add(shared.symbol, -shared.times);
    x.exponent.add(shared.symbol, shared.times);
    y.exponent.add(shared.symbol, shared.times);
  }
  return common;
}

/// One symbol for each term, with one rate and one type. A constant that is far
/// from 1 gives its size to its symbol.
std::pair<Symbol, Symbol> Algebra::emitSymbols(Term &x, Term &y) {
  std::array<Symbol, 2> symbols;
  std::array<Term *, 2> terms{&x, &y};
  for (auto [symbol, term] : llvm::zip(symbols, terms))
    if (!term->exponent.empty())
      symbol = exponents.collapse(term->exponent);
  for (size_t own : {0, 1}) {
    if (symbols[own].value)
      continue;
    const Symbol &other = symbols[1 - own];
    Type type = other.value ? other.value.getType() : b.getF32Type();
    double rate = other.rate ? getConstant(other.rate->rate).value_or(0) : 1,
           power = 0;
    for (Value &factor : terms[own]->above) {
      double number = getConstant(factor).value_or(1), size = std::abs(number);
      if (power == 0 && 0x1p-20 < rate && rate < 0x1p20 && 0 < size &&
          size < kInfinity && std::abs(std::log(size)) > 7) {
        power = std::round(std::log(size) / rate);
        factor = f.like(factor, number * std::exp(-power * rate));
      }
    }
    symbols[own] = {f.constant(type, power), other.rate};
  }
  for (size_t own : {0, 1})
    if (const Rate *rate = symbols[1 - own].rate;
        rate && !symbols[own].rate && getConstant(symbols[own].value))
      symbols[own] = {exponents.quotient(symbols[own].value, rate->rate), rate};
  if (symbols[0].rate != symbols[1].rate)
    for (Symbol &symbol : symbols)
      symbol = {exponents.emit(symbol)};
  f.unify(symbols[0].value, symbols[1].value);
  return {symbols[0], symbols[1]};
}

/// A large score that does not count must not push those that do to 0.
Symbol Algebra::hide(Symbol score, ArrayRef<Condition> conditions,
                     ArrayRef<Value> weights) {
  for (const Condition &condition : conditions)
    score = exponents.mask(score, condition.condition, condition.holds);
  for (Value weight : weights)
    if (mayBeZero(weight))
      score = exponents.mask(score, emitIsZero(weight), /*holds=*/false);
  return score;
}

Algebra::Aligned Algebra::align(Term x, Term y) {
  x = guard(std::move(x));
  y = guard(std::move(y));
  Aligned aligned{takeCommon(x, y)};
  if (x.exponent.empty() && y.exponent.empty()) {
    aligned.first = orOne(emitSignificand(x));
    aligned.second = orOne(emitSignificand(y));
    f.unify(aligned.first, aligned.second);
    return aligned;
  }
  auto [ofX, ofY] = emitSymbols(x, y);
  Value u = hide(ofX, x.conditions, x.above).value,
        v = hide(ofY, y.conditions, y.above).value;
  Symbol larger{f.max(u, v), ofX.rate};
  // Two infinities of one sign have no difference.
  Value gap = f.select(arith::CmpFOp::create(b, OEQ, u, v), f.like(u, 0),
                       f.neg(f.abs(f.sub(u, v))));
  Value small = f.quickExp(f.scale(
      gap, ofX.rate ? f.convert(ofX.rate->rate, u.getType()) : nullptr));
  repairs.push_back(small.getDefiningOp());
  Value isSecond = arith::CmpFOp::create(b, OLT, u, v), whole = f.like(u, 1);
  auto weigh = [&](const Term &term, Symbol score, Value hidden, Value share) {
    shares[{hidden, larger.value}] = share;
    ceilings.push_back(
        {larger, term.exponent, score, term.conditions, term.above});
    return exponents.product(share, emitSignificand(term));
  };
  aligned.first = weigh(x, ofX, u, f.select(isSecond, small, whole));
  aligned.second = weigh(y, ofY, v, f.select(isSecond, whole, small));
  f.unify(aligned.first, aligned.second);
  aligned.unit.exponent.add(larger, 1);
  aligned.unit.summed = true;
  return aligned;
}

/// The bounds of a term's significand, where the term counts.
static Interval boundSignificand(const Term &x, Magnitudes &magnitudes) {
  Interval bounds = Interval::of(1);
  for (Value factor : x.above)
    bounds = bounds * magnitudes.get(factor).bounds;
  for (Value factor : x.below)
    bounds = bounds * magnitudes.get(factor).bounds.invert();
  return bounds;
}

/// Lets `total` be known as above 0 if both terms are, since one of them enters
/// it whole. `unit` is what they shared.
static void boundTotal(Value total, const Term &x, const Term &y,
                       const Term &unit, Magnitudes &magnitudes) {
  Interval bounds = magnitudes.get(total).bounds;
  auto isPositive = [&](const Term &term) {
    return term.conditions.size() == unit.conditions.size() &&
           boundSignificand(term, magnitudes).low > 0;
  };
  if (bounds.low == 0 && isPositive(x) && isPositive(y))
    bounds.low = std::numeric_limits<double>::min();
  magnitudes.set(total, {.bounds = bounds,
                         .isLogarithmic = magnitudes.get(total).isLogarithmic});
}

Term Algebra::align(const Scaled &x) {
  if (x.empty())
    return {.above = {f.constant(b.getF32Type(), 0)}};
  Term total = x.front();
  for (const Term &term : llvm::drop_begin(x)) {
    auto [unit, first, second] = align(total, term);
    Value sum = f.add(first, second);
    boundTotal(sum, total, term, unit, magnitudes);
    total = unit;
    total.above.push_back(sum);
  }
  return total;
}

Term Algebra::select(Value condition, Term x, Term y) {
  x = guard(std::move(x));
  y = guard(std::move(y));
  Term chosen = takeCommon(x, y);
  if (!x.exponent.empty() || !y.exponent.empty()) {
    auto [ofX, ofY] = emitSymbols(x, y);
    Value symbol = f.select(condition, hide(ofX, x.conditions, {}).value,
                            hide(ofY, y.conditions, {}).value);
    // `select(sum > 0, sum, 1)` is no less than any term of the sum.
    if (Value own = tested.lookup(condition);
        own == ofX.value || own == ofY.value)
      exponents.assumeCover(symbol, own);
    chosen.exponent.add(Symbol{symbol, ofX.rate}, 1);
  }
  Value first = emitSignificand(x), second = emitSignificand(y);
  if (!first && !second)
    return chosen;
  first = orOne(first);
  second = orOne(second);
  f.unify(first, second);
  chosen.above.push_back(f.select(condition, first, second));
  return chosen;
}

Term Algebra::choose(Operation *written, const Term &x, const Term &y) {
  bool isMax = isa<arith::MaximumFOp, arith::MaxNumFOp>(written);
  auto [unit, first, second] = align(x, y);
  // Of two positive terms, one that underflows here is not the larger.
  if (isa<arith::MaximumFOp>(written) &&
      boundSignificand(x, magnitudes).low >= 0 &&
      boundSignificand(y, magnitudes).low >= 0 &&
      boundSignificand(unit, magnitudes).low >= 0) {
    Value larger = f.max(first, second);
    boundTotal(larger, x, y, unit, magnitudes);
    unit.above.push_back(larger);
    return unit;
  }
  Value shared = emitSignificand(unit);
  first = exponents.product(first, shared);
  second = exponents.product(second, shared);
  Value takesFirst = arith::CmpFOp::create(b, isMax ? OGT : OLT, first, second);
  if (isa<arith::MaxNumFOp, arith::MinNumFOp>(written)) {
    Value isAbsent = f.compare(UNO, written->getOperand(1), 0);
    return select(arith::OrIOp::create(b, takesFirst, isAbsent), x, y);
  }
  Value isNaN = f.compare(UNO, written->getOperand(0), 0);
  return select(arith::OrIOp::create(b, takesFirst, isNaN), x, y);
}

/// A positive factor does not change how a term compares with 0.
Value Algebra::compare(arith::CmpFPredicate predicate, const Scaled &x,
                       const Scaled &y) {
  bool isEquality = llvm::is_contained({OEQ, UEQ, ONE, UNE}, predicate);
  Term unit;
  Value first, second;
  if (x.empty() || y.empty()) {
    unit = align(x.empty() ? y : x);
    first = second = f.constant(b.getF32Type(), 0);
    (x.empty() ? second : first) = nullptr;
  } else {
    // A maximum equals its element only if both are taken apart alike.
    auto prepare = [&](const Scaled &side) -> Term {
      if (!isEquality)
        return align(side);
      auto [significand, exponent] = split(align(side));
      return {significand ? Term::Factors{significand} : Term::Factors(),
              {},
              exponent ? Exponent{{Symbol{exponent}}} : Exponent()};
    };
    Term left = prepare(x);
    Aligned aligned = align(left, prepare(y));
    std::tie(unit, first, second) =
        std::tie(aligned.unit, aligned.first, aligned.second);
  }
  for (auto [symbol, times] : unit.exponent)
    if (!symbol.value.getDefiningOp<PivotOp>())
      unit.conditions.push_back(
          {f.equals(symbol.value, -times * kInfinity), /*holds=*/false});
  Value shared = emitSignificand(unit);
  for (Value *side : {&first, &second})
    if (!*side || !isConstant(*side, 0))
      *side = orOne(exponents.product(*side, shared));
  f.unify(first, second);
  // Another program may have added up a factor in another order.
  if (!x.empty() && !y.empty() && isEquality) {
    Value slack = exponents.times(f.abs(second),
                                  second.getType().isF64() ? 0x1p-48 : 0x1p-20);
    first = f.select(
        arith::CmpFOp::create(b, OLT, f.abs(f.sub(first, second)), slack),
        second, first);
  }
  Value test = arith::CmpFOp::create(b, predicate, first, second);
  if ((x.empty() || y.empty()) && unit.exponent.size() == 1)
    tested[test] = unit.exponent.front().symbol.value;
  return test;
}
