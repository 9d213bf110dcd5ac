// Verifiers of the ops in StateOps.td, which has the numbers.

#include "ShapeChecker.h"
#include "mlir/IR/TypeUtilities.h"

using namespace mlir;
using namespace mlir::softmax;

/// (P1)
static LogicalResult verifyState(Operation *op, ValueRange parts) {
  Type input = getElementTypeOrSelf(op->getOperand(0));
  Type first = getElementTypeOrSelf(parts.front());
  for (Value part : parts)
    if (Type own = getElementTypeOrSelf(part); own != first)
      return op->emitOpError() << "expects all parts of a state to have one "
                                  "element type, but got "
                               << first << " and " << own;
  if (input.isF64() && !first.isF64())
    return op->emitOpError() << "expects a state of " << input
                             << ", like its input, but got " << first;
  return success();
}

LogicalResult PartialOp::verify() {
  if (failed(verifyState(*this, getResults())))
    return failure();
  return ShapeChecker(*this)
      .axes(getAxes())
      .perRow("max", getMax())
      .perRow("sum", getSum());
}

LogicalResult CrossEntropyPartialOp::verify() {
  if (failed(verifyState(*this, getResults())))
    return failure();
  return ShapeChecker(*this)
      .oneAxis(getAxes())
      .perRow("labels", getLabels()) // (P2)
      .perRowOrScalar("offset", getOffset())
      .perRow("max", getMax())
      .perRow("sum", getSum())
      .perRow("logit", getLogit());
}

LogicalResult MergeOp::verify() {
  if (getNumResults() != getNumOperands()) // (P3)
    return emitOpError() << "expects " << getNumOperands()
                         << " results, one per operand, but got "
                         << getNumResults();
  if (failed(verifyState(*this, getOperands())) ||
      failed(verifyState(*this, getResults())))
    return failure();
  ShapeChecker shapes(*this, "maxima");
  shapes.axes(getAxes())
      .whole("sums", getSums())
      .perRow("max", getMax())
      .perRow("sum", getSum());
  if (getLogits())
    shapes.whole("logits", getLogits()).perRow("logit", getLogit());
  return shapes;
}
