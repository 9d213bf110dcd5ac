// The ops of `math` that are short for others.

#include "Foreign.h"
#include "softmax/Support/Float.h"

using namespace mlir;
using namespace mlir::softmax;

/// LLVM's own takes only a 32-bit exponent, and calls a library for it.
static LogicalResult lowerFloatPower(math::FPowIOp op,
                                     PatternRewriter &rewriter) {
  if (!isa<FloatType>(op.getType()))
    return failure();
  ImplicitLocOpBuilder b(op.getLoc(), rewriter);
  FloatBuilder f(b);
  APInt known;
  bool isSmall = matchPattern(op.getRhs(), m_ConstantInt(&known)) &&
                 known.isSignedIntN(24);
  Value base =
      isSmall ? f.widen(op.getLhs()) : f.convert(op.getLhs(), b.getF64Type());
  Value exponent = arith::SIToFPOp::create(b, base.getType(), op.getRhs());
  rewriter.replaceOp(
      op, f.convert(math::PowFOp::create(b, base, exponent), op.getType()));
  return success();
}

/// By squaring. A negative power is 0, unless the base is 1 or -1.
static LogicalResult lowerIntegerPower(math::IPowIOp op,
                                       PatternRewriter &rewriter) {
  using enum arith::CmpIPredicate;
  if (!op.getType().isInteger())
    return failure();
  ImplicitLocOpBuilder b(op.getLoc(), rewriter);
  auto constant = [&](int64_t number) -> Value {
    return arith::ConstantIntOp::create(b, op.getType(), number);
  };
  Value zero = constant(0), one = constant(1), power = one,
        square = op.getLhs();
  for (unsigned bit = 0; bit < op.getType().getIntOrFloatBitWidth(); ++bit) {
    Value digit = arith::AndIOp::create(
        b, arith::ShRUIOp::create(b, op.getRhs(), constant(bit)), one);
    power =
        arith::SelectOp::create(b, arith::CmpIOp::create(b, eq, digit, one),
                                arith::MulIOp::create(b, power, square), power);
    square = arith::MulIOp::create(b, square, square);
  }
  Value isNegative = arith::CmpIOp::create(b, slt, op.getRhs(), zero);
  Value isLarge =
      arith::CmpIOp::create(b, ne, math::AbsIOp::create(b, op.getLhs()), one);
  rewriter.replaceOpWithNewOp<arith::SelectOp>(
      op, arith::AndIOp::create(b, isNegative, isLarge), zero, power);
  return success();
}

static LogicalResult lowerSinAndCos(math::SincosOp op,
                                    PatternRewriter &rewriter) {
  Value sin = math::SinOp::create(rewriter, op.getLoc(), op.getOperand());
  Value cos = math::CosOp::create(rewriter, op.getLoc(), op.getOperand());
  rewriter.replaceOp(op, {sin, cos});
  return success();
}

static LogicalResult lowerClamp(math::ClampFOp op, PatternRewriter &rewriter) {
  ImplicitLocOpBuilder b(op.getLoc(), rewriter);
  FloatBuilder f(b);
  rewriter.replaceOp(op, f.max(f.min(op.getValue(), op.getMax()), op.getMin()));
  return success();
}

static LogicalResult lowerIsInf(math::IsInfOp op, PatternRewriter &rewriter) {
  if (!op.getType().isInteger())
    return failure();
  ImplicitLocOpBuilder b(op.getLoc(), rewriter);
  FloatBuilder f(b);
  rewriter.replaceOp(op, f.equals(f.abs(f.widen(op.getOperand())), kInfinity));
  return success();
}

static LogicalResult lowerIsNormal(math::IsNormalOp op,
                                   PatternRewriter &rewriter) {
  auto type = dyn_cast<FloatType>(op.getOperand().getType());
  if (!type)
    return failure();
  ImplicitLocOpBuilder b(op.getLoc(), rewriter);
  FloatBuilder f(b);
  Value size = f.abs(f.widen(op.getOperand()));
  Value isLarge =
      f.compare(FloatBuilder::Compare::OGE, size,
                APFloat::getSmallestNormalized(type.getFloatSemantics())
                    .convertToDouble());
  rewriter.replaceOpWithNewOp<arith::AndIOp>(
      op, isLarge, f.compare(FloatBuilder::Compare::OLT, size, kInfinity));
  return success();
}

void softmax::addMathShorthands(RewritePatternSet &patterns) {
  patterns.add(lowerFloatPower).add(lowerIntegerPower);
  patterns.add(lowerSinAndCos).add(lowerClamp);
  patterns.add(lowerIsInf).add(lowerIsNormal);
}
