// Verifiers of the ops in LossOps.td and LinearOps.td, which have the numbers.

#include "ShapeChecker.h"
#include "softmax/Dialect/Indexing.h"

using namespace mlir;
using namespace mlir::softmax;

template <typename Op>
static LogicalResult verifyTargetOptions(Op op) {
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
  return success();
}

/// `loss` is the loss or its gradient, and `gradient` that of the logits, if
/// the op has one.
template <typename Op>
static LogicalResult verifyCrossEntropy(Op op, StringRef lossName, Value loss,
                                        StringRef gradientName = "",
                                        Value gradient = nullptr) {
  if (failed(verifyTargetOptions(op)))
    return failure();
  ShapeChecker shapes(op);
  shapes.oneAxis(op.getAxes());
  if (op.getTarget().getType().getElementType().isInteger())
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

/// (H3) and (H4)
static LogicalResult verifyNumber(Operation *op, StringRef name,
                                  bool mayBeZero = false) {
  auto attr = op->getAttrOfType<FloatAttr>(name);
  double number = attr ? attr.getValueAsDouble() : 1;
  if (std::isfinite(number) && (number > 0 || (number == 0 && mayBeZero)))
    return success();
  return op->emitOpError() << "expects " << name << " to be finite and "
                           << (mayBeZero ? "not negative" : "positive")
                           << ", but got " << number;
}

/// (H1) and (H2)
template <typename Op>
static ShapeChecker checkLayer(Op op, Value classWeight,
                               ArrayRef<StringRef> resultNames, bool reduces) {
  auto span = [&](ArrayRef<unsigned> dims) {
    return AffineMap::getMultiDimMapWithTargets(3, dims, op.getContext());
  };
  bool hasLabels = op.getTarget().getType().getElementType().isInteger();
  ShapeChecker shapes(op);
  shapes.mapped("input", op.getInput(), span({kTokenDim, kDepthDim}))
      .mapped("weight", op.getWeight(), span({kWordDim, kDepthDim}))
      .mapped("target", op.getTarget(),
              hasLabels ? span(kTokenDim) : span({kTokenDim, kWordDim}))
      .mapped("bias", op.getBias(), span(kWordDim))
      .mapped("class_weight", classWeight, span(kWordDim));
  for (auto [name, result] : llvm::zip(resultNames, op->getResults()))
    shapes.mapped(name, result, reduces ? span({}) : span(kTokenDim));
  return shapes;
}

LogicalResult LinearCrossEntropyOp::verify() {
  if (failed(verifyTargetOptions(*this)) ||
      failed(verifyNumber(*this, "softcap")) ||
      failed(verifyNumber(*this, "z_loss", /*mayBeZero=*/true)))
    return failure();
  return checkLayer(*this, getClassWeight(), {"result"},
                    getReduction() != LossReduction::None);
}

LogicalResult LinearLogProbsOp::verify() {
  if (failed(verifyNumber(*this, "softcap")) ||
      failed(verifyNumber(*this, "temperature")))
    return failure();
  return checkLayer(*this, nullptr, {"log_probs", "entropy"},
                    /*reduces=*/false);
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
