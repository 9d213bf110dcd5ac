// Floating-point ops. Bounds follow to first order.

#include "Scalar.h"

#include "Contract.h"
#include "Random.h"
#include "Rounding.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/IR/Matchers.h"
#include "mlir/IR/TypeUtilities.h"
#include "softmax/Dialect/SoftmaxOps.h"
#include "llvm/ADT/APSInt.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace mlir::softmax;
using namespace mlir::softmax::reference;
using Operands = ArrayRef<const Scalar *>;

Scalar reference::makeFloat(const Real &value, const Real &bound) {
  if (!value.isFinite())
    return {value};
  return {value, bound.isNaN() ? Real(INFINITY) : bound};
}

Scalar reference::inheritUnknown(Scalar result, Operands operands) {
  for (const Scalar *operand : operands)
    if (!operand->value.isFinite() && !operand->bound.isZero())
      result.bound = INFINITY;
  return result;
}

/// An integer has no other use for `value`, which makes it unknown as NaN.
static Scalar inheritUnknownInteger(const Scalar &result, Operands operands) {
  if (inheritUnknown({}, operands).bound.isZero())
    return result;
  return makePosition(result.integer, /*isCertain=*/false);
}

Scalar reference::makePosition(int64_t position, bool isCertain) {
  Scalar scalar = isCertain ? Scalar() : makeUnknown(NAN);
  scalar.integer = position;
  return scalar;
}

/// Whether the error of `x` leaves its sign open.
static bool mayBeZero(const Scalar &x) {
  return !x.bound.isZero() && x.value.isFinite() && !(x.bound < x.value.abs());
}

Real reference::scaleBound(const Real &magnitude, const Real &bound) {
  return bound.isZero() || magnitude.isZero() ? Real()
                                              : magnitude.abs() * bound;
}

/// `ulps` units in the last place of `type`. Those of f16 stop shrinking at
/// magnitudes that are common.
static Real getRoundingError(const Real &value, Type type, double ulps = 1) {
  Real error = value.abs() * getUlp(1, type);
  if (type.isF16() && !value.isZero())
    error = error.apply(mpfr_max, getUlp(0, type));
  return error * ulps;
}

static Scalar rounded(const Real &value, const Real &bound, Type type,
                      double ulps = 1) {
  return makeFloat(value, bound + getRoundingError(value, type, ulps));
}

Scalar reference::addRounding(const Scalar &x, Type type) {
  Scalar result = rounded(x.value, x.bound, type);
  result.origin = x.origin;
  return inheritUnknown(result, &x);
}

Scalar reference::getMaximum(const Scalar &x, const Scalar &y) {
  if (x.value.isNaN() || y.value.isNaN())
    return inheritUnknown({NAN}, {&x, &y});
  const Scalar &high = x.value < y.value ? y : x, &low = &high == &x ? y : x;
  // The lower one matters only if its error can lift it past the other.
  Real overtakes = low.value + low.bound - high.value;
  Scalar result =
      makeFloat(high.value, high.bound < overtakes ? overtakes : high.bound);
  result.origin = std::max(x.origin, y.origin);
  return inheritUnknown(result, {&x, &y});
}

static Scalar negate(const Scalar &x) { return {-x.value, x.bound}; }

/// A term takes a quarter of a probability's constant error. The sum that it is
/// divided by takes the rest.
Scalar reference::exponentiate(const Scalar &x, const Real &top, Type type) {
  Real value = x.value.apply(mpfr_exp);
  if (!x.value.isFinite())
    return inheritUnknown({value}, &x);
  if (!value.isFinite())
    return makeUnknown(value);
  if (value.isZero())
    return {value, (x.value + x.bound).apply(mpfr_exp) +
                       Real(1).shift(Real::kNegligibleExponent)};
  double scale = getScale(type);
  Real relative = Real(1e-6 * scale) + (top - x.value).abs() * (2e-7 * scale);
  Scalar result =
      rounded(value, scaleBound(value, relative + x.bound.apply(mpfr_expm1)),
              type, /*ulps=*/type.getIntOrFloatBitWidth() == 16 ? 1 : 0);
  result.origin = Origin::Exponential;
  return result;
}

Scalar reference::multiply(const Scalar &x, const Scalar &y, Type type) {
  Real value = x.value * y.value;
  if ((x.value.abs() == INFINITY && mayBeZero(y)) ||
      (y.value.abs() == INFINITY && mayBeZero(x)))
    return makeUnknown(value);
  // (x + a) * (y + b) - x * y is x * b + y * a + a * b. The last term is all
  // that is left in the square of a difference that cancels.
  Real error = scaleBound(x.value, y.bound) + scaleBound(y.value, x.bound) +
               scaleBound(x.bound, y.bound);
  return inheritUnknown(rounded(value, error, type), {&x, &y});
}

/// Summing may cost half of a probability's constant error, on every term.
Scalar reference::accumulate(const Scalar &sum, const Scalar &term, Type type) {
  Real own = term.value.abs() * (2e-6 * getScale(type));
  Scalar result =
      makeFloat(sum.value + term.value, sum.bound + term.bound + own);
  result.origin = std::max(sum.origin, term.origin);
  return inheritUnknown(result, {&sum, &term});
}

/// Whether `x` is exactly a whole number, so small that `type` holds any sum of
/// two such.
static bool isCount(const Scalar &x, Type type) {
  return x.bound.isZero() && x.value.apply(mpfr_rint) == x.value &&
         x.value.abs() * getUlp(1, type) < 1;
}

/// Sums of positions are exact, which keeps the masks made from them certain.
static Scalar add(const Scalar &x, const Scalar &y, Type type) {
  return rounded(x.value + y.value, x.bound + y.bound, type,
                 /*ulps=*/isCount(x, type) && isCount(y, type) ? 0 : 1);
}

static Scalar divide(const Scalar &x, const Scalar &y, Type type) {
  Real value = x.value / y.value;
  if (y.value.isZero() && !x.value.isNaN() && (mayBeZero(x) || mayBeZero(y)))
    return makeUnknown(value);
  Real error = x.bound + scaleBound(value, y.bound);
  return rounded(value, error.isZero() ? error : error / y.value.abs(), type);
}

/// An exact value is rounded as written, and so is one that is sure to
/// overflow. Any other may round either way, or not at all if that is optional.
static Scalar narrow(const Scalar &x, Type type,
                     Rounding rounding = Rounding::Optional) {
  auto round = [&](const Real &value) -> Real {
    return roundToNearest(value.toDouble(), type);
  };
  Real nearest = round(x.value);
  if (x.bound.isZero() || round(x.value.abs() - x.bound) == INFINITY)
    return {nearest};
  Real slack = x.bound + getUlp(x.value.toDouble(), type);
  if (rounding == Rounding::Optional || !nearest.isFinite())
    return makeFloat(x.value, slack);
  if (rounding == Rounding::Meant)
    return makeFloat(nearest, slack);
  // An exponential that rounds to 0 may keep its value, as if the exponent
  // never ran out.
  Real low = round(x.value - x.bound), high = round(x.value + x.bound);
  bool vanishes = low.isZero() || high.isZero();
  Real error = vanishes ? x.value.abs() + x.bound : Real();
  return makeFloat(nearest, high - low + error);
}

static bool compare(arith::CmpFPredicate predicate, const Real &x,
                    const Real &y) {
  double order = x < y ? -1 : y < x ? 1 : x == y ? 0 : NAN;
  return arith::applyCmpPredicate(predicate, APFloat(order), APFloat(0.0));
}

/// Whether the errors of `x` and `y` leave their order open. Equal values that
/// both have an error are taken for one computation, as in `x == max(x)`.
static bool mayChangeOrder(const Scalar &x, const Scalar &y, Type type) {
  Real error = x.bound + y.bound, gap = (x.value - y.value).abs();
  if (!gap.isFinite() || error < getUlp(0, type))
    return false;
  return gap.isZero() ? x.bound.isZero() || y.bound.isZero() : !(error < gap);
}

/// A function of one value. Its slope is found by trying the operand's error,
/// and nothing is known if that reaches a pole or the end of the domain.
static ScalarFunction unary(Real::Unary function, Type type, double ulps) {
  return [=](Operands x) {
    Real value = x[0]->value.apply(function), error;
    if (x[0]->bound.isZero())
      return rounded(value, error, type, ulps);
    for (const Real &step : {x[0]->bound, -x[0]->bound}) {
      Real other = (x[0]->value + step).apply(function);
      if (other.isFinite() != value.isFinite())
        return makeUnknown(value);
      error = error.apply(mpfr_max, (other - value).abs());
    }
    return rounded(value, error, type, ulps);
  };
}

/// MPFR's own differs from `1 / sqrt(x)` at -0.
static int reciprocalRoot(mpfr_ptr result, mpfr_srcptr x, mpfr_rnd_t rounding) {
  mpfr_sqrt(result, x, rounding);
  return mpfr_ui_div(result, 1, result, rounding);
}

/// A function of two values. Its slopes are found as those of `unary` are.
static Scalar apply(Real::Binary function, const Scalar &x, const Scalar &y,
                    Type type) {
  Real value = x.value.apply(function, y.value), error;
  if (x.bound.isZero() && y.bound.isZero())
    return rounded(value, error, type, 4);
  for (const Real &dx : {x.bound, -x.bound}) {
    for (const Real &dy : {y.bound, -y.bound}) {
      Real other = (x.value + dx).apply(function, y.value + dy);
      if (other.isFinite() != value.isFinite())
        return makeUnknown(value);
      error = error.apply(mpfr_max, (other - value).abs());
    }
  }
  return rounded(value, error, type, 4);
}

static ScalarFunction getMathFunction(Operation *op, Type type) {
  auto inexact = [&](Real::Unary function) { return unary(function, type, 4); };
  auto exact = [&](Real::Unary function) { return unary(function, type, 0); };
  return TypeSwitch<Operation *, ScalarFunction>(op)
      .Case([&](math::ExpOp) {
        return
            [=](Operands x) { return exponentiate(*x[0], x[0]->value, type); };
      })
      .Case([&](math::FmaOp) {
        return [=](Operands x) {
          return add(multiply(*x[0], *x[1], type), *x[2], type);
        };
      })
      .Case([&](math::PowFOp) {
        return [=](Operands x) { return apply(mpfr_pow, *x[0], *x[1], type); };
      })
      .Case([&](math::FPowIOp) {
        return [=](Operands x) {
          return apply(mpfr_pow, *x[0],
                       {Real::fromInteger(x[1]->integer, true)}, type);
        };
      })
      .Case([&](math::Atan2Op) {
        return
            [=](Operands x) { return apply(mpfr_atan2, *x[0], *x[1], type); };
      })
      .Case([&](arith::RemFOp) {
        return [=](Operands x) { return apply(mpfr_fmod, *x[0], *x[1], type); };
      })
      .Case([&](math::ClampFOp) {
        return [](Operands x) {
          return getMaximum(negate(getMaximum(negate(*x[0]), negate(*x[2]))),
                            *x[1]);
        };
      })
      .Case([&](math::IsNormalOp test) {
        auto own = cast<FloatType>(getElementTypeOrSelf(test.getOperand()));
        double least = APFloat::getSmallestNormalized(own.getFloatSemantics())
                           .convertToDouble();
        return [=](Operands x) -> Scalar {
          return {.integer =
                      x[0]->value.isFinite() && !(x[0]->value.abs() < least)};
        };
      })
      .Case([&](math::CopySignOp) {
        return [](Operands x) -> Scalar {
          return {x[0]->value.apply(mpfr_copysign, x[1]->value), x[0]->bound};
        };
      })
      .Case([&](math::IsNaNOp) {
        return [](Operands x) -> Scalar {
          return {.integer = x[0]->value.isNaN()};
        };
      })
      .Case([&](math::IsFiniteOp) {
        return [](Operands x) -> Scalar {
          return {.integer = x[0]->value.isFinite()};
        };
      })
      .Case([&](math::IsInfOp) {
        return [](Operands x) -> Scalar {
          return {.integer = x[0]->value.abs() == INFINITY};
        };
      })
      .Case([&](math::Exp2Op) { return inexact(mpfr_exp2); })
      .Case([&](math::ExpM1Op) { return inexact(mpfr_expm1); })
      .Case([&](math::LogOp) { return inexact(mpfr_log); })
      .Case([&](math::Log2Op) { return inexact(mpfr_log2); })
      .Case([&](math::Log10Op) { return inexact(mpfr_log10); })
      .Case([&](math::Log1pOp) { return inexact(mpfr_log1p); })
      .Case([&](math::TanhOp) { return inexact(mpfr_tanh); })
      .Case([&](math::SqrtOp) { return inexact(mpfr_sqrt); })
      .Case([&](math::RsqrtOp) { return inexact(reciprocalRoot); })
      .Case([&](math::ErfOp) { return inexact(mpfr_erf); })
      .Case([&](math::SinOp) { return inexact(mpfr_sin); })
      .Case([&](math::CosOp) { return inexact(mpfr_cos); })
      .Case([&](math::TanOp) { return inexact(mpfr_tan); })
      .Case([&](math::AsinOp) { return inexact(mpfr_asin); })
      .Case([&](math::AcosOp) { return inexact(mpfr_acos); })
      .Case([&](math::AtanOp) { return inexact(mpfr_atan); })
      .Case([&](math::SinhOp) { return inexact(mpfr_sinh); })
      .Case([&](math::CoshOp) { return inexact(mpfr_cosh); })
      .Case([&](math::AsinhOp) { return inexact(mpfr_asinh); })
      .Case([&](math::AcoshOp) { return inexact(mpfr_acosh); })
      .Case([&](math::AtanhOp) { return inexact(mpfr_atanh); })
      .Case([&](math::CbrtOp) { return inexact(mpfr_cbrt); })
      .Case([&](math::ErfcOp) { return inexact(mpfr_erfc); })
      .Case([&](math::AbsFOp) { return exact(mpfr_abs); })
      .Case([&](math::FloorOp) { return exact(mpfr_rint_floor); })
      .Case([&](math::CeilOp) { return exact(mpfr_rint_ceil); })
      .Case([&](math::TruncOp) { return exact(mpfr_rint_trunc); })
      .Case([&](math::RoundOp) { return exact(mpfr_rint_round); })
      .Case([&](math::RoundEvenOp) { return exact(mpfr_rint_roundeven); })
      .Default(getIntegerFunction(op));
}

/// `maximumf` and its kin. `sign` is -1 for a minimum.
static ScalarFunction extremum(double sign, bool propagatesNaN) {
  return [=](Operands x) {
    if (!propagatesNaN && (x[0]->value.isNaN() || x[1]->value.isNaN()))
      return *x[x[0]->value.isNaN() ? 1 : 0];
    return sign > 0 ? getMaximum(*x[0], *x[1])
                    : negate(getMaximum(negate(*x[0]), negate(*x[1])));
  };
}

static ScalarFunction getConstant(Attribute attr, Type type) {
  Scalar constant;
  if (auto real = dyn_cast<FloatAttr>(attr))
    constant = {real.getValueAsDouble()};
  else if (auto integer = dyn_cast<IntegerAttr>(attr))
    constant = makeInteger(integer.getValue(), type);
  else
    return nullptr;
  return [=](Operands) { return constant; };
}

static Scalar shift(Operands x, Type type) {
  Scalar difference = add(*x[0], negate(*x[1]), type);
  if (x.size() == 2 || (difference.value.isZero() && !x[2]->value.isFinite()))
    return difference;
  return multiply(difference, *x[2], type);
}

/// The scalar ops of our own dialect.
static ScalarFunction getOwnFunction(Operation *op, Type type) {
  return TypeSwitch<Operation *, ScalarFunction>(op)
      .Case([&](PivotOp) {
        Scalar lowest{
            APFloat::getLargest(cast<FloatType>(type).getFloatSemantics(),
                                /*Negative=*/true)
                .convertToDouble()};
        return [=](Operands x) { return getMaximum(*x[0], lowest); };
      })
      .Case([&](ShiftOp) { return [=](Operands x) { return shift(x, type); }; })
      .Case([](RandomKeyOp) {
        return [](Operands x) -> Scalar {
          return {.integer = static_cast<int64_t>(
                      getRandomKey(x[0]->integer, x[1]->integer))};
        };
      })
      .Case([](RandomBitsOp) {
        return [](Operands x) -> Scalar {
          return {.integer = getRandomBits(x[0]->integer, x[1]->integer,
                                           x[2]->integer)};
        };
      })
      .Case([](NeedsMaskOp) {
        return [](Operands) -> Scalar { return {.integer = 1}; };
      })
      .Case([](HeadroomOp op) {
        return [sign = op.getInverse() ? 1 : -1](Operands x) -> Scalar {
          int bits = llvm::bit_width(static_cast<uint64_t>(x[0]->integer));
          return {std::ldexp(1.0, sign * (bits + 2))};
        };
      })
      .Default([&](Operation *) { return getMathFunction(op, type); });
}

/// The bits of a float are known only if it is exact.
static Scalar reinterpret(const Scalar &x, Type from, Type to) {
  APInt bits =
      isa<FloatType>(from)
          ? FloatAttr::get(from, x.value.toDouble()).getValue().bitcastToAPInt()
          : toAPInt(x, from);
  auto real = dyn_cast<FloatType>(to);
  if (!real)
    return makePosition(makeInteger(bits, to).integer, x.bound.isZero());
  Real value = APFloat(real.getFloatSemantics(), bits).convertToDouble();
  return x.bound.isZero() ? Scalar{value} : makeUnknown(value);
}

static ScalarFunction getArithFunction(Operation *op, Type type) {
  auto binary = [&](Scalar (*function)(const Scalar &, const Scalar &, Type)) {
    return [=](Operands x) { return function(*x[0], *x[1], type); };
  };
  return TypeSwitch<Operation *, ScalarFunction>(op)
      .Case([&](arith::ConstantOp op) {
        return getConstant(op.getValue(), type);
      })
      .Case([&](arith::AddFOp) { return binary(add); })
      .Case([&](arith::MulFOp) { return binary(multiply); })
      .Case([&](arith::DivFOp) { return binary(divide); })
      .Case([&](arith::SubFOp) {
        return [=](Operands x) { return add(*x[0], negate(*x[1]), type); };
      })
      .Case([](arith::NegFOp) {
        return [](Operands x) { return negate(*x[0]); };
      })
      .Case([](arith::MaximumFOp) { return extremum(1, true); })
      .Case([](arith::MinimumFOp) { return extremum(-1, true); })
      .Case([](arith::MaxNumFOp) { return extremum(1, false); })
      .Case([](arith::MinNumFOp) { return extremum(-1, false); })
      .Case([](arith::ExtFOp) { return [](Operands x) { return *x[0]; }; })
      .Case([&](arith::TruncFOp cast) {
        return [=, rounding = getRounding(cast)](Operands x) {
          return narrow(*x[0], type, rounding);
        };
      })
      .Case([](arith::SelectOp) {
        return [](Operands x) { return *x[x[0]->integer ? 1 : 2]; };
      })
      .Case([](arith::CmpFOp op) {
        return [predicate = op.getPredicate(),
                compared = getElementTypeOrSelf(op.getLhs())](Operands x) {
          return makePosition(compare(predicate, x[0]->value, x[1]->value),
                              !mayChangeOrder(*x[0], *x[1], compared));
        };
      })
      .Case([&](arith::BitcastOp cast) {
        return [=, from = getElementTypeOrSelf(cast.getIn())](Operands x) {
          return reinterpret(*x[0], from, type);
        };
      })
      .Case<arith::SIToFPOp, arith::UIToFPOp>([&](auto) {
        return [=](Operands x) {
          bool isSigned = isa<arith::SIToFPOp>(op);
          APInt number =
              toAPInt(*x[0], getElementTypeOrSelf(op->getOperand(0)));
          number = isSigned ? number.sext(64) : number.zext(64);
          return narrow({Real::fromInteger(number.getSExtValue(), isSigned)},
                        type);
        };
      })
      .Case<arith::FPToSIOp, arith::FPToUIOp>([&](auto) {
        return [=](Operands x) {
          APSInt number(type.getIntOrFloatBitWidth(), isa<arith::FPToUIOp>(op));
          bool exact = false;
          APFloat(x[0]->value.toDouble())
              .convertToInteger(number, APFloat::rmTowardZero, &exact);
          return makeInteger(number, type);
        };
      })
      .Default([&](Operation *) { return getOwnFunction(op, type); });
}

static Origin findOrigin(Operation *op, Operands x) {
  if (isa<math::LogOp, math::Log2Op, math::Log10Op>(op))
    return Origin::Plain;
  if (isa<math::ExpOp, math::Exp2Op, math::ExpM1Op>(op) ||
      (isa<math::PowFOp>(op) && matchPattern(op->getOperand(0), m_Constant())))
    return Origin::Exponential;
  Origin least = Origin::Weighted, most = Origin::Plain;
  for (const Scalar *each : x) {
    least = std::min(least, each->origin);
    most = std::max(most, each->origin);
  }
  bool weighs = isa<arith::DivFOp>(op)
                    ? least == Origin::Plain
                    : isa<arith::MulFOp, math::FmaOp, arith::AddFOp,
                          arith::MaximumFOp, arith::MinimumFOp>(op);
  return weighs && most != Origin::Plain ? Origin::Weighted : most;
}

/// Rule 4 of the guarantee: an op on exponentials may round the exponent of its
/// result. A quotient's bound has that already if it is a probability.
static Scalar roundExponent(Operation *op, Scalar result, Operands x,
                            Type type) {
  result.origin = findOrigin(op, x);
  bool rounds = isa<math::Exp2Op, math::PowFOp, math::FPowIOp>(op)
                    ? result.origin != Origin::Plain
                    : isa<arith::MulFOp, arith::DivFOp>(op) &&
                          std::min(x[0]->origin, x[1]->origin) != Origin::Plain;
  if (!rounds || !result.value.isFinite() || result.value.isZero())
    return result;
  Real size = result.value.abs();
  Real error = size * size.apply(mpfr_log).abs() * (2e-7 * getScale(type));
  result.bound = isa<arith::DivFOp>(op) ? result.bound.apply(mpfr_max, error)
                                        : result.bound + error;
  return result;
}

ScalarFunction reference::getScalarFunction(Operation *op) {
  if (op->getNumResults() != 1)
    return nullptr;
  Type type = getElementTypeOrSelf(op->getResult(0));
  ScalarFunction function =
      type.isIntOrIndexOrFloat() ? getArithFunction(op, type) : nullptr;
  if (!function)
    return nullptr;
  // A select does not depend on the operand that it passes over.
  size_t count = isa<arith::SelectOp>(op) ? 1 : op->getNumOperands();
  return [=, isFloat = isa<FloatType>(type)](Operands x) {
    return isFloat ? inheritUnknown(roundExponent(op, function(x), x, type),
                                    x.take_front(count))
                   : inheritUnknownInteger(function(x), x.take_front(count));
  };
}
