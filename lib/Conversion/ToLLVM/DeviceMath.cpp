#include "DeviceMath.h"

#include "Elementary.h"
#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/Dialect/LLVMIR/NVVMDialect.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "mlir/IR/TypeUtilities.h"
#include "softmax/Support/Float.h"
#include "softmax/Support/Marks.h"
#include "llvm/ADT/TypeSwitch.h"

#include <numbers>

using namespace mlir;
using namespace mlir::softmax;
using std::numbers::ln2;
using std::numbers::log2e;
using enum arith::CmpFPredicate;

namespace {

/// Facts about f32 or f64.
struct Format {
  explicit Format(Type type) {
    if (!getElementTypeOrSelf(type).isF64())
      return;
    mantissa = 52;
    bias = 1023;
    magic = 0x1.8p52;
    ln2Low = 2.3190468138462996e-17;
  }

  int mantissa = 23, bias = 127;
  /// Adding this rounds to an integer, which ends up in the low bits.
  double magic = 0x1.8p23;
  /// ln(2) less the nearest number of the type.
  double ln2Low = ln2 - static_cast<float>(ln2);
};

/// Each function takes and gives f32 or f64, a scalar or a vector.
class Expander {
public:
  Expander(Operation *op, bool onGpu)
      : b(op->getLoc(), op), f(b), onGpu(onGpu) {}

  /// The expansion of `op`, or null if it has none. Divisions wait for the
  /// second walk, since an exponential may take theirs in.
  Value expand(Operation *op, bool isFirstWalk);

private:
  Value expandUnary(Operation *op, Value x);
  Value perLane(Value x, function_ref<Value(Value)> scalar);
  Value widenPairs(Value x);
  Value roundToBFloat(Value x);
  Value scaleOnce(Value x, double factor);
  Value divideByConstant(arith::DivFOp div);
  Value ex2(Value x);
  Value exp(Value x);
  Value expBySeries(Value x, bool baseTwo);
  Value expOfShift(Value x);
  Value expNearZero(Value r);
  Value toExponent(Value biased, Type type);
  Value expm1(Value x);
  Value log(Value x);
  Value log1p(Value x);
  Value tanh(Value x);
  Value erf(Value x);
  Value pow(Value x, Value y);
  Value horner(Value x, ArrayRef<double> coefficients);
  Value integer(Value model, int64_t number);
  Value toBits(Value x);

  ImplicitLocOpBuilder b;
  FloatBuilder f;
  bool onGpu;
};

} // namespace

static bool isF64(Value x) { return getElementTypeOrSelf(x).isF64(); }

Value Expander::perLane(Value x, function_ref<Value(Value)> scalar) {
  if (!isa<VectorType>(x.getType()))
    return scalar(x);
  SmallVector<Value> lanes;
  for (int64_t lane = 0; lane < countLanes(x.getType()); ++lane)
    lanes.push_back(scalar(vector::ExtractOp::create(b, x, lane)));
  return vector::FromElementsOp::create(b, x.getType(), lanes);
}

/// `coefficients` go from the highest power down.
Value Expander::horner(Value x, ArrayRef<double> coefficients) {
  Value sum = f.like(x, coefficients.front());
  for (double coefficient : coefficients.drop_front())
    sum = f.fma(sum, x, f.like(x, coefficient));
  return sum;
}

Value Expander::integer(Value model, int64_t number) {
  return f.broadcast(
      arith::ConstantIntOp::create(b, getElementTypeOrSelf(model), number),
      countLanes(model.getType()));
}

Value Expander::toBits(Value x) {
  Type bits = b.getIntegerType(isF64(x) ? 64 : 32);
  return arith::BitcastOp::create(b, withLanes(bits, countLanes(x.getType())),
                                  x);
}

/// Extends bf16 values to f32 with one instruction each. The back end would
/// take two for the upper half of each register.
Value Expander::widenPairs(Value x) {
  int64_t pairs = countLanes(x.getType()) / 2;
  Value words =
      vector::BitCastOp::create(b, VectorType::get(pairs, b.getI32Type()), x);
  SmallVector<Value> lanes;
  for (int64_t pair = 0; pair < pairs; ++pair) {
    Value word = vector::ExtractOp::create(b, words, pair);
    Value low = arith::ShLIOp::create(b, word, integer(word, 16));
    Value high = arith::AndIOp::create(b, word, integer(word, -0x10000));
    for (Value bits : {low, high})
      lanes.push_back(arith::BitcastOp::create(b, b.getF32Type(), bits));
  }
  return vector::FromElementsOp::create(
      b, VectorType::get(2 * pairs, b.getF32Type()), lanes);
}

/// Rounds f32 to the nearest bf16, with ties to even. Few CPUs can, and their
/// back ends would call a function for each lane.
Value Expander::roundToBFloat(Value x) {
  Value bits = toBits(x), sixteen = integer(bits, 16);
  Value odd = arith::AndIOp::create(b, arith::ShRUIOp::create(b, bits, sixteen),
                                    integer(bits, 1));
  Value raised = arith::AddIOp::create(
      b, arith::AddIOp::create(b, bits, integer(bits, 0x7fff)), odd);
  Value high = f.select(f.compare(UNO, x, 0), integer(bits, 0x7fc0),
                        arith::ShRUIOp::create(b, raised, sixteen));
  int64_t lanes = countLanes(x.getType());
  return arith::BitcastOp::create(
      b, withLanes(b.getBF16Type(), lanes),
      arith::TruncIOp::create(b, withLanes(b.getI16Type(), lanes), high));
}

static bool isAtMostZero(Value x) {
  auto clamp = x.getDefiningOp<arith::MinimumFOp>();
  return clamp && isConstant(clamp.getRhs(), 0);
}

/// `x * factor`, in one product with the constant factors that `x` has.
Value Expander::scaleOnce(Value x, double factor) {
  if (auto fma = x.getDefiningOp<math::FmaOp>())
    if (double joint = factor * getConstant(fma.getB()).value_or(0);
        0x1p-100 < joint && joint < 0x1p100 && isAtMostZero(fma.getA()))
      return f.fma(fma.getA(), f.like(x, joint),
                   f.mul(fma.getC(), f.like(x, factor)));
  while (isa_and_present<arith::MulFOp, arith::DivFOp>(x.getDefiningOp())) {
    Operation *op = x.getDefiningOp();
    double own = getConstant(op->getOperand(1)).value_or(0);
    double joint = isa<arith::MulFOp>(op) ? factor * own : factor / own;
    if (!(0x1p-100 < joint && joint < 0x1p100))
      break;
    x = op->getOperand(0);
    factor = joint;
  }
  return f.mul(x, f.like(x, factor));
}

/// Two products with the parts of the reciprocal are within 2^-47 of an f32
/// quotient before they round. The parts have one sign, so infinities stay.
Value Expander::divideByConstant(arith::DivFOp div) {
  double divisor = getConstant(div.getRhs()).value_or(0);
  if (!(0x1p-20 < std::abs(divisor) && std::abs(divisor) < 0x1p20))
    return nullptr;
  auto high = static_cast<float>(1 / divisor);
  if (std::abs(high) > std::abs(1 / divisor))
    high = std::nextafter(high, 0.0F);
  double low = 1 / divisor - high;
  Value x = div.getLhs();
  return low == 0 ? f.mul(x, f.like(x, high))
                  : f.fma(x, f.like(x, high), f.mul(x, f.like(x, low)));
}

/// 2^x in f32, to 2 units in the last place. Subnormal results become 0.
Value Expander::ex2(Value x) {
  return perLane(x, [&](Value lane) {
    return LLVM::CallIntrinsicOp::create(
               b, lane.getType(), b.getStringAttr("llvm.nvvm.ex2.approx.ftz"),
               lane)
        .getResult(0);
  });
}

/// exp(x) = 2^t * exp(r), where t is x * log2(e) rounded and r is what that
/// lost.
Value Expander::exp(Value x) {
  if (isF64(x) || !onGpu)
    return expBySeries(x, /*baseTwo=*/false);
  constexpr auto high = static_cast<double>(static_cast<float>(ln2));
  x = f.min(f.max(x, f.like(x, -128)), f.like(x, 128));
  Value t = f.mul(x, f.like(x, log2e));
  Value r = f.fma(t, f.like(x, high - ln2), f.fma(t, f.like(x, -high), x));
  return f.mul(ex2(t), f.add(r, f.like(x, 1)));
}

/// exp(r) for abs(r) <= ln(2) / 2, by Taylor's series.
Value Expander::expNearZero(Value r) {
  SmallVector<double> taylor{1};
  for (int power = 1; power <= (isF64(r) ? 13 : 7); ++power)
    taylor.insert(taylor.begin(), taylor.front() / power);
  return horner(r, taylor);
}

/// The power of two whose exponent field is the low bits of `biased`.
Value Expander::toExponent(Value biased, Type type) {
  Value shift = integer(biased, Format(type).mantissa);
  return arith::BitcastOp::create(b, type,
                                  arith::ShLIOp::create(b, biased, shift));
}

/// exp(x) or 2^x = 2^n * exp(r) with abs(r) <= ln(2) / 2.
Value Expander::expBySeries(Value x, bool baseTwo) {
  Format format(x.getType());
  double limit = isF64(x) ? 1100 : 160;
  x = f.min(f.max(x, f.like(x, -limit)), f.like(x, limit));
  Value magic = f.like(x, format.magic);
  Value shifted = f.fma(x, f.like(x, baseTwo ? 1 : log2e), magic);
  Value n = f.sub(shifted, magic);
  Value result = expNearZero(baseTwo ? f.mul(f.sub(x, n), f.like(x, ln2))
                                     : f.fma(n, f.like(x, -format.ln2Low),
                                             f.fma(n, f.like(x, -ln2), x)));

  // 2^n may be out of range where the result is not, so scale in two steps.
  Value whole = arith::SubIOp::create(b, toBits(shifted), toBits(magic));
  Value half = arith::ShRSIOp::create(b, whole, integer(whole, 1));
  for (Value part : {half, Value(arith::SubIOp::create(b, whole, half))}) {
    Value biased = arith::AddIOp::create(b, part, integer(part, format.bias));
    result = f.mul(result, toExponent(biased, x.getType()));
  }
  return result;
}

/// The same in half the instructions, for an `x` that is far from overflow. A
/// result well below the least normal number becomes 0, since n is then -bias.
Value Expander::expOfShift(Value x) {
  // Has the least greatest relative error, 1e-7, of those that give 1 at 0.
  static constexpr double kQuintic[] = {0x1.0fa77cp-7, 0x1.573b4cp-5,
                                        0x1.555a7p-3,  0x1.fffdc2p-2,
                                        0x1.fffff6p-1, 1};
  Format format(x.getType());
  double lowest = -format.bias * ln2;
  x = f.select(f.compare(OLT, x, lowest), f.like(x, lowest), x);
  Value magic = f.like(x, format.magic + format.bias);
  Value shifted = f.fma(x, f.like(x, log2e), magic);
  Value r = f.fma(f.sub(shifted, magic), f.like(x, -ln2), x);
  Value reduced = isF64(x) ? expNearZero(r) : horner(r, kQuintic);
  return f.mul(reduced, toExponent(toBits(shifted), x.getType()));
}

/// log(2^n * m) = n * ln(2) + 2 * atanh((m - 1) / (m + 1)), with m near 1. The
/// hardware's lg2.approx is too coarse where a maximum cancels the logarithm.
Value Expander::log(Value x) {
  Value subnormal = f.compare(OLT, x, isF64(x) ? 0x1p-1022 : 0x1p-126);
  Value normal = f.select(subnormal, f.mul(x, f.like(x, 0x1p60)), x);

  Value bits = toBits(normal),
        shift = integer(bits, Format(x.getType()).mantissa);
  Value lowest = toBits(f.like(x, 1 / std::numbers::sqrt2));
  Value n =
      arith::ShRSIOp::create(b, arith::SubIOp::create(b, bits, lowest), shift);
  Value m = arith::BitcastOp::create(
      b, x.getType(),
      arith::SubIOp::create(b, bits, arith::ShLIOp::create(b, n, shift)));
  Value exponent = arith::SIToFPOp::create(b, x.getType(), n);
  exponent = f.select(subnormal, f.sub(exponent, f.like(x, 60)), exponent);

  Value one = f.like(x, 1), below = f.sub(m, one), above = f.add(m, one);
  Value s = isF64(x) || !onGpu
                ? f.div(below, above)
                : f.mul(below, arith::DivFOp::create(
                                   b, one, above, arith::FastMathFlags::afn));
  SmallVector<double> series;
  for (int power = isF64(x) ? 21 : 9; power >= 1; power -= 2)
    series.push_back(2.0 / power);
  Value result =
      f.fma(exponent, f.like(x, ln2), f.mul(s, horner(f.mul(s, s), series)));

  result = f.select(f.equals(x, kInfinity), x, result);
  result = f.select(f.equals(x, 0), f.like(x, -kInfinity), result);
  return f.select(f.compare(ULT, x, 0), f.like(x, NAN), result);
}

/// With u = 1 + x rounded, log(1 + x) = log(u) + (x - (u - 1)) / u.
Value Expander::log1p(Value x) {
  Value u = f.add(x, f.like(x, 1));
  Value correction = f.div(f.sub(x, f.sub(u, f.like(x, 1))), u);
  Value defined = f.compare(ORD, correction, 0);
  return f.add(log(u), f.select(defined, correction, f.like(x, 0)));
}

/// Taylor's series near 0, where exp(x) - 1 would cancel.
Value Expander::expm1(Value x) {
  SmallVector<double> taylor{1};
  for (int power = 2; power <= (isF64(x) ? 16 : 8); ++power)
    taylor.insert(taylor.begin(), taylor.front() / power);
  Value small = f.compare(OLT, f.abs(x), 0.5);
  Value series = f.mul(x, horner(x, taylor));
  return f.select(small, series, f.sub(exp(x), f.like(x, 1)));
}

/// tanh(abs(x)) = -e / (e + 2), with e = expm1(-2 * abs(x)) in [-1, 0].
Value Expander::tanh(Value x) {
  Value e = expm1(f.mul(f.abs(x), f.like(x, -2)));
  Value sum = f.add(e, f.like(x, 2));
  Value inverse =
      arith::DivFOp::create(b, f.like(x, 1), sum, arith::FastMathFlags::afn);
  return math::CopySignOp::create(b, f.mul(e, inverse), x);
}

/// erf(x) = 2 / sqrt(pi) * exp(-x^2) * sum_n x * (2 x^2)^n / (2n + 1)!!, whose
/// terms have one sign. Takes f64, and is as accurate as f32, where erf(4)
/// is 1.
Value Expander::erf(Value x) {
  x = f.min(f.max(x, f.like(x, -4)), f.like(x, 4));
  SmallVector<double> series{2 * std::numbers::inv_sqrtpi};
  for (int n = 1; n <= 48; ++n)
    series.insert(series.begin(), series.front() * 2 / (2 * n + 1));
  Value square = f.mul(x, x);
  Value sum = f.mul(x, horner(square, series));
  return f.mul(sum, exp(f.neg(square)));
}

/// Takes f64, and is as accurate as f32.
Value Expander::pow(Value x, Value y) {
  return completePower(b, x, y, exp(f.mul(y, log(f.abs(x)))));
}

static bool isApproximate(Operation *op) {
  auto flags = dyn_cast<arith::ArithFastMathInterface>(op);
  return flags &&
         arith::bitEnumContainsAll(flags.getFastMathFlagsAttr().getValue(),
                                   arith::FastMathFlags::afn);
}

Value Expander::expandUnary(Operation *op, Value x) {
  auto scaled = [&](Value y, double by) { return f.mul(y, f.like(y, by)); };
  return TypeSwitch<Operation *, Value>(op)
      // The product is not folded into the subtraction before it: at the
      // maximum, fma(x, c, -max * c) is not 0.
      .Case([&](math::ExpOp) {
        if (!onGpu)
          return op->hasAttr(kSmallArgument) ? expOfShift(x) : exp(x);
        return isF64(x) || !isApproximate(op) ? exp(x)
                                              : ex2(scaleOnce(x, log2e));
      })
      .Case([&](math::Exp2Op) {
        return isF64(x) || !onGpu ? expBySeries(x, /*baseTwo=*/true) : ex2(x);
      })
      .Case([&](math::ExpM1Op) { return expm1(x); })
      .Case([&](math::LogOp) { return log(x); })
      .Case([&](math::Log2Op) { return scaled(log(x), log2e); })
      .Case([&](math::Log10Op) { return scaled(log(x), std::numbers::log10e); })
      .Case([&](math::Log1pOp) { return log1p(x); })
      .Case([&](math::TanhOp) {
        if (!isApproximate(op) || !onGpu || isF64(x))
          return tanh(x);
        // 1 - 2 / (exp(2x) + 1), with an absolute error of 3e-7.
        Value one = f.like(x, 1);
        Value share = arith::DivFOp::create(
            b, one, f.add(ex2(scaleOnce(x, 2 * log2e)), one),
            arith::FastMathFlags::afn);
        return f.fma(share, f.like(x, -2), one);
      })
      .Default(Value());
}

Value Expander::expand(Operation *op, bool isFirstWalk) {
  if (auto extend = dyn_cast<arith::ExtFOp>(op); extend && onGpu) {
    Value x = extend.getIn();
    if (!getElementTypeOrSelf(x).isBF16() || isF64(extend) ||
        countLanes(x.getType()) % 2 != 0)
      return nullptr;
    return widenPairs(x);
  }
  if (auto div = dyn_cast<arith::DivFOp>(op); div && onGpu) {
    if (!getElementTypeOrSelf(div.getType()).isF32())
      return nullptr;
    if (!isApproximate(op))
      return isFirstWalk ? nullptr : divideByConstant(div);
    if (!isConstant(div.getLhs(), 1))
      return nullptr;
    return perLane(div.getRhs(), [&](Value lane) {
      return NVVM::RcpApproxFtzF32Op::create(b, lane.getType(), lane);
    });
  }
  if (auto truncate = dyn_cast<arith::TruncFOp>(op); truncate && !onGpu) {
    Value x = truncate.getIn();
    bool applies = getElementTypeOrSelf(x).isF32() &&
                   getElementTypeOrSelf(truncate.getType()).isBF16();
    return applies ? roundToBFloat(x) : nullptr;
  }
  if (isa<math::ErfOp, math::PowFOp>(op)) {
    Value x = op->getOperand(0), y = op->getOperands().back();
    Type element = getElementTypeOrSelf(x);
    if (isa<math::PowFOp>(op) && isSquareOrCube(y)) {
      Value wide = f.widen(x), square = f.mul(wide, wide);
      return f.convert(isConstant(y, 2) ? square : f.mul(square, wide),
                       element);
    }
    if (isF64(x))
      return nullptr;
    x = f.convert(x, b.getF64Type());
    return f.convert(
        isa<math::ErfOp>(op) ? erf(x) : pow(x, f.convert(y, b.getF64Type())),
        element);
  }
  if (!isa<math::ExpOp, math::Exp2Op, math::ExpM1Op, math::LogOp, math::Log2Op,
           math::Log10Op, math::Log1pOp, math::TanhOp>(op))
    return nullptr;
  Value x = op->getOperand(0);
  Value wide = isF64(x) ? x : f.convert(x, b.getF32Type());
  return f.convert(expandUnary(op, wide), getElementTypeOrSelf(x));
}

static bool isInstruction(Operation *op) {
  return isa<math::AbsFOp, math::AbsIOp, math::CeilOp, math::CopySignOp,
             math::CountLeadingZerosOp, math::CountTrailingZerosOp,
             math::CtPopOp, math::FloorOp, math::FmaOp, math::IsFiniteOp,
             math::IsNaNOp, math::RoundEvenOp, math::RoundOp, math::RsqrtOp,
             math::SqrtOp, math::TruncOp>(op);
}

static void expandAll(Operation *root, bool onGpu) {
  // The second walk finds the reciprocals and casts that the first one emitted.
  for (int walk = 0; walk < 2; ++walk)
    root->walk([&](Operation *op) {
      if (Value expanded = Expander(op, onGpu).expand(op, walk == 0)) {
        op->getResult(0).replaceAllUsesWith(expanded);
        op->erase();
      }
    });
}

void softmax::expandHostMath(Operation *root) {
  // Loops that were stored in format 1 have the flag in place of the attribute.
  root->walk([](math::ExpOp exp) {
    if (isApproximate(exp))
      markQuick(exp);
  });
  expandAll(root, /*onGpu=*/false);
}

LogicalResult softmax::expandDeviceMath(Operation *root) {
  expandElementary(root);
  expandAll(root, /*onGpu=*/true);
  WalkResult walked = root->walk([](Operation *op) -> WalkResult {
    if (!isa_and_present<math::MathDialect>(op->getDialect()) ||
        isInstruction(op))
      return WalkResult::advance();
    return emitError(op->getLoc())
           << "cannot compile '" << op->getName() << "' in a kernel";
  });
  return failure(walked.wasInterrupted());
}
