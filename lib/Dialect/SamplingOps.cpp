// Verifiers of the ops in SamplingOps.td, and of the body ops that they are
// made of. The numbers are those in the .td files.

#include "ShapeChecker.h"

using namespace mlir;
using namespace mlir::softmax;

/// (G1) and (D7)
static LogicalResult verifyWidth(Operation *op, int64_t width) {
  if (width <= kMaxSelectedWidth)
    return success();
  return op->emitOpError() << "expects rows of at most " << kMaxSelectedWidth
                           << " elements, but got " << width;
}

template <typename Op>
static LogicalResult verifyCuts(Op op, ShapeChecker &shapes) {
  if (failed(shapes.oneAxis(op.getAxes())))
    return failure();
  std::pair<StringRef, Value> settings[] = {
      {"temperature", op.getTemperature()},
      {"top_k", op.getTopK()},
      {"top_p", op.getTopP()},
      {"min_p", op.getMinP()}};
  for (auto [name, tensor] : settings)
    if (tensor && failed(shapes.perRowOrScalar(name, tensor))) // (G2)
      return failure();
  return verifyWidth(op, shapes.getWidth());
}

LogicalResult FilteredSoftmaxOp::verify() {
  ShapeChecker shapes(*this);
  if (failed(verifyCuts(*this, shapes)))
    return failure();
  return shapes.whole("result", getResult());
}

LogicalResult SampleOp::verify() {
  ShapeChecker shapes(*this);
  if (failed(verifyCuts(*this, shapes)))
    return failure();
  shapes.perRowOrScalar("seed", getSeed()).perRow("token", getToken());
  if (getOffset())
    shapes.perRowOrScalar("offset", getOffset());
  return getLogProb() ? shapes.perRow("log_prob", getLogProb()) : shapes;
}

LogicalResult ThresholdOp::verify() {
  if (!getCount() == !getWeight() || !getWeight() != !getShare()) // (D8)
    return emitOpError() << "expects either a count, or a weight and a share";
  return verifyWidth(*this,
                     (*this)->getParentOfType<RowsOp>().getStaticWidth());
}

LogicalResult ChoiceOp::verify() {
  return verifyWidth(*this,
                     (*this)->getParentOfType<RowsOp>().getStaticWidth());
}
