// Sums, products and powers, which emit next to nothing.

#include "Scaled.h"

#include "mlir/Dialect/Utils/StaticValueUtils.h"
#include "softmax/Dialect/Forms.h"

using namespace mlir;
using namespace mlir::softmax;
using Term = Algebra::Term;
using enum arith::CmpFPredicate;

/// Past these, terms are aligned, and factors or symbols become one.
constexpr size_t kMaxTerms = 8, kMaxFactors = 12, kMaxSymbols = 8;

Algebra::Algebra(RowsOp op, ImplicitLocOpBuilder &b, const Variation &variation,
                 Magnitudes &magnitudes)
    : exponents(b, variation), op(op), b(b), f(b), variation(variation),
      magnitudes(magnitudes), isGeneral(getForm(op) == Form::General) {}

Scaled Algebra::lift(Value plain) {
  if (isConstant(plain, 0))
    return {};
  if (isConstant(plain, 1))
    return {Term()};
  double number = getConstant(plain).value_or(1);
  if (!(std::abs(number) < 0x1p-44))
    return {Term{.above = {f.widen(plain)}}};
  // A product of two such would underflow.
  Term &tiny = tinyConstants[plain];
  if (tiny.above.empty()) {
    double power = std::round(std::log(std::abs(number)));
    Type type = f.widen(plain).getType();
    tiny.above = {
        f.constant(type, number * std::exp(-power / 2) * std::exp(-power / 2))};
    tiny.exponent = {{Symbol{f.constant(type, power)}}};
  }
  return {tiny};
}

bool Algebra::mayBeZero(Value factor) {
  return magnitudes.get(factor).bounds.getSmallest() == 0;
}

Value Algebra::emitIsZero(Value factor) {
  Value &test = zeroTests[factor];
  if (!test)
    repairs.push_back((test = f.equals(factor, 0)).getDefiningOp());
  return test;
}

Value Algebra::multiplyAll(ArrayRef<Value> factors, Value first) const {
  for (Value factor : factors)
    first = exponents.product(first, factor);
  return first;
}

Value Algebra::applyCondition(const Condition &condition, Value value) const {
  Value zero = f.like(value, 0);
  return f.select(condition.condition, condition.holds ? value : zero,
                  condition.holds ? zero : value);
}

/// Removes from both lists what they have in common.
static void strike(Term::Factors &some, Term::Factors &others) {
  llvm::erase_if(some, [&](Value factor) {
    auto *twin = llvm::find(others, factor);
    if (twin == others.end())
      return false;
    others.erase(twin);
    return true;
  });
}

/// Terms with one exponent add up under it.
Scaled Algebra::add(Scaled x, const Scaled &y) {
  for (Term term : y) {
    auto *twin = llvm::find_if(x, [&](const Term &other) {
      return other.exponent.contains(term.exponent) &&
             term.exponent.contains(other.exponent) &&
             other.conditions == term.conditions;
    });
    if (twin == x.end()) {
      x.push_back(term);
      continue;
    }
    Term unit = takeCommon(*twin, term);
    unit.above.push_back(exponents.add(orOne(emitSignificand(*twin)),
                                       orOne(emitSignificand(term))));
    *twin = unit;
  }
  return x.size() > kMaxTerms ? Scaled{align(x)} : x;
}

Scaled Algebra::negate(Scaled x) {
  for (Term &term : x) {
    auto *sign = llvm::find_if(
        term.above, [](Value factor) { return isConstant(factor, -1); });
    if (sign == term.above.end())
      term.above.push_back(f.constant(b.getF32Type(), -1));
    else
      term.above.erase(sign);
  }
  return x;
}

static Value stripCastsOfIndex(Value value) {
  while (isa_and_present<arith::IndexCastOp, arith::ExtSIOp>(
      value.getDefiningOp()))
    value = value.getDefiningOp()->getOperand(0);
  return value;
}

/// Whether `value` is `position` wherever that lies in a row of `width`.
static bool isSamePosition(Value value, Value position, int64_t width) {
  while ((value = stripCastsOfIndex(value)) != position) {
    Operation *clamp = value.getDefiningOp();
    if (!isa_and_present<arith::MaxSIOp, arith::MinSIOp>(clamp))
      return false;
    std::optional<int64_t> limit = getConstantIntValue(clamp->getOperand(1));
    if (!limit || (isa<arith::MaxSIOp>(clamp)
                       ? *limit > 0
                       : ShapedType::isDynamic(width) || *limit < width - 1))
      return false;
    value = clamp->getOperand(0);
  }
  return true;
}

/// The comparisons for equality that the conditions of `x` say are true.
static SmallVector<arith::CmpIOp> listEqualities(const Term &x) {
  SmallVector<arith::CmpIOp> found;
  for (const auto &condition : x.conditions) {
    SetVector<Value> known;
    known.insert(condition.condition);
    for (size_t next = 0; next < known.size(); ++next) {
      Operation *op = known[next].getDefiningOp();
      if (condition.holds && isa_and_present<arith::AndIOp>(op))
        known.insert_range(op->getOperands());
      if (auto test = dyn_cast_if_present<arith::CmpIOp>(op);
          test &&
          test.getPredicate() == (condition.holds ? arith::CmpIPredicate::eq
                                                  : arith::CmpIPredicate::ne))
        found.push_back(test);
    }
  }
  return found;
}

/// Where the element's position is that of a gather, the two have one score.
/// The gradient of a picked probability has both.
void Algebra::cancelAtPosition(Term &x) const {
  ArrayRef<int64_t> axes = RowsOp(op).getAxes();
  if (axes.size() != 1)
    return;
  for (arith::CmpIOp test : listEqualities(x)) {
    int64_t width = RowsOp(op).getStaticWidth();
    Value here = stripCastsOfIndex(test.getLhs()),
          there = stripCastsOfIndex(test.getRhs());
    if (variation.variesInRow(there))
      std::swap(here, there);
    auto index = here.getDefiningOp<IndexOp>();
    if (!index || static_cast<int64_t>(index.getDim()) != axes.front())
      continue;
    for (auto [symbol, times] : Exponent(x.exponent)) {
      auto gather = symbol.value.getDefiningOp<GatherOp>();
      if (!gather || !isSamePosition(gather.getPosition(), there, width))
        continue;
      Symbol whole{gather.getValue(), symbol.rate};
      double own = x.exponent.count(whole);
      if (own * times >= 0)
        continue;
      x.exponent.add(whole, -own);
      x.exponent.add(symbol, own);
    }
  }
}

/// Leaves only a sign outside the exponent, so that many factors do not drift
/// out of range. A significand within a factor of `slack` stays, which spares
/// the exponent a rounding.
Term Algebra::moveIntoExponent(Term x, double slack) {
  Value significand = emitSignificand({x.above, x.below});
  if (!significand)
    return x;
  Value size = f.abs(significand), one = f.like(size, 1);
  Value isPlain = arith::AndIOp::create(b, f.compare(OGT, size, 0),
                                        f.compare(OLT, size, kInfinity));
  if (slack > 1)
    isPlain = arith::AndIOp::create(
        b, isPlain,
        arith::OrIOp::create(b, f.compare(OLT, size, 1 / slack),
                             f.compare(OGT, size, slack)));
  size = f.select(isPlain, size, one);
  Value sign = f.div(significand, size);
  Interval bounds = magnitudes.get(significand).bounds;
  double least = bounds.low > 0 ? 1 / slack : bounds.low == 0 ? 0 : -slack;
  magnitudes.set(sign, {Interval{least, slack}});
  x.above = {sign};
  x.below.clear();
  x.exponent.add(Symbol{f.log(size)}, 1);
  return x;
}

Term Algebra::multiply(Term x, const Term &y) {
  // The factors of an exponential come first, as they do when it is evaluated.
  bool isLate = x.exponent.empty() && !y.exponent.empty();
  x.above.insert(isLate ? x.above.begin() : x.above.end(), y.above.begin(),
                 y.above.end());
  x.below.append(y.below);
  strike(x.above, x.below);
  x.exponent.add(y.exponent);
  x.summed |= y.summed;
  for (const Condition &condition : y.conditions) {
    auto *twin = llvm::find(x.conditions, condition);
    if (twin == x.conditions.end())
      x.conditions.push_back(condition);
    else
      twin->isOuter |= condition.isOuter;
  }
  cancelAtPosition(x);
  if (x.conditions.size() > kMaxSymbols)
    x = flatten(x);
  if (x.above.size() + x.below.size() > kMaxFactors)
    x = moveIntoExponent(x);
  if (x.exponent.size() > kMaxSymbols)
    x.exponent = {{exponents.collapse(x.exponent)}};
  return x;
}

Scaled Algebra::multiply(Scaled x, Scaled y) {
  while (x.size() * y.size() > kMaxTerms) {
    Scaled &longer = x.size() < y.size() ? y : x;
    longer = {align(longer)};
  }
  Scaled product;
  for (const Term &first : x)
    for (const Term &second : y)
      product = add(product, {multiply(first, second)});
  return product;
}

/// The same term with no conditions.
Term Algebra::flatten(const Term &x) {
  if (x.conditions.empty())
    return x;
  Term flat{.above = {orOne(emitSignificand(x))}, .summed = x.summed};
  if (x.exponent.empty())
    return flat;
  flat.exponent = {{hide(exponents.collapse(x.exponent), x.conditions, {})}};
  return flat;
}

Term Algebra::invert(Term x) {
  x = flatten(x);
  std::swap(x.above, x.below);
  for (Power &power : x.exponent)
    power.times = -power.times;
  return x;
}

Scaled Algebra::divide(const Scaled &x, Term y) {
  return multiply(x.empty() ? Scaled{Term{.above = {f.like(orOne({}), 0)}}} : x,
                  Scaled{invert(std::move(y))});
}

Term Algebra::raise(Term x, double power) {
  if (power < 0)
    return invert(raise(std::move(x), -power));
  if (power == std::trunc(power) && power <= 4) {
    Term product;
    for (int count = 0; count < static_cast<int>(power); ++count)
      product = multiply(product, x);
    return product;
  }
  if (power != 0.5)
    x = moveIntoExponent(x, power <= 4 ? kSlack : 1);
  if (Value significand = emitSignificand({x.above, x.below}))
    x.above = {power == 0.5 ? Value(math::SqrtOp::create(b, significand))
                            : math::PowFOp::create(b, significand,
                                                   f.like(significand, power))};
  x.below.clear();
  for (Power &each : x.exponent)
    each.times *= power;
  return x;
}

Term Algebra::raise(const Term &x, Value power) {
  Term flat = moveIntoExponent(flatten(x), 1);
  power = f.widen(power);
  Term result{.summed = x.summed};
  if (Value sign = emitSignificand(flat)) {
    Value same = power;
    f.unify(sign, same);
    result.above = {math::PowFOp::create(b, sign, same)};
  }
  if (Value exponent = exponents.emit(flat.exponent)) {
    f.unify(power, exponent);
    result.exponent = {{Symbol{f.mulOrZero(power, exponent)}}};
  }
  return result;
}

Term Algebra::abs(Term x) {
  for (Value &factor : llvm::concat<Value>(x.above, x.below))
    if (magnitudes.get(factor).bounds.low < 0)
      factor = f.abs(factor);
  return x;
}

Scaled Algebra::mask(Scaled x, Value condition, bool holds) const {
  for (Term &term : x) {
    bool isOuter = !term.below.empty() || term.exponent.size() != 1 ||
                   term.exponent.front().times < 0 ||
                   (term.summed &&
                    !variation.variesInRow(term.exponent.front().symbol.value));
    Condition added{condition, holds, isOuter};
    llvm::erase(term.conditions, added);
    term.conditions.push_back(added);
    cancelAtPosition(term);
  }
  return x;
}
