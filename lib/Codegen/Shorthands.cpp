#include "Shorthands.h"

#include "Random.h"
#include "mlir/IR/Matchers.h"
#include "softmax/Support/Float.h"
#include "softmax/Support/Marks.h"

using namespace mlir;
using namespace mlir::softmax;

Value softmax::emitHeadroomExponent(ImplicitLocOpBuilder &b, Value length,
                                    Type type) {
  // With the leading zeros of 64 bits, this makes `-(bits + 2)`.
  constexpr int kOffset = -66;
  FloatBuilder f(b);
  int64_t lanes = countLanes(length.getType());
  type = withLanes(type, lanes);
  if (APInt known; matchPattern(length, m_ConstantInt(&known)))
    return f.constant(type, llvm::countl_zero(known.getZExtValue()) + kOffset);
  Value zeros = math::CountLeadingZerosOp::create(
      b,
      arith::IndexCastOp::create(b, withLanes(b.getI64Type(), lanes), length));
  Value offset =
      f.broadcast(arith::ConstantIntOp::create(b, kOffset, 64), lanes);
  return arith::SIToFPOp::create(b, type,
                                 arith::AddIOp::create(b, zeros, offset));
}

static Value emitHeadroom(ImplicitLocOpBuilder &b, HeadroomOp op,
                          Value length) {
  Value exponent = emitHeadroomExponent(b, length, op.getType());
  return b.createOrFold<math::Exp2Op>(
      op.getInverse() ? b.createOrFold<arith::NegFOp>(exponent) : exponent);
}

SmallVector<Value, 1> softmax::emitElementwise(ImplicitLocOpBuilder &outer,
                                               Operation *op,
                                               ValueRange operands,
                                               int64_t lanes) {
  ImplicitLocOpBuilder b(op->getLoc(), outer);
  FloatBuilder f(b);
  if (isa<PivotOp>(op))
    return {f.pivot(operands[0])};
  if (auto shift = dyn_cast<ShiftOp>(op))
    return {f.scale(f.sub(operands[0], operands[1]),
                    shift.getRate() ? operands[2] : nullptr)};
  if (auto headroom = dyn_cast<HeadroomOp>(op))
    return {emitHeadroom(b, headroom, operands[0])};
  if (isa<NeedsMaskOp>(op))
    return {f.broadcast(arith::ConstantIntOp::create(b, 1, 1), lanes)};
  if (isa<RandomKeyOp>(op))
    return {emitRandomKey(b, operands[0], operands[1])};
  if (isa<RandomBitsOp>(op))
    return {emitRandomBits(b, operands[0], operands[1], operands[2])};
  Operation *copy = b.clone(*op);
  copy->setOperands(operands);
  for (StringRef mark : {kStorage, kDeliberate})
    copy->removeDiscardableAttr(mark);
  for (Value result : copy->getResults())
    result.setType(withLanes(result.getType(), lanes));
  return SmallVector<Value, 1>(copy->getResults());
}
