#include "DeviceMath.h"

#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/Dialect/LLVMIR/NVVMDialect.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "mlir/IR/TypeUtilities.h"
#include "softmax/Support/Float.h"
#include "llvm/ADT/TypeSwitch.h"

#include <numbers>

using namespace mlir;
using namespace mlir::softmax;
using std::numbers::ln2;
using std::numbers::log2e;
using enum arith::CmpFPredicate;

namespace {

/// Each function takes and gives f32 or f64, a scalar or a vector.
class Expander {
public:
  explicit Expander(Operation *op) : b(op->getLoc(), op), f(b) {}

  /// The expansion of `op`, or null if it has none.
  Value expand(Operation *op);

private:
  Value expandUnary(Operation *op, Value x);
  Value perLane(Value x, function_ref<Value(Value)> scalar);
  Value widenPairs(Value x);
  Value ex2(Value x);
  Value exp(Value x);
  Value expF64(Value x, bool baseTwo);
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
  if (isF64(x))
    return expF64(x, /*baseTwo=*/false);
  constexpr auto high = static_cast<double>(static_cast<float>(ln2));
  x = f.min(f.max(x, f.like(x, -128)), f.like(x, 128));
  Value t = f.mul(x, f.like(x, log2e));
  Value r = f.fma(t, f.like(x, high - ln2), f.fma(t, f.like(x, -high), x));
  return f.mul(ex2(t), f.add(r, f.like(x, 1)));
}

/// exp(x) or 2^x = 2^n * exp(r) with abs(r) <= ln(2) / 2, by Taylor's series.
Value Expander::expF64(Value x, bool baseTwo) {
  // ln(2) less the double nearest to it.
  constexpr double kLn2Low = 2.3190468138462996e-17;
  x = f.min(f.max(x, f.like(x, -1100)), f.like(x, 1100));
  // Adding this rounds to an integer, which ends up in the low bits.
  Value magic = f.like(x, 0x1.8p52);
  Value shifted = f.fma(x, f.like(x, baseTwo ? 1 : log2e), magic);
  Value n = f.sub(shifted, magic);
  Value r = baseTwo
                ? f.mul(f.sub(x, n), f.like(x, ln2))
                : f.fma(n, f.like(x, -kLn2Low), f.fma(n, f.like(x, -ln2), x));
  SmallVector<double> taylor{1};
  for (int power = 1; power <= 13; ++power)
    taylor.insert(taylor.begin(), taylor.front() / power);
  Value result = horner(r, taylor);

  // 2^n may be out of range where the result is not, so scale in two steps.
  Value whole = arith::SubIOp::create(b, toBits(shifted), toBits(magic));
  Value half = arith::ShRSIOp::create(b, whole, integer(whole, 1));
  for (Value part : {half, Value(arith::SubIOp::create(b, whole, half))}) {
    Value biased = arith::AddIOp::create(b, part, integer(part, 1023));
    Value bits = arith::ShLIOp::create(b, biased, integer(part, 52));
    result = f.mul(result, arith::BitcastOp::create(b, x.getType(), bits));
  }
  return result;
}

/// log(2^n * m) = n * ln(2) + 2 * atanh((m - 1) / (m + 1)), with m near 1. The
/// hardware's lg2.approx is too coarse where a maximum cancels the logarithm.
Value Expander::log(Value x) {
  int mantissa = isF64(x) ? 52 : 23;
  Value subnormal = f.compare(OLT, x, isF64(x) ? 0x1p-1022 : 0x1p-126);
  Value normal = f.select(subnormal, f.mul(x, f.like(x, 0x1p60)), x);

  Value bits = toBits(normal), shift = integer(bits, mantissa);
  Value lowest = toBits(f.like(x, 1 / std::numbers::sqrt2));
  Value n =
      arith::ShRSIOp::create(b, arith::SubIOp::create(b, bits, lowest), shift);
  Value m = arith::BitcastOp::create(
      b, x.getType(),
      arith::SubIOp::create(b, bits, arith::ShLIOp::create(b, n, shift)));
  Value exponent = arith::SIToFPOp::create(b, x.getType(), n);
  exponent = f.select(subnormal, f.sub(exponent, f.like(x, 60)), exponent);

  Value one = f.like(x, 1), below = f.sub(m, one), above = f.add(m, one);
  Value s =
      isF64(x) ? f.div(below, above)
               : f.mul(below, arith::DivFOp::create(b, one, above,
                                                    arith::FastMathFlags::afn));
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

/// exp(y * log(abs(x))), with the special cases of C's `pow`. Takes f64, and is
/// as accurate as f32.
Value Expander::pow(Value x, Value y) {
  auto isWhole = [&](Value z) -> Value {
    return arith::CmpFOp::create(b, OEQ, math::FloorOp::create(b, z), z);
  };
  Value one = f.like(x, 1), size = f.abs(x);
  Value magnitude = f.select(f.equals(size, 1), one, exp(f.mul(y, log(size))));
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

static bool isApproximate(Operation *op) {
  auto flags = dyn_cast<arith::ArithFastMathInterface>(op);
  return flags && !isF64(op->getResult(0)) &&
         arith::bitEnumContainsAll(flags.getFastMathFlagsAttr().getValue(),
                                   arith::FastMathFlags::afn);
}

Value Expander::expandUnary(Operation *op, Value x) {
  auto scaled = [&](Value y, double by) { return f.mul(y, f.like(y, by)); };
  return TypeSwitch<Operation *, Value>(op)
      // The product is not folded into the subtraction before it: at the
      // maximum, fma(x, c, -max * c) is not 0.
      .Case([&](math::ExpOp) {
        return isApproximate(op) ? ex2(scaled(x, log2e)) : exp(x);
      })
      .Case([&](math::Exp2Op) {
        return isF64(x) ? expF64(x, /*baseTwo=*/true) : ex2(x);
      })
      .Case([&](math::ExpM1Op) { return expm1(x); })
      .Case([&](math::LogOp) { return log(x); })
      .Case([&](math::Log2Op) { return scaled(log(x), log2e); })
      .Case([&](math::Log10Op) { return scaled(log(x), std::numbers::log10e); })
      .Case([&](math::Log1pOp) { return log1p(x); })
      .Case([&](math::TanhOp) { return tanh(x); })
      .Default(Value());
}

Value Expander::expand(Operation *op) {
  if (auto extend = dyn_cast<arith::ExtFOp>(op)) {
    Value x = extend.getIn();
    if (!getElementTypeOrSelf(x).isBF16() || isF64(extend) ||
        countLanes(x.getType()) % 2 != 0)
      return nullptr;
    return widenPairs(x);
  }
  if (auto div = dyn_cast<arith::DivFOp>(op)) {
    if (!isApproximate(op) || !isConstant(div.getLhs(), 1) ||
        !getElementTypeOrSelf(div.getType()).isF32())
      return nullptr;
    return perLane(div.getRhs(), [&](Value lane) {
      return NVVM::RcpApproxFtzF32Op::create(b, lane.getType(), lane);
    });
  }
  if (isa<math::ErfOp, math::PowFOp>(op)) {
    Value x = op->getOperand(0), y = op->getOperands().back();
    Type element = getElementTypeOrSelf(x);
    if (isa<math::PowFOp>(op) && (isConstant(y, 2) || isConstant(y, 3))) {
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
             math::IsInfOp, math::IsNaNOp, math::IsNormalOp, math::RoundEvenOp,
             math::RoundOp, math::RsqrtOp, math::SqrtOp, math::TruncOp>(op);
}

LogicalResult softmax::expandDeviceMath(Operation *root) {
  // The second walk finds the reciprocals that the first one emitted.
  for (int walk = 0; walk < 2; ++walk)
    root->walk([](Operation *op) {
      if (Value expanded = Expander(op).expand(op)) {
        op->getResult(0).replaceAllUsesWith(expanded);
        op->erase();
      }
    });

  WalkResult walked = root->walk([](Operation *op) -> WalkResult {
    if ((!isa<math::MathDialect>(op->getDialect()) || isInstruction(op)) &&
        !isa<arith::RemFOp>(op))
      return WalkResult::advance();
    return emitError(op->getLoc())
           << "cannot compile '" << op->getName()
           << "' for a GPU, which has exp, exp2, expm1, log, log2, log10, "
              "log1p, tanh, sqrt and rsqrt, and up to f32 also erf and powf";
  });
  return failure(walked.wasInterrupted());
}
