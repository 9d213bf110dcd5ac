// The sizes of an op's results, from those of its operands.

#include "mlir/Dialect/Arith/Utils/Utils.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "softmax/Dialect/ExternalModels.h"
#include "softmax/Dialect/Indexing.h"

using namespace mlir;
using namespace mlir::softmax;

/// A size is an attribute exactly where the result's type has it.
static SmallVector<OpFoldResult> emitShape(OpBuilder &b, OpResult result) {
  Location loc = result.getLoc();
  if (auto rows = dyn_cast<RowsOp>(result.getOwner()))
    return tensor::getMixedSizes(b, loc, rows.getTiedOpOperand(result)->get());
  Indexing indexing(result.getOwner());
  SmallVector<OpFoldResult> shape;
  for (auto [size, dim] :
       llvm::zip(cast<ShapedType>(result.getType()).getShape(),
                 indexing.resultMaps[result.getResultNumber()].getResults())) {
    if (ShapedType::isStatic(size))
      shape.push_back(b.getIndexAttr(size));
    else
      shape.push_back(getValueOrCreateConstantIndexOp(
          b, loc,
          indexing.emitSize(b, cast<AffineDimExpr>(dim).getPosition())));
  }
  return shape;
}

namespace {
template <typename Op>
struct ShapeModel
    : ReifyRankedShapedTypeOpInterface::ExternalModel<ShapeModel<Op>, Op> {
  LogicalResult reifyResultShapes(Operation *op, OpBuilder &b,
                                  ReifiedRankedShapedTypeDims &shapes) const {
    for (OpResult result : op->getOpResults())
      shapes.push_back(emitShape(b, result));
    return success();
  }
};
} // namespace

void softmax::registerShapeModels(DialectRegistry &registry) {
  registry.addExtension(+[](MLIRContext *context, SoftmaxDialect *) {
    RowsOp::attachInterface<ShapeModel<RowsOp>>(*context);
    attachToNamedOps<ShapeModel>(*context);
  });
}
