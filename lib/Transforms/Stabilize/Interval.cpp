#include "Interval.h"

#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/IR/Matchers.h"
#include "softmax/Analysis/Shift.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace mlir::softmax;

/// No row is longer.
constexpr double kLongestRow = 0x1p40;

static Interval orAny(double low, double high) {
  return {std::isnan(low) ? -kInfinity : low,
          std::isnan(high) ? kInfinity : high};
}

Interval Interval::operator+(Interval other) const {
  return orAny(low + other.low, high + other.high);
}

Interval Interval::operator*(Interval other) const {
  auto times = [](double x, double y) { return x == 0 || y == 0 ? 0 : x * y; };
  auto [least, most] =
      std::minmax({times(low, other.low), times(low, other.high),
                   times(high, other.low), times(high, other.high)});
  return {least, most};
}

Interval Interval::invert() const {
  if (!hasOneSign())
    return {};
  Interval size{1 / getLargest(), 1 / std::abs(getSmallest())};
  return low >= 0 ? size.abs() : -size;
}

Interval Interval::addUp() const { return *this * Interval{1, kLongestRow}; }

static Interval boundPosition(int64_t size) {
  return {0, size < 0 ? kLongestRow : static_cast<double>(size)};
}

static Interval boundPower(Interval base, Interval power) {
  if (base.low < 0) {
    bool isEven = power.low == power.high && std::fmod(power.low, 2) == 0;
    return isEven ? boundPower(base.abs(), power) : Interval();
  }
  Interval exponent = Interval{std::log(base.low), std::log(base.high)} * power;
  return {std::exp(exponent.low), std::exp(exponent.high)};
}

/// Integers may wrap around, unless they stay far from the ends of their type.
static Interval boundInteger(Operation *op, ArrayRef<Interval> x) {
  Type type = getElementTypeOrSelf(op->getResult(0));
  if (type.isInteger(1))
    return {0, 1};
  APInt number;
  Interval found =
      TypeSwitch<Operation *, Interval>(op)
          .Case([&](arith::ConstantOp) {
            return matchPattern(op, m_ConstantInt(&number))
                       ? Interval::of(number.roundToDouble(/*isSigned=*/true))
                       : Interval();
          })
          .Case<IndexOp, SizeOp>([](auto query) {
            auto rows = cast<RowsOp>(query->getParentOp());
            return boundPosition(rows.getStaticDomain()[query.getDim()]);
          })
          .Case([](linalg::IndexOp index) {
            auto loops = cast<linalg::LinalgOp>(index->getParentOp());
            return boundPosition(loops.getStaticLoopRanges()[index.getDim()]);
          })
          .Case([&](arith::AddIOp) { return x[0] + x[1]; })
          .Case([&](arith::SubIOp) { return x[0] + -x[1]; })
          .Case([&](arith::MulIOp) { return x[0] * x[1]; })
          .Case([&](arith::SelectOp) { return x[1].join(x[2]); })
          .Case<arith::IndexCastOp, arith::ExtSIOp, arith::TruncIOp>(
              [&](auto cast) {
                return getElementTypeOrSelf(cast.getIn()).isInteger(1)
                           ? Interval{-1, 0}
                           : x[0];
              })
          .Case(
              [&](arith::ExtUIOp) { return x[0].low >= 0 ? x[0] : Interval(); })
          .Default(Interval());
  unsigned bits = type.isIndex() ? 64 : type.getIntOrFloatBitWidth();
  return found.getLargest() < std::ldexp(1.0, static_cast<int>(bits) - 1)
             ? found
             : Interval();
}

Interval softmax::propagateInterval(Operation *op, ArrayRef<Interval> x) {
  Value result = op->getResult(0);
  if (!isa<FloatType>(getElementTypeOrSelf(result)))
    return boundInteger(op, x);
  if (isNormalizer(result))
    return Interval::of(1).addUp();
  auto rising = [&](double (*function)(double)) {
    return orAny(function(x[0].low), function(x[0].high));
  };
  return TypeSwitch<Operation *, Interval>(op)
      .Case([&](arith::ConstantOp) {
        return Interval::of(getConstant(result).value_or(NAN));
      })
      .Case([&](arith::AddFOp) { return x[0] + x[1]; })
      .Case([&](arith::SubFOp) { return x[0] + -x[1]; })
      .Case([&](arith::MulFOp product) {
        return product.getLhs() == product.getRhs() ? x[0].abs() * x[0].abs()
                                                    : x[0] * x[1];
      })
      .Case([&](arith::DivFOp) { return x[0] * x[1].invert(); })
      .Case([&](math::FmaOp) { return x[0] * x[1] + x[2]; })
      .Case([&](arith::NegFOp) { return -x[0]; })
      .Case([&](math::AbsFOp) { return x[0].abs(); })
      .Case<arith::MaximumFOp, arith::MaxNumFOp>([&](auto) {
        return Interval{std::max(x[0].low, x[1].low),
                        std::max(x[0].high, x[1].high)};
      })
      .Case<arith::MinimumFOp, arith::MinNumFOp>([&](auto) {
        return Interval{std::min(x[0].low, x[1].low),
                        std::min(x[0].high, x[1].high)};
      })
      .Case([&](arith::SelectOp) { return x[1].join(x[2]); })
      .Case<arith::ExtFOp, arith::TruncFOp, MaxOp, GatherOp, LargestOp,
            PivotOp>([&](auto) { return x[0]; })
      .Case([&](arith::UIToFPOp) {
        return x[0].low >= 0 ? x[0] : Interval{0, kInfinity};
      })
      .Case([&](arith::SIToFPOp cast) {
        return getElementTypeOrSelf(cast.getIn()).isInteger(1) ? Interval{-1, 0}
                                                               : x[0];
      })
      .Case([&](math::ExpOp) { return rising(std::exp); })
      .Case([&](math::Exp2Op) { return rising(std::exp2); })
      .Case([&](math::ExpM1Op) { return rising(std::expm1); })
      .Case([&](math::LogOp) { return rising(std::log); })
      .Case([&](math::Log2Op) { return rising(std::log2); })
      .Case([&](math::Log10Op) { return rising(std::log10); })
      .Case([&](math::Log1pOp) { return rising(std::log1p); })
      .Case([&](math::TanhOp) { return rising(std::tanh); })
      .Case([&](math::ErfOp) { return rising(std::erf); })
      .Case<math::SinOp, math::CosOp>([](auto) { return Interval{-1, 1}; })
      .Case(
          [&](math::SqrtOp) { return rising(std::sqrt).meet({0, kInfinity}); })
      .Case([&](math::RsqrtOp) {
        return rising(std::sqrt).meet({0, kInfinity}).invert();
      })
      .Case<math::PowFOp, math::FPowIOp>(
          [&](auto) { return boundPower(x[0], x[1]); })
      .Case([](ShiftOp) { return Interval{-kInfinity, 0}; })
      .Case<SumOp, SideSumOp>([&](auto) { return x[0].addUp(); })
      .Default(Interval());
}
