#include "Exponents.h"

#include "../Roundings.h"
#include "../Tidy.h"
#include "softmax/Analysis/Shift.h"

using namespace mlir;
using namespace mlir::softmax;
using enum arith::CmpFPredicate;

double Exponent::count(const Symbol &symbol) const {
  const auto *found = llvm::find_if(
      *this, [&](const Power &power) { return power.symbol == symbol; });
  return found == end() ? 0 : found->times;
}

void Exponent::add(const Symbol &symbol, double times) {
  auto *found = llvm::find_if(
      *this, [&](const Power &power) { return power.symbol == symbol; });
  if (found == end())
    push_back({symbol, times});
  else if (found->times == -times)
    erase(found);
  else
    found->times += times;
}

void Exponent::add(const Exponent &other, double times) {
  for (const Power &power : other)
    add(power.symbol, power.times * times);
}

bool Exponent::contains(const Exponent &other) const {
  return llvm::all_of(other, [&](const Power &power) {
    return count(power.symbol) / power.times >= 1;
  });
}

double Exponent::getDegree() const {
  double degree = 0;
  for (const Power &power : *this)
    degree += power.times;
  return degree;
}

Value Exponents::times(Value x, double number) const {
  return number == 1    ? x
         : number == -1 ? f.neg(x)
                        : f.mul(x, f.like(x, number));
}

Value Exponents::product(Value x, Value y) const {
  if (!x || !y)
    return x ? x : y;
  f.unify(x, y);
  return f.mul(x, y);
}

Value Exponents::quotient(Value numerator, Value denominator) const {
  if (!denominator)
    return numerator;
  numerator = numerator ? numerator : f.like(denominator, 1);
  f.unify(numerator, denominator);
  return f.div(numerator, denominator);
}

Value Exponents::add(Value x, Value y) const {
  if (!x || !y)
    return x ? x : y;
  f.unify(x, y);
  return f.add(x, y);
}

Value Exponents::subtract(Value x, Value y) const {
  if (!x || !y)
    return y ? f.neg(y) : x;
  f.unify(x, y);
  return f.sub(x, y);
}

/// All of it folds for a constant.
const Rate *Exponents::getRate(Value written, bool divides) {
  for (const Rate &known : rates)
    if (known.divides == divides &&
        (known.written == written ||
         (getConstant(written) &&
          known.written.getType() == written.getType() &&
          getConstant(known.written) == getConstant(written))))
      return &known;
  auto number = [&](double value) { return f.like(written, value); };
  auto choose = [&](arith::CmpFPredicate predicate, Value x, double limit,
                    Value yes, Value no) {
    return b.createOrFold<arith::SelectOp>(
        b.createOrFold<arith::CmpFOp>(predicate, x, number(limit)), yes, no);
  };
  bool isF64 = written.getType().isF64();
  Value one = number(1), half = number(0.5),
        size = b.createOrFold<math::AbsFOp>(written);
  double tiny = isF64 ? 0x1p-900 : 0x1p-100;
  Value step = divides ? choose(OGT, size, 1 / tiny, half, one)
                       : choose(OLT, size, tiny, half, one);
  Value rate = divides ? b.createOrFold<arith::DivFOp>(
                             one, b.createOrFold<arith::MulFOp>(size, step))
                       : b.createOrFold<arith::DivFOp>(size, step);
  rate = b.createOrFold<arith::MaximumFOp>(
      rate, number(isF64 ? 0x1p-1074 : 0x1p-149));
  Value unit =
      choose(OLT, written, 0, b.createOrFold<arith::NegFOp>(step), step);
  // A NaN must reach the scores, since the rate has no effect at their maximum.
  unit = choose(UNO, written, 0, written, unit);
  return &rates.emplace_back(Rate{written, divides, unit, rate});
}

/// For the rate of a `softmax.shift`, which is positive already.
const Rate *Exponents::adoptRate(Value rate) {
  if (!rate)
    return nullptr;
  for (const Rate &known : rates)
    if (known.rate == rate)
      return &known;
  return &rates.emplace_back(Rate{rate, false, f.like(rate, 1), rate});
}

/// Whether `value` is an element of the row, or one that was picked from it.
bool Exponents::isScore(Value value) const {
  if (auto difference = value.getDefiningOp<arith::SubFOp>())
    value = difference.getLhs();
  return variation.variesInRow(value) ||
         stripCasts(value).getDefiningOp<GatherOp>();
}

/// The rate is null where `value` is no product with one.
std::pair<Value, const Rate *> Exponents::splitProduct(Value value) {
  Operation *op = value.getDefiningOp();
  if (!isa_and_present<arith::MulFOp, arith::DivFOp>(op) ||
      value.getType().getIntOrFloatBitWidth() < 32)
    return {value, nullptr};
  Value score = op->getOperand(0), written = op->getOperand(1);
  bool divides = isa<arith::DivFOp>(op);
  if (!divides && (variation.variesInRow(written) || !isScore(score)))
    std::swap(score, written);
  if (variation.variesInRow(written) || variation.variesOnSide(written) ||
      (!divides && !isScore(score)) ||
      std::isnan(getConstant(written).value_or(0)))
    return {value, nullptr};
  return {score, getRate(written, divides)};
}

Value Exponents::applyUnit(Value value, const Rate *rate) const {
  return rate && !isConstant(rate->unit, 1) ? f.mul(value, rate->unit) : value;
}

OpOperand *softmax::matchMask(Value value) {
  auto select = value.getDefiningOp<arith::SelectOp>();
  if (select && isConstant(select.getFalseValue(), -kInfinity))
    return &select.getTrueValueMutable();
  return select && isConstant(select.getTrueValue(), -kInfinity)
             ? &select.getFalseValueMutable()
             : nullptr;
}

Symbol Exponents::peel(Value value) {
  if (auto known = peeled.find(value); known != peeled.end())
    return known->second;
  SmallVector<OpOperand *> masks;
  Value inner = value;
  while (OpOperand *kept = matchMask(inner))
    inner = masks.emplace_back(kept)->get();
  auto [score, rate] = splitProduct(inner);
  if (!rate)
    return peeled[value] = {f.widen(value)};
  score = applyUnit(score, rate);
  for (OpOperand *mask : llvm::reverse(masks)) {
    Operation *copy = b.clone(*mask->getOwner());
    copy->setOperand(mask->getOperandNumber(), score);
    score = copy->getResult(0);
  }
  return peeled[value] = {score, rate};
}

Exponent Exponents::split(Value value) {
  if (std::optional<Shift> shift = matchShift(value)) {
    const Rate *rate = adoptRate(shift->rate);
    return {{{shift->score, rate}, 1}, {{shift->pivot, rate}, -1}};
  }
  // A shift by a reduction, such as a maximum that is replaced by 0 where it is
  // not finite, cancels as a factor of its own. Only one maximum then remains.
  auto [inner, rate] = splitProduct(value);
  Operation *shift = inner.getDefiningOp();
  if (!isa_and_present<arith::SubFOp, ShiftOp>(shift) ||
      shift->getNumOperands() != 2)
    return {{peel(value)}};
  Value score = shift->getOperand(0), offset = shift->getOperand(1);
  if (matchLogProbability(inner) ||
      inner.getType().getIntOrFloatBitWidth() < 32 || !isScore(score) ||
      variation.variesInRow(offset) || variation.getDepth(offset) == 0 ||
      score == offset)
    return {{peel(value)}};
  auto apply = [&, rate = rate](Value part) {
    Value &known = united[{part, rate}];
    return Symbol{known = known ? known : applyUnit(part, rate), rate};
  };
  return {{apply(score), 1}, {apply(offset), -1}};
}

Symbol Exponents::mask(Symbol symbol, Value condition, bool holds) {
  for (Value inner = symbol.value; OpOperand *kept = matchMask(inner);
       inner = kept->get())
    if (kept->getOwner()->getOperand(0) == condition &&
        (kept->getOperandNumber() == 1) == holds)
      return symbol;
  Value &known = masked[{symbol.value, condition, holds}];
  if (!known) {
    Value none = f.like(symbol.value, -kInfinity);
    known = f.select(condition, holds ? symbol.value : none,
                     holds ? none : symbol.value);
  }
  return {known, symbol.rate};
}

Value Exponents::getPivot(Value score) {
  Value &pivot = pivots[score];
  if (!pivot)
    pivot = PivotOp::create(b, MaxOp::create(b, score));
  return pivot;
}

/// The score that a maximum or a pivot was taken over, or null.
static Value findMaximized(Value value) {
  auto pivot = value.getDefiningOp<PivotOp>();
  return ShiftOp::findScore(pivot ? pivot.getMax() : value);
}

bool Exponents::covers(Value large, Value small, unsigned &budget) const {
  if (large == small)
    return true;
  if (budget == 0)
    return false;
  --budget;
  Operation *top = large.getDefiningOp(), *bottom = small.getDefiningOp();
  if (isa_and_present<arith::MaximumFOp, arith::ExtFOp>(top) &&
      llvm::any_of(top->getOperands(),
                   [&](Value each) { return covers(each, small, budget); }))
    return true;
  if (Value own = assumed.lookup(large); own && covers(own, small, budget))
    return true;
  if (Value score = findMaximized(large)) {
    Value picked = isa_and_present<GatherOp, LargestOp>(bottom)
                       ? bottom->getOperand(0)
                       : findMaximized(small);
    if (covers(score, small, budget) ||
        (picked && covers(score, picked, budget)))
      return true;
  }
  if (isa_and_present<arith::ExtFOp>(bottom))
    return covers(large, bottom->getOperand(0), budget);
  OpOperand *kept = matchMask(small);
  return kept && covers(large, kept->get(), budget);
}

bool Exponents::covers(const Symbol &large, const Symbol &small) const {
  unsigned budget = 64;
  return large.rate == small.rate && covers(large.value, small.value, budget);
}

Pairing Exponents::pair(Exponent exponent) const {
  Pairing pairing;
  // A score's own maximum comes first, and a pair that cannot overflow.
  for (int round : {0, 1, 2, 3}) {
    for (const Power &small : Exponent(exponent)) {
      for (const Power &large : Exponent(exponent)) {
        double own = exponent.count(small.symbol),
               other = exponent.count(large.symbol);
        if (own * other >= 0 || (own > 0) != (round % 2 == 0) ||
            !covers(large.symbol, small.symbol) ||
            (round < 2 &&
             !ShiftOp::findMax(small.symbol.value, large.symbol.value)))
          continue;
        double times = std::abs(own) < std::abs(other) ? own : -other;
        pairing.differences.push_back({small.symbol, large.symbol, times});
        exponent.add(small.symbol, -times);
        exponent.add(large.symbol, times);
      }
    }
  }
  pairing.rest = std::move(exponent);
  return pairing;
}

/// With the op that was written, and not with the rate. A maximum then rounds
/// as its element did, and the two still cancel.
Value Exponents::emit(const Symbol &symbol) const {
  const Rate *rate = symbol.rate;
  if (!rate)
    return symbol.value;
  Value size = b.createOrFold<math::AbsFOp>(rate->written),
        step = b.createOrFold<math::AbsFOp>(rate->unit);
  Value scaled = rate->divides ? quotient(symbol.value, size)
                               : product(symbol.value, size);
  return isConstant(step, 1) ? scaled : quotient(scaled, step);
}

Value Exponents::emitDifference(const Symbol &x, const Symbol &y) const {
  return emitShift(b, x.value, y.value, x.rate ? x.rate->rate : nullptr);
}

/// Symbols of which nothing is known. Two of three may cancel, so that many are
/// added in f64.
Value Exponents::emitRest(Exponent rest) const {
  Type type = b.getF32Type();
  for (const Power &power : rest)
    type = power.symbol.value.getType().isF64() ? b.getF64Type() : type;
  bool isLong =
      rest.size() > 2 ||
      (rest.size() == 2 && std::abs(rest[0].times) != std::abs(rest[1].times));
  for (Power &power : rest)
    if (isLong)
      power.symbol.value = f.convert(power.symbol.value, b.getF64Type());
  Value total;
  for (Power &plus : rest) {
    for (Power &minus : rest) {
      if (plus.times <= 0 || minus.times >= 0 ||
          plus.symbol.rate != minus.symbol.rate)
        continue;
      double shared = std::min(plus.times, -minus.times);
      total =
          add(total, times(emitDifference(plus.symbol, minus.symbol), shared));
      plus.times -= shared;
      minus.times += shared;
    }
  }
  for (auto [symbol, count] : rest)
    if (count > 0)
      total = add(total, times(emit(symbol), count));
  for (auto [symbol, count] : rest)
    if (count < 0)
      total = subtract(total, times(emit(symbol), -count));
  return total && isLong ? f.convert(total, type) : total;
}

Value Exponents::emit(const Exponent &exponent) const {
  Pairing pairing = pair(exponent);
  Value total = emitRest(pairing.rest);
  for (auto [small, large, count] : pairing.differences)
    if (count > 0)
      total = add(total, times(emitDifference(small, large), count));
  for (auto [small, large, count] : pairing.differences)
    if (count < 0)
      total = subtract(total, times(emitDifference(small, large), -count));
  return total;
}

Symbol Exponents::collapse(const Exponent &exponent) {
  if (exponent.size() == 1 && exponent.front().times == 1)
    return exponent.front().symbol;
  auto &known = collapsed[exponent.front().symbol.value];
  for (const auto &[other, symbol] : known)
    if (other == exponent)
      return symbol;
  return known.emplace_back(exponent, Symbol{emit(exponent)}).second;
}
