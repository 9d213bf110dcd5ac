// Verifiers of the ops in LossOps.td, which has the numbers.

#include "ShapeChecker.h"

using namespace mlir;
using namespace mlir::softmax;

/// `loss` is the loss or its gradient, and `gradient` that of the logits, if
/// the op has one.
template <typename Op>
static LogicalResult verifyCrossEntropy(Op op, StringRef lossName, Value loss,
                                        StringRef gradientName = "",
                                        Value gradient = nullptr) {
  Type target = op.getTarget().getType().getElementType();
  if (FloatAttr attr = op.getLabelSmoothingAttr()) {
    double smoothing = attr.getValueAsDouble();
    if (!(smoothing >= 0 && smoothing <= 1)) // (L2)
      return op.emitOpError()
             << "expects label_smoothing in [0, 1], but got " << smoothing;
  }
  if (op.getIgnoreIndexAttr() && !target.isInteger()) // (L3)
    return op.emitOpError()
           << "expects integer labels with ignore_index, but got a target of "
           << target;

  ShapeChecker shapes(op);
  shapes.oneAxis(op.getAxes());
  if (target.isInteger())
    shapes.perRow("target", op.getTarget());
  else
    shapes.whole("target", op.getTarget());
  shapes.perClass("weight", op.getWeight()); // (L1)
  if (op.getReduction() == LossReduction::None)
    shapes.perRow(lossName, loss);
  else
    shapes.scalar(lossName, loss);
  return gradient ? shapes.whole(gradientName, gradient) : shapes;
}

LogicalResult CrossEntropyOp::verify() {
  return verifyCrossEntropy(*this, "result", getResult());
}

LogicalResult CrossEntropyBackwardOp::verify() {
  return verifyCrossEntropy(*this, "grad", getGrad(), "result", getResult());
}

LogicalResult CrossEntropyWithGradOp::verify() {
  return verifyCrossEntropy(*this, "loss", getLoss(), "gradient",
                            getGradient());
}

/// `loss` is the loss or its gradient.
template <typename Op>
static ShapeChecker checkBce(Op op, StringRef lossName, Value loss) {
  ShapeChecker shapes(op);
  shapes.whole("target", op.getTarget())
      .broadcast("weight", op.getWeight()) // (L4)
      .broadcast("pos_weight", op.getPosWeight());
  return op.getReduction() == LossReduction::None
             ? shapes.whole(lossName, loss)
             : shapes.scalar(lossName, loss);
}

LogicalResult BceWithLogitsOp::verify() {
  return checkBce(*this, "result", getResult());
}

LogicalResult BceWithLogitsBackwardOp::verify() {
  return checkBce(*this, "grad", getGrad()).whole("result", getResult());
}

LogicalResult EntropyOp::verify() {
  return ShapeChecker(*this).axes(getAxes()).perRow("result", getResult());
}

LogicalResult EntropyBackwardOp::verify() {
  return ShapeChecker(*this)
      .axes(getAxes())
      .perRow("grad", getGrad())
      .whole("result", getResult());
}

LogicalResult KlDivergenceOp::verify() {
  return ShapeChecker(*this, "p")
      .axes(getAxes())
      .whole("q", getQ())
      .perRow("result", getResult());
}

LogicalResult KlDivergenceBackwardOp::verify() {
  return ShapeChecker(*this, "p")
      .axes(getAxes())
      .whole("q", getQ())
      .perRow("grad", getGrad())
      .whole("p_gradient", getPGradient())
      .whole("q_gradient", getQGradient());
}
