// Bufferizes a row program into the same op on memrefs.

#include "mlir/Dialect/Bufferization/IR/DstBufferizableOpInterfaceImpl.h"
#include "softmax/Dialect/SoftmaxOps.h"

using namespace mlir;
using namespace mlir::bufferization;
using namespace mlir::softmax;

namespace {
struct RowsModel : DstBufferizableOpInterfaceExternalModel<RowsModel, RowsOp> {
  bool bufferizesToMemoryRead(Operation *op, OpOperand &operand,
                              const AnalysisState &) const {
    return cast<RowsOp>(op).isDpsInput(&operand);
  }

  LogicalResult bufferize(Operation *op, RewriterBase &rewriter,
                          const BufferizationOptions &options,
                          BufferizationState &state) const {
    auto rows = cast<RowsOp>(op);
    SmallVector<Value> buffers;
    for (Value operand : op->getOperands()) {
      FailureOr<Value> buffer = getBuffer(rewriter, operand, options, state);
      if (failed(buffer))
        return failure();
      buffers.push_back(*buffer);
    }
    ValueRange inputs = ValueRange(buffers).take_front(rows.getInputs().size());
    ValueRange outputs = ValueRange(buffers).drop_front(inputs.size());
    auto onBuffers = RowsOp::create(rewriter, op->getLoc(), TypeRange(), inputs,
                                    outputs, rows.getAxes(), rows.getSide(),
                                    rows.getMaps(), rows.getSchedulesAttr());
    onBuffers->setDiscardableAttrs(op->getDiscardableAttrDictionary());
    rewriter.inlineRegionBefore(rows.getRegion(), onBuffers.getRegion(),
                                onBuffers.getRegion().end());
    replaceOpWithBufferizedValues(rewriter, op, outputs);
    return success();
  }
};
} // namespace

void softmax::registerBufferizationModels(DialectRegistry &registry) {
  registry.addExtension(+[](MLIRContext *context, SoftmaxDialect *) {
    RowsOp::attachInterface<RowsModel>(*context);
  });
}
