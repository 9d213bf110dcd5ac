// Verifiers of the ops in NamedOps.td, which has the numbers.

#include "ShapeChecker.h"

using namespace mlir;
using namespace mlir::softmax;

template <typename Op>
static LogicalResult verifyForward(Op op) {
  return ShapeChecker(op)
      .axes(op.getAxes())
      .temperature(op.getTemperature(), op.getConstantTemperatureAttr())
      .whole("result", op.getResult());
}

template <typename Op>
static LogicalResult verifyBackward(Op op) {
  return ShapeChecker(op, "output")
      .axes(op.getAxes())
      .whole("grad", op.getGrad())
      .temperature(op.getTemperature(), op.getConstantTemperatureAttr())
      .whole("result", op.getResult());
}

LogicalResult SoftmaxOp::verify() { return verifyForward(*this); }

LogicalResult SoftmaxBackwardOp::verify() { return verifyBackward(*this); }

LogicalResult LogSoftmaxOp::verify() { return verifyForward(*this); }

LogicalResult LogSoftmaxBackwardOp::verify() { return verifyBackward(*this); }

LogicalResult LogSumExpOp::verify() {
  return ShapeChecker(*this).axes(getAxes()).perRow("result", getResult());
}

LogicalResult LogSumExpBackwardOp::verify() {
  return ShapeChecker(*this)
      .axes(getAxes())
      .perRow("grad", getGrad())
      .whole("result", getResult());
}

LogicalResult TopKOp::verify() {
  int64_t k = getKAttr().getInt();
  if (k < 1 || k > kMaxRanked) // (K1)
    return emitOpError() << "expects k in [1, " << kMaxRanked << "], but got "
                         << k;
  ShapeChecker shapes(*this);
  if (failed(shapes.oneAxis(getAxes())
                 .temperature(getTemperature(), getConstantTemperatureAttr())
                 .resized("values", getValues(), k)
                 .resized("indices", getIndices(), k)))
    return failure();
  Type index = getIndices().getType().getElementType();
  int64_t width = shapes.getWidth();
  int64_t limit = index.isInteger(32) ? int64_t{1} << 31 : kMaxRankedWidth;
  limit = k > kMaxSideSize ? kMaxSelectedWidth : limit;
  if (ShapedType::isStatic(width) && (width < k || width > limit)) // (K1)
    return emitOpError() << "expects rows of " << k << " to " << limit
                         << " elements with " << index << " indices, but got "
                         << width;
  return success();
}

LogicalResult TopKBackwardOp::verify() {
  ShapeChecker shapes(*this);
  if (failed(shapes.oneAxis(getAxes())))
    return failure();
  std::optional<int64_t> k;
  std::pair<StringRef, Value> chosen[] = {
      {"values", getValues()}, {"indices", getIndices()}, {"grad", getGrad()}};
  for (auto [name, tensor] : chosen) {
    // A tensor of another rank fails the check of its shape.
    if (getShapeOf(tensor).size() == getShapeOf(getInput()).size()) {
      int64_t size = getShapeOf(tensor)[shapes.getAxis()];
      if (size < 1 || size > kMaxSideSize) // (K2)
        return emitOpError() << "expects a static size in [1, " << kMaxSideSize
                             << "] along the axis of '" << name << "', but got "
                             << formatSize(size);
      k = k.value_or(size);
    }
    if (failed(shapes.resized(name, tensor, k.value_or(0))))
      return failure();
  }
  return shapes.temperature(getTemperature(), getConstantTemperatureAttr())
      .whole("result", getResult());
}
