#include "softmax/Analysis/Headroom.h"

#include "mlir/IR/Matchers.h"
#include "softmax/Support/Float.h"

using namespace mlir;
using namespace mlir::softmax;

/// The exponent is the number of leading zeros in the length, plus this. Two
/// bits are for a pivot that lags behind its maximum.
constexpr int kOffset = -66;

Headroom softmax::emitHeadroom(ImplicitLocOpBuilder &b, RowsOp op, Type type) {
  FloatBuilder f(b);
  if (int64_t length = op.getStaticWidth(); length >= 0) {
    int exponent = llvm::countl_zero(static_cast<uint64_t>(length)) + kOffset;
    return {f.constant(type, std::ldexp(1.0, exponent)),
            f.constant(type, std::ldexp(1.0, -exponent))};
  }
  Value length = arith::IndexCastOp::create(
      b, b.getI64Type(), SizeOp::create(b, op.getAxes().front()));
  Value zeros = math::CountLeadingZerosOp::create(b, length);
  Value offset = arith::ConstantIntOp::create(b, kOffset, 64);
  Value exponent =
      arith::SIToFPOp::create(b, type, arith::AddIOp::create(b, zeros, offset));
  Value factor = math::Exp2Op::create(b, exponent);
  return {factor, math::Exp2Op::create(b, f.neg(exponent))};
}

bool softmax::isHeadroom(Value value) {
  if (std::optional<double> number = getConstant(value)) {
    int exponent = 0;
    return std::frexp(*number, &exponent) == 0.5 && kOffset < exponent &&
           exponent < 0;
  }
  Value length;
  APInt offset;
  auto zeros = m_Op<math::CountLeadingZerosOp>(matchers::m_Any(&length));
  return matchPattern(
             value, m_Op<math::Exp2Op>(m_Op<arith::SIToFPOp>(
                        m_Op<arith::AddIOp>(zeros, m_ConstantInt(&offset))))) &&
         offset.getSExtValue() == kOffset &&
         length.getDefiningOp<arith::IndexCastOp>() &&
         length.getDefiningOp()->getOperand(0).getDefiningOp<SizeOp>();
}
