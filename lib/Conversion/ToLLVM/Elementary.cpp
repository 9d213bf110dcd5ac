#include "Elementary.h"

#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/IR/TypeUtilities.h"
#include "softmax/Support/Float.h"
#include "llvm/ADT/TypeSwitch.h"

#include <numbers>

using namespace mlir;
using namespace mlir::softmax;
using std::numbers::ln2;
using std::numbers::pi;
using enum arith::CmpFPredicate;

/// The digits of 2 / pi, in base 2^53.
constexpr int64_t kTwoOverPi[] = {
    0x145f306dc9c882, 0x14a7f09d5f47d4, 0x1a6ee06db14acc, 0x13c439041fe516,
    0x757bd778ac36e,  0x91b8e909374b8,  0x324977504e8c,   0x121cfe1deb1cb1,
    0x534e7dd1046be,  0x14baed1213a671, 0x18135a2fbf209c, 0x191d639835339f,
    0x93908bf177bf2,  0xa0ec7fe25fff7,  0x102cc07f79788c, 0xb5a0a6d1f6d36,
    0xfd9e4f96136e9,  0x1d18fd9a797fa8, 0x16ba93dd63f5f2, 0x1f17b3d0739f78,
    0x14a525d4d7f6bf, 0xc47e357421580,  0x198237e3db5d5f};
/// pi / 2 and ln(2), less their nearest f64.
constexpr double kHalfPiLow = 6.123233995736766e-17,
                 kLn2Low = 2.3190468138462996e-17;

namespace {

/// A sum of two f64, of which `low` is below the last place of `high`.
struct Wide {
  Value high, low;
};

/// Each function takes and gives f64, a scalar or a vector.
class Elementary {
public:
  explicit Elementary(Operation *op) : b(op->getLoc(), op), f(b) {}

  /// Null if `op` is none of these functions.
  Value expand(Operation *op);

private:
  Wide add(Value x, Value y);
  Wide add(Wide x, Wide y);
  Wide multiply(Value x, Value y);
  Wide multiply(Wide x, Wide y);
  Value round(Value x) { return math::RoundEvenOp::create(b, x); }
  Value sqrt(Value x) { return math::SqrtOp::create(b, x); }
  Value withSign(Value size, Value x) {
    return math::CopySignOp::create(b, size, x);
  }
  Value plus(Value x, double y) { return f.add(x, f.like(x, y)); }
  Value times(Value x, double y) { return f.mul(x, f.like(x, y)); }
  /// The sum of `term(n) * x^n` for `n` below `count`.
  Value series(Value x, int count, function_ref<double(int)> term);

  std::array<Value, 2> sinAndCos(Value x, bool isNarrow);
  Value atan2(Value y, Value x);
  Value cathetus(Value x);
  Value hyperbolic(Value x, bool isOdd);
  Value area(Value x, Value near);
  Value cbrt(Value x);
  Value erfNearZero(Value x);
  Value erfcFarOut(Value size);
  Wide log(Value x);
  Value pow(Value x, Value y);
  Value remainder(Value x, Value y);

  ImplicitLocOpBuilder b;
  FloatBuilder f;
};

} // namespace

Wide Elementary::add(Value x, Value y) {
  Value sum = f.add(x, y), taken = f.sub(sum, x);
  Value rest = f.sub(x, f.sub(sum, taken));
  return {sum, f.add(rest, f.sub(y, taken))};
}

Wide Elementary::add(Wide x, Wide y) {
  Wide sum = add(x.high, y.high);
  return add(sum.high, f.add(sum.low, f.add(x.low, y.low)));
}

Wide Elementary::multiply(Value x, Value y) {
  Value product = f.mul(x, y);
  return {product, f.fma(x, y, f.neg(product))};
}

Wide Elementary::multiply(Wide x, Wide y) {
  Wide product = multiply(x.high, y.high);
  return {product.high,
          f.fma(x.high, y.low, f.fma(x.low, y.high, product.low))};
}

Value Elementary::series(Value x, int count, function_ref<double(int)> term) {
  Value sum = f.like(x, term(count - 1));
  for (int n = count - 2; n >= 0; --n)
    sum = f.fma(sum, x, f.like(x, term(n)));
  return sum;
}

static double factorial(int n) { return n < 2 ? 1 : n * factorial(n - 1); }
static double alternate(int n) { return n % 2 == 0 ? 1 : -1; }

/// Counts quarter turns as Payne and Hanek do. Each product with a digit of
/// 2 / pi is exact, and its whole turns are dropped.
std::array<Value, 2> Elementary::sinAndCos(Value x, bool isNarrow) {
  constexpr int kNarrowDigits = 5, kFirstScaled = 10, kScale = 512;
  auto dropTurns = [&](Value y) {
    return f.fma(round(times(y, 0.25)), f.like(y, -4), y);
  };
  Value zero = f.like(x, 0), quarters = zero;
  Wide part{zero, zero};
  int count = isNarrow ? kNarrowDigits : std::size(kTwoOverPi);
  for (int place = 0; place < count; ++place) {
    int scale = place < kFirstScaled ? 0 : kScale;
    Value digit = f.like(x, std::ldexp(static_cast<double>(kTwoOverPi[place]),
                                       scale - 53 * (place + 1)));
    Wide product = multiply(times(x, std::ldexp(1, -scale)), digit);
    for (Value term : {product.high, product.low}) {
      Wide sum = add(part.high, dropTurns(term));
      Value whole = round(sum.high);
      quarters = f.add(quarters, whole);
      part = add(f.sub(sum.high, whole), f.add(sum.low, part.low));
    }
  }
  Wide angle = multiply(part, {f.like(x, pi / 2), f.like(x, kHalfPiLow)});
  Value isSmall = f.compare(OLT, f.abs(x), 0.75);
  Value r = f.select(isSmall, x, f.add(angle.high, angle.low));
  Value square = f.mul(r, r);
  int terms = isNarrow ? 6 : 10;
  Value sin = f.mul(r, series(square, terms, [](int n) {
                      return alternate(n) / factorial(2 * n + 1);
                    }));
  Value cos = series(square, terms,
                     [](int n) { return alternate(n) / factorial(2 * n); });
  auto turn = [&](Value by) {
    by = dropTurns(by);
    Value own = f.select(f.equals(f.abs(by), 1), cos, sin);
    return f.select(f.compare(OLT, f.abs(plus(by, -0.5)), 1), own, f.neg(own));
  };
  return {turn(quarters), turn(plus(quarters, 1))};
}

Value Elementary::atan2(Value y, Value x) {
  Value up = f.abs(y), right = f.abs(x), one = f.like(x, 1);
  Value z = f.select(arith::CmpFOp::create(b, OEQ, up, right),
                     f.select(f.equals(up, 0), up, one),
                     f.div(f.min(up, right), f.max(up, right)));
  // atan(z) = atan(1/2) + atan((z - 1/2) / (1 + z / 2))
  Value isFar = f.compare(OGT, z, 1.0 / 3);
  z = f.select(isFar, f.div(plus(z, -0.5), plus(times(z, 0.5), 1)), z);
  Value angle = f.mul(z, series(f.mul(z, z), 18, [](int n) {
                        return alternate(n) / (2 * n + 1);
                      }));
  angle = f.select(isFar, plus(angle, std::atan(0.5)), angle);
  angle = f.select(arith::CmpFOp::create(b, OGT, up, right),
                   f.sub(f.like(x, pi / 2), angle), angle);
  angle = f.select(f.compare(OLT, withSign(one, x), 0),
                   f.sub(f.like(x, pi), angle), angle);
  return withSign(angle, y);
}

/// sqrt(1 - x^2)
Value Elementary::cathetus(Value x) {
  return sqrt(f.fma(f.neg(x), x, f.like(x, 1)));
}

Value Elementary::hyperbolic(Value x, bool isOdd) {
  Value size = f.abs(x), less = math::ExpM1Op::create(b, size);
  Value whole = plus(less, 1);
  Value near = isOdd ? f.add(less, f.div(less, whole))
                     : f.add(whole, f.div(f.like(x, 1), whole));
  // The exponential overflows before its half does.
  Value root = f.exp(times(size, 0.5));
  Value result = f.select(f.compare(OGT, size, 700),
                          f.mul(times(root, 0.5), root), times(near, 0.5));
  return isOdd ? withSign(result, x) : result;
}

/// log(2 * x) where a square would overflow, and else log1p(near).
Value Elementary::area(Value x, Value near) {
  return f.select(f.compare(OGT, x, 0x1p28), plus(f.log(x), ln2),
                  f.log1p(near));
}

/// One step of Newton's method mends the rounding of the logarithm.
Value Elementary::cbrt(Value x) {
  Value size = f.abs(x), root = f.exp(times(f.log(size), 1.0 / 3));
  Value gap = f.sub(f.div(f.div(size, root), root), root);
  return f.select(f.compare(UNO, gap, 0), x,
                  withSign(f.fma(gap, f.like(x, 1.0 / 3), root), x));
}

/// For abs(x) <= 1/2.
Value Elementary::erfNearZero(Value x) {
  return f.mul(x, series(f.mul(x, x), 13, [](int n) {
                 return 2 * std::numbers::inv_sqrtpi * alternate(n) /
                        (factorial(n) * (2 * n + 1));
               }));
}

/// From 1/2 on: the trapezoid rule with a step of 1/2 on the integral of
/// exp(-t^2) / (t^2 + x^2), and the term for its pole.
Value Elementary::erfcFarOut(Value size) {
  Value x = f.min(size, f.like(size, 30));
  Wide square = multiply(x, x);
  Value sum = f.like(x, 0);
  for (int n = 13; n >= 0; --n)
    sum = f.add(sum, f.div(f.like(x, n ? std::exp(-0.25 * n * n) : 0.5),
                           plus(square.high, 0.25 * n * n)));
  sum = f.div(f.mul(x, f.fma(f.neg(square.low), sum, sum)), f.like(x, pi));
  Value pole = f.div(f.like(x, -2), math::ExpM1Op::create(b, times(x, 4 * pi)));
  return f.fma(sum, f.exp(f.neg(square.high)),
               f.select(f.compare(OLT, x, 2 * pi), pole, f.like(x, 0)));
}

/// For a finite x above 0, as 2^n * m with log(m) = 2 * atanh((m - 1) / (m +
/// 1)).
Wide Elementary::log(Value x) {
  Value n = round(math::Log2Op::create(b, x)), half = round(times(n, 0.5));
  Value m = f.mul(x, math::Exp2Op::create(b, f.neg(half)));
  m = f.mul(m, math::Exp2Op::create(b, f.sub(half, n)));
  Value below = plus(m, -1);
  Wide above = add(m, f.like(x, 1));
  Value high = f.div(below, above.high);
  Value rest =
      f.fma(f.neg(high), above.low, f.fma(f.neg(high), above.high, below));
  Wide s{high, f.div(rest, above.high)}, square = multiply(s, s);
  Value tail = f.mul(square.high, series(square.high, 12, [](int power) {
                       return 2.0 / (2 * power + 5);
                     }));
  Wide factor = add({f.like(x, 2.0 / 3), f.like(x, 0x1p-53 / 3)},
                    Wide{tail, f.like(x, 0)});
  Wide own = add(Wide{times(s.high, 2), times(s.low, 2)},
                 multiply(multiply(square, s), factor));
  return add(multiply({n, f.like(x, 0)}, {f.like(x, ln2), f.like(x, kLn2Low)}),
             own);
}

/// abs(x)^y. The product with the logarithm needs more digits than f64 has.
Value Elementary::pow(Value x, Value y) {
  Value size = f.abs(x), rough = f.mul(y, f.log(size));
  Wide power = multiply(log(size), {y, f.like(y, 0)});
  Value root = f.exp(times(power.high, 0.5)), whole = f.exp(power.high);
  Value exact =
      f.select(f.compare(OLT, power.high, 700), f.fma(whole, power.low, whole),
               f.mul(f.fma(root, power.low, root), root));
  return f.select(f.compare(OLT, f.abs(rough), 750), exact, f.exp(rough));
}

/// Exact, as C's `fmod`. Each round takes off up to 40 bits of the quotient.
Value Elementary::remainder(Value x, Value y) {
  Value divisor = f.abs(y);
  Value start =
      f.select(arith::AndIOp::create(b, f.compare(OLT, f.abs(x), kInfinity),
                                     f.compare(OGT, divisor, 0)),
               f.abs(x), f.like(x, NAN));
  auto repeat = [&](Value first, function_ref<Value(Value)> goesOn,
                    function_ref<Value(Value)> step) {
    auto loop = scf::WhileOp::create(b, first.getType(), first);
    OpBuilder::InsertionGuard guard(b);
    Value now =
        b.createBlock(&loop.getBefore(), {}, first.getType(), b.getLoc())
            ->getArgument(0);
    scf::ConditionOp::create(b, goesOn(now), now);
    now = b.createBlock(&loop.getAfter(), {}, first.getType(), b.getLoc())
              ->getArgument(0);
    scf::YieldOp::create(b, step(now));
    return loop.getResult(0);
  };
  auto reaches = [&](Value rest, Value part) -> Value {
    return arith::CmpFOp::create(b, OGE, rest, part);
  };
  auto reduce = [&](Value rest) {
    auto grow = [&](Value part) { return times(part, 0x1p40); };
    Value part = repeat(
        divisor, [&](Value each) { return reaches(rest, grow(each)); }, grow);
    Value quotient = math::FloorOp::create(b, f.div(rest, part));
    rest = f.fma(f.neg(quotient), part, rest);
    return f.select(f.compare(OLT, rest, 0), f.add(rest, part), rest);
  };
  return withSign(
      repeat(
          start, [&](Value rest) { return reaches(rest, divisor); }, reduce),
      x);
}

Value Elementary::expand(Operation *op) {
  if (!isa<arith::RemFOp, math::AcosOp, math::AcoshOp, math::AsinOp,
           math::AsinhOp, math::Atan2Op, math::AtanOp, math::AtanhOp,
           math::CbrtOp, math::CosOp, math::CoshOp, math::ErfOp, math::ErfcOp,
           math::PowFOp, math::SinOp, math::SinhOp, math::TanOp>(op))
    return nullptr;
  Type element = getElementTypeOrSelf(op->getResult(0));
  bool isNarrow = !element.isF64();
  // DeviceMath.cpp has shorter ways for these.
  if (isa<math::ErfOp, math::PowFOp>(op) &&
      (isNarrow ||
       (isa<math::PowFOp>(op) && isSquareOrCube(op->getOperand(1)))))
    return nullptr;
  Value x = f.convert(op->getOperand(0), b.getF64Type()),
        y = f.convert(op->getOperands().back(), b.getF64Type());
  Value size = f.abs(x), one = f.like(x, 1);
  Value result =
      TypeSwitch<Operation *, Value>(op)
          .Case([&](math::SinOp) { return sinAndCos(x, isNarrow)[0]; })
          .Case([&](math::CosOp) { return sinAndCos(x, isNarrow)[1]; })
          .Case([&](math::TanOp) {
            auto [sin, cos] = sinAndCos(x, isNarrow);
            return f.div(sin, cos);
          })
          .Case([&](math::Atan2Op) { return atan2(x, y); })
          .Case([&](math::AtanOp) { return atan2(x, one); })
          .Case([&](math::AsinOp) { return atan2(x, cathetus(x)); })
          .Case([&](math::AcosOp) { return atan2(cathetus(x), x); })
          .Case([&](math::SinhOp) { return hyperbolic(x, /*isOdd=*/true); })
          .Case([&](math::CoshOp) { return hyperbolic(x, /*isOdd=*/false); })
          .Case([&](math::AsinhOp) {
            Value root = plus(sqrt(f.fma(x, x, one)), 1);
            return withSign(area(size, f.fma(size, f.div(size, root), size)),
                            x);
          })
          .Case([&](math::AcoshOp) {
            Value t =
                f.select(f.compare(OLT, x, 1), f.like(x, NAN), plus(x, -1));
            return area(x, f.add(t, sqrt(f.mul(t, plus(t, 2)))));
          })
          .Case([&](math::AtanhOp) {
            Value ratio = f.div(times(size, 2), f.sub(one, size));
            return withSign(times(f.log1p(ratio), 0.5), x);
          })
          .Case([&](math::CbrtOp) { return cbrt(x); })
          .Case([&](math::ErfOp) {
            Value far = withSign(f.sub(one, erfcFarOut(size)), x);
            return f.select(f.compare(OLE, size, 0.5), erfNearZero(x), far);
          })
          .Case([&](math::ErfcOp) {
            Value far = erfcFarOut(size);
            far = f.select(f.compare(OLT, x, 0), f.sub(f.like(x, 2), far), far);
            return f.select(f.compare(OLE, size, 0.5),
                            f.sub(one, erfNearZero(x)), far);
          })
          .Case([&](math::PowFOp) { return completePower(b, x, y, pow(x, y)); })
          .Default([&](Operation *) {
            SmallVector<Value> lanes;
            for (auto [dividend, divisor] :
                 llvm::zip(splitLanes(b, x), splitLanes(b, y)))
              lanes.push_back(remainder(dividend, divisor));
            return joinLanes(b, lanes);
          });
  return f.convert(result, element);
}

Value softmax::completePower(ImplicitLocOpBuilder &b, Value x, Value y,
                             Value magnitude) {
  FloatBuilder f(b);
  auto isWhole = [&](Value z) -> Value {
    return arith::CmpFOp::create(b, OEQ, math::FloorOp::create(b, z), z);
  };
  Value one = f.like(x, 1);
  magnitude = f.select(f.equals(f.abs(x), 1), one, magnitude);
  Value withSign = math::CopySignOp::create(b, magnitude, x);
  Value whole =
      f.select(isWhole(f.mul(y, f.like(y, 0.5))), magnitude, withSign);
  Value hasNoRoot = f.compare(OLT, x, 0);
  hasNoRoot =
      arith::AndIOp::create(b, hasNoRoot, f.compare(OGT, x, -kInfinity));
  Value root = f.select(hasNoRoot, f.like(x, NAN), magnitude);
  Value power = f.select(isWhole(y), whole, root);
  return f.select(f.equals(y, 0), one, power);
}

bool softmax::isSquareOrCube(Value exponent) {
  return isConstant(exponent, 2) || isConstant(exponent, 3);
}

void softmax::expandElementary(Operation *root) {
  root->walk([](Operation *op) {
    if (Value expanded = Elementary(op).expand(op)) {
      op->getResult(0).replaceAllUsesWith(expanded);
      op->erase();
    }
  });
}
