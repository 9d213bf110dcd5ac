#include "Scaled.h"

#include "../Tidy.h"
#include "softmax/Analysis/Shift.h"

using namespace mlir;
using namespace mlir::softmax;
using enum arith::CmpFPredicate;

Value Algebra::product(Value x, Value y) const {
  if (!x || !y)
    return x ? x : y;
  f.unify(x, y);
  return f.mul(x, y);
}

Value Algebra::quotient(Value numerator, Value denominator) const {
  if (!denominator)
    return numerator;
  numerator = numerator ? numerator : f.like(denominator, 1);
  f.unify(numerator, denominator);
  return f.div(numerator, denominator);
}

Value Algebra::add(Value x, Value y) const {
  if (!x || !y)
    return x ? x : y;
  f.unify(x, y);
  return f.add(x, y);
}

Value Algebra::subtract(Value x, Value y) const {
  if (!x || !y)
    return y ? f.neg(y) : x;
  f.unify(x, y);
  return f.sub(x, y);
}

/// All of it folds for a constant.
const Rate *Algebra::getRate(Value written, bool divides) {
  for (const Rate &known : rates)
    if (known.written == written && known.divides == divides)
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

/// The rate is null where `value` is no product with one.
std::pair<Value, const Rate *> Algebra::splitProduct(Value value) {
  if (std::optional<Shift> shift = matchShift(value);
      shift && shift->rate && getConstant(shift->rate))
    return {emitShift(b, shift->score, shift->pivot, nullptr),
            getRate(shift->rate, /*divides=*/false)};
  Operation *op = value.getDefiningOp();
  if (!isa_and_present<arith::MulFOp, arith::DivFOp>(op) ||
      value.getType().getIntOrFloatBitWidth() < 32)
    return {value, nullptr};
  Value score = op->getOperand(0), written = op->getOperand(1);
  bool divides = isa<arith::DivFOp>(op);
  if (!divides && variation.variesInRow(written))
    std::swap(score, written);
  if (variation.variesInRow(written) || variation.variesOnSide(written) ||
      (!divides && !variation.variesInRow(score)) ||
      std::isnan(getConstant(written).value_or(0)))
    return {value, nullptr};
  return {score, getRate(written, divides)};
}

Value Algebra::applyUnit(Value value, const Rate *rate) const {
  return rate && !isConstant(rate->unit, 1) ? f.mul(value, rate->unit) : value;
}

Exponent Algebra::peel(Value value) {
  if (auto known = peeled.find(value); known != peeled.end())
    return known->second;
  SmallVector<OpOperand *> masks;
  Value inner = value;
  while (auto select = inner.getDefiningOp<arith::SelectOp>()) {
    bool keepsTrue = isConstant(select.getFalseValue(), -kInfinity);
    if (!keepsTrue && !isConstant(select.getTrueValue(), -kInfinity))
      break;
    inner = masks.emplace_back(&select->getOpOperand(keepsTrue ? 1 : 2))->get();
  }
  auto [score, rate] = splitProduct(inner);
  if (!rate)
    return {f.widen(value)};
  score = applyUnit(score, rate);
  for (OpOperand *mask : llvm::reverse(masks)) {
    Operation *copy = b.clone(*mask->getOwner());
    copy->setOperand(mask->getOperandNumber(), score);
    score = copy->getResult(0);
  }
  return peeled[value] = {score, rate};
}

Scaled Algebra::exponentiate(Value value) {
  // A shift by a reduction, such as a maximum that is replaced by 0 where it is
  // not finite, cancels as a factor of its own. Only one maximum then remains.
  auto [inner, rate] = splitProduct(value);
  Operation *shift = inner.getDefiningOp();
  if (!isa_and_present<arith::SubFOp, ShiftOp>(shift) ||
      shift->getNumOperands() != 2)
    return {.up = {peel(value)}};
  Value score = shift->getOperand(0), offset = shift->getOperand(1);
  if (!matchLogProbability(inner) &&
      inner.getType().getIntOrFloatBitWidth() >= 32 &&
      variation.variesInRow(score) && !variation.variesInRow(offset) &&
      variation.getDepth(offset) > 0)
    return {.up = {{applyUnit(score, rate), rate}},
            .down = {{applyUnit(offset, rate), rate}}};
  return {.up = {peel(value)}};
}

Value Algebra::weigh(Value exponential, Value numerator) const {
  SmallVector<Value> later;
  for (auto found = factors.find(numerator);
       exponential && found != factors.end(); found = factors.find(numerator)) {
    numerator = found->second.first;
    later.push_back(found->second.second);
  }
  Value result = product(exponential, numerator);
  for (Value factor : llvm::reverse(later))
    result = product(result, factor);
  return result;
}

Scaled Algebra::multiply(Scaled x, const Scaled &y) {
  Value first = x.numerator, second = y.numerator;
  x.numerator = product(first, second);
  if (x.up.empty() && x.down.empty())
    std::swap(first, second);
  if (first && second)
    factors[x.numerator] = {first, second};
  x.denominator = product(x.denominator, y.denominator);
  x.summed |= y.summed;
  auto merge = [](ArrayRef<Exponent> added, Exponents &same,
                  Exponents &opposite) {
    for (const Exponent &symbol : added) {
      auto *twin = llvm::find(opposite, symbol);
      if (twin == opposite.end())
        same.push_back(symbol);
      else
        opposite.erase(twin);
    }
  };
  merge(y.up, x.up, x.down);
  merge(y.down, x.down, x.up);
  return x;
}

/// With the op that was written, and not with the rate. A maximum then rounds
/// as its element did, and the two still cancel.
Value Algebra::emitExponent(const Exponent &exponent) const {
  const Rate *rate = exponent.rate;
  if (!rate)
    return exponent.value;
  Value size = b.createOrFold<math::AbsFOp>(rate->written),
        step = b.createOrFold<math::AbsFOp>(rate->unit);
  Value scaled = rate->divides ? quotient(exponent.value, size)
                               : product(exponent.value, size);
  return isConstant(step, 1) ? scaled : quotient(scaled, step);
}

Value Algebra::emitDifference(const Exponent &x, const Exponent &y) const {
  return emitShift(b, x.value, y.value, x.rate ? x.rate->rate : nullptr);
}

Value Algebra::emitExponent(ArrayRef<Exponent> up,
                            ArrayRef<Exponent> down) const {
  Value total;
  for (auto [plus, minus] : llvm::zip_longest(up, down)) {
    if (plus && minus && plus->rate == minus->rate) {
      total = add(total, emitDifference(*plus, *minus));
      continue;
    }
    Value part = plus ? emitExponent(*plus) : nullptr;
    total = add(total, subtract(part, minus ? emitExponent(*minus) : nullptr));
  }
  return total;
}
