// The ops of the max-subtraction.

#include "mlir/IR/Matchers.h"
#include "softmax/Dialect/SoftmaxOps.h"

using namespace mlir;
using namespace mlir::softmax;

Value ShiftOp::findScore(Value max) {
  if (auto plain = max.getDefiningOp<MaxOp>())
    return plain.getValue();
  auto online = max.getDefiningOp<OnlineSumOp>();
  return online && online.getMax() == max ? online.getScore() : nullptr;
}

Value ShiftOp::findMax(Value score, Value pivot) {
  auto clamp = pivot.getDefiningOp<PivotOp>();
  Value max = clamp ? clamp.getMax() : pivot;
  return findScore(max) == score ? max : nullptr;
}

LogicalResult PivotOp::verify() {
  if (!ShiftOp::findScore(getMax())) // (P1)
    return emitOpError() << "expects the maximum of a row";
  return success();
}

LogicalResult ShiftOp::verify() {
  if (!findMax(getScore(), getPivot())) // (P2)
    return emitOpError() << "expects the maximum of its score, or its pivot";
  APFloat rate(0.0);
  if (getRate() && matchPattern(getRate(), m_ConstantFloat(&rate)) &&
      rate.convertToDouble() <= 0) // (P3)
    return emitOpError() << "expects a rate above 0, but got "
                         << rate.convertToDouble();
  return success();
}
