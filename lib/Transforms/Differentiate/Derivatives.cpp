#include "Derivatives.h"

#include "Guards.h"
#include "softmax/Analysis/Expansion.h"
#include "llvm/ADT/TypeSwitch.h"

#include <numbers>

using namespace mlir;
using namespace mlir::softmax;
using enum arith::CmpFPredicate;
using std::numbers::ln10;
using std::numbers::ln2;

namespace {

/// `x` is the operand, `y` the result, and `g` its adjoint.
class Rules {
public:
  Rules(Joint &joint, OpOperand &use, Product adjoint)
      : joint(joint), b(joint.b), f(joint.f), op(use.getOwner()),
        number(use.getOperandNumber()), x(use.get()), y(op->getResult(0)),
        g(std::move(adjoint)) {}

  using Found = std::optional<Product>;
  Found applyArithmetic();
  Found applyRowOp();
  Found applyExponential();
  Found applyTrigonometric();

private:
  Product times(Value factor) const;
  Product timesScore(Value factor) const;
  Product choose(bool isMaximum);
  Product clamp();
  Product raise(Value exponent);

  Value getOther() const { return op->getOperand(1 - number); }
  Value compare(arith::CmpFPredicate predicate, Value left, Value right) {
    return arith::CmpFOp::create(b, predicate, left, right);
  }
  Value plus(Value value, double addend) {
    return f.add(joint.widen(value), joint.constant(addend));
  }
  Value square(Value value) {
    return f.mul(joint.widen(value), joint.widen(value));
  }
  /// `1 - value^2`, accurate near 1.
  Value complement(Value value) {
    Value wide = joint.widen(value);
    return f.fma(f.neg(wide), wide, joint.constant(1));
  }
  template <typename OpType>
  Value apply(Value value) {
    return OpType::create(b, joint.widen(value));
  }
  Value getSign(Value value) {
    return math::CopySignOp::create(b, joint.constant(1), joint.widen(value));
  }

  Joint &joint;
  ImplicitLocOpBuilder &b;
  FloatBuilder &f;
  Operation *op;
  unsigned number;
  Value x, y;
  Product g;
};

} // namespace

Product Rules::times(Value factor) const {
  Product parts = joint.factorize(factor), product = g.times(parts.constant);
  for (Value each : parts.factors)
    product = product.times(each);
  for (Value each : parts.divisors)
    product = product.over(each);
  for (auto [condition, holds] : parts.masks)
    product = product.where(condition, holds);
  return product;
}

/// An infinite score is hidden, and so adds nothing to its scale's gradient.
Product Rules::timesScore(Value factor) const {
  if (!g.isOfScore || !joint.variesInRow(factor) || joint.variesInRow(x))
    return times(factor);
  return g.times(factor).where(f.equals(f.abs(factor), kInfinity), false);
}

/// Equal operands share the gradient, but a constant bound takes none.
Product Rules::choose(bool isMaximum) {
  Value other = getOther();
  if (std::optional<double> floor = getConstant(other);
      isMaximum && floor > 0 && floor <= 0x1p-149 && leadsToRate(y))
    return g;
  Product kept = g.where(compare(isMaximum ? OLT : OGT, x, other), false);
  if (getConstant(other))
    return kept;
  return kept.times(
      f.select(compare(OEQ, x, other), joint.constant(0.5), joint.constant(1)));
}

Product Rules::clamp() {
  Value value = op->getOperand(0);
  Value isLow = compare(OLT, value, op->getOperand(1));
  Value isHigh = compare(OGT, value, op->getOperand(2));
  return number == 0 ? g.where(isLow, false).where(isHigh, false)
                     : g.where(number == 1 ? isLow : isHigh);
}

/// For the base of a power.
Product Rules::raise(Value exponent) {
  std::optional<double> known = getConstant(exponent);
  if (known == 2)
    return g.times(2).times(x);
  Value lower = known ? joint.constant(*known - 1) : plus(exponent, -1);
  Product product =
      g.times(exponent).times(math::PowFOp::create(b, joint.widen(x), lower));
  return known ? product : product.where(f.equals(exponent, 0), false);
}

Rules::Found Rules::applyArithmetic() {
  return TypeSwitch<Operation *, Found>(op)
      .Case<arith::AddFOp, arith::ExtFOp, arith::TruncFOp>(
          [&](auto) { return g; })
      .Case([&](arith::SubFOp) { return g.times(number ? -1 : 1); })
      .Case([&](arith::NegFOp) { return g.times(-1); })
      .Case([&](arith::MulFOp) { return timesScore(getOther()); })
      .Case(
          [&](math::FmaOp) { return number < 2 ? timesScore(getOther()) : g; })
      .Case([&](arith::DivFOp) {
        return number ? timesScore(y).over(x).times(-1) : g.over(getOther());
      })
      .Case([&](arith::RemFOp) {
        if (number == 0)
          return g;
        Value ratio = f.div(joint.widen(getOther()), joint.widen(x));
        return g.times(-1).times(apply<math::TruncOp>(ratio));
      })
      .Case([&](arith::SelectOp select) {
        return g.where(select.getCondition(), number == 1);
      })
      .Case<arith::MaximumFOp, arith::MaxNumFOp>(
          [&](auto) { return choose(/*isMaximum=*/true); })
      .Case<arith::MinimumFOp, arith::MinNumFOp>(
          [&](auto) { return choose(/*isMaximum=*/false); })
      .Case([&](math::ClampFOp) { return clamp(); })
      .Case([&](math::AbsFOp) {
        if (leadsToRate(y))
          return g.times(f.select(compare(OLT, x, f.like(x, 0)),
                                  joint.constant(-1), joint.constant(1)));
        return g.times(getSign(x)).where(f.equals(x, 0), false);
      })
      .Case([&](math::CopySignOp) {
        return number ? g.times(0) : g.times(getSign(x)).times(getSign(y));
      })
      .Case<math::FloorOp, math::CeilOp, math::RoundOp, math::RoundEvenOp,
            math::TruncOp>([&](auto) { return g.times(0); })
      .Default(std::nullopt);
}

Rules::Found Rules::applyRowOp() {
  auto isAt = [&](Value position) -> Value {
    return arith::CmpIOp::create(b, arith::CmpIPredicate::eq,
                                 emitPlace(b, joint.program.getAxes()),
                                 position);
  };
  return TypeSwitch<Operation *, Found>(op)
      .Case<SumOp, SideSumOp, PivotOp>([&](auto) { return g; })
      .Case([&](DotOp) { return times(getOther()); })
      .Case([&](MaxOp) {
        Value isTop = compare(OEQ, x, y);
        Product ties = joint.sum(Product().where(isTop), joint.axes);
        return g.over(joint.emit(ties)).where(isTop);
      })
      .Case([&](ShiftOp shift) {
        if (number == 2)
          return timesScore(f.sub(shift.getScore(), shift.getPivot()));
        return (shift.getRate() ? times(shift.getRate()) : g)
            .times(number ? -1 : 1);
      })
      .Case(
          [&](GatherOp gather) { return g.where(isAt(gather.getPosition())); })
      .Case([&](LargestOp largest) {
        return g.where(isAt(largest.getPosition()));
      })
      .Default(std::nullopt);
}

Rules::Found Rules::applyExponential() {
  auto grow = [&](Value power) {
    Product product = g.times(power);
    product.isOfScore = true;
    return product;
  };
  auto bell = [&](double sign) {
    return g.times(sign * 2 * std::numbers::inv_sqrtpi)
        .times(f.exp(f.neg(square(x))));
  };
  return TypeSwitch<Operation *, Found>(op)
      .Case([&](math::ExpOp) { return grow(y); })
      .Case([&](math::Exp2Op) { return grow(y).times(ln2); })
      .Case([&](math::ExpM1Op) { return grow(apply<math::ExpOp>(x)); })
      .Case([&](math::LogOp) { return g.over(x); })
      .Case([&](math::Log2Op) { return g.over(x).times(1 / ln2); })
      .Case([&](math::Log10Op) { return g.over(x).times(1 / ln10); })
      .Case([&](math::Log1pOp) { return g.over(plus(x, 1)); })
      .Case([&](math::SqrtOp) { return g.over(y).times(0.5); })
      .Case([&](math::RsqrtOp) { return g.times(y).over(x).times(-0.5); })
      .Case([&](math::CbrtOp) { return g.over(y).over(y).times(1.0 / 3); })
      .Case([&](math::PowFOp) {
        if (number == 0)
          return raise(getOther());
        return g.times(y)
            .times(apply<math::LogOp>(getOther()))
            .where(f.equals(getOther(), 0), false);
      })
      .Case([&](math::FPowIOp) {
        return raise(
            b.createOrFold<arith::SIToFPOp>(joint.compute, getOther()));
      })
      .Case([&](math::ErfOp) { return bell(1); })
      .Case([&](math::ErfcOp) { return bell(-1); })
      .Default(std::nullopt);
}

Rules::Found Rules::applyTrigonometric() {
  auto overRoot = [&](Value value) {
    return g.over(apply<math::SqrtOp>(value));
  };
  return TypeSwitch<Operation *, Found>(op)
      .Case([&](math::SinOp) { return g.times(apply<math::CosOp>(x)); })
      .Case(
          [&](math::CosOp) { return g.times(apply<math::SinOp>(x)).times(-1); })
      .Case([&](math::TanOp) { return g.times(plus(square(y), 1)); })
      .Case([&](math::SinhOp) { return g.times(apply<math::CoshOp>(x)); })
      .Case([&](math::CoshOp) { return g.times(apply<math::SinhOp>(x)); })
      .Case([&](math::TanhOp) { return g.times(complement(y)); })
      .Case([&](math::AsinOp) { return overRoot(complement(x)); })
      .Case([&](math::AcosOp) { return overRoot(complement(x)).times(-1); })
      .Case([&](math::AtanOp) { return g.over(plus(square(x), 1)); })
      .Case([&](math::Atan2Op) {
        return g.times(getOther())
            .over(f.add(square(x), square(getOther())))
            .times(number ? -1 : 1);
      })
      .Case([&](math::AsinhOp) { return overRoot(plus(square(x), 1)); })
      .Case([&](math::AcoshOp) { return overRoot(f.neg(complement(x))); })
      .Case([&](math::AtanhOp) { return g.over(complement(x)); })
      .Default(std::nullopt);
}

FailureOr<Product> softmax::pullBack(Joint &joint, OpOperand &use,
                                     Product adjoint) {
  Rules rules(joint, use, std::move(adjoint));
  for (auto family : {&Rules::applyArithmetic, &Rules::applyRowOp,
                      &Rules::applyExponential, &Rules::applyTrigonometric})
    if (Rules::Found found = (rules.*family)())
      return *found;
  return emitError(use.getOwner()->getLoc())
         << "cannot differentiate " << use.getOwner()->getName();
}
