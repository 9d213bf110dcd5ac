// Verifiers of the named ops. The numbers are those in NamedOps.td.

#include "softmax/Dialect/SoftmaxOps.h"

using namespace mlir;
using namespace mlir::softmax;

LogicalResult SoftmaxOp::verify() {
  RankedTensorType input = getInput().getType();
  int64_t axis = getAxisAttr().getInt();
  int64_t rank = std::max<int64_t>(input.getRank(), 1);
  if (axis < -rank || axis >= rank) // (C1)
    return emitOpError() << "expects an axis in [" << -rank << ", " << rank
                         << "), but got " << axis;
  if (input.getShape() != getType().getShape()) // (C2)
    return emitOpError() << "expects the result to have the shape of " << input
                         << ", but got " << getType();
  return success();
}
