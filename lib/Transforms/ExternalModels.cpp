// Registers all external models. That for bufferizing a named op is here, since
// it runs the rewrites: only a row program has a form on memrefs.

#include "softmax/Transforms/ExternalModels.h"

#include "mlir/Dialect/Bufferization/IR/BufferizableOpInterface.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/IR/IRMapping.h"
#include "mlir/Pass/PassManager.h"
#include "softmax/Dialect/ExternalModels.h"
#include "softmax/Transforms/Passes.h"

using namespace mlir;
using namespace mlir::bufferization;
using namespace mlir::softmax;

/// Replaces `op` with stable row programs, which the driver bufferizes in turn.
/// They write only into new tensors, so they need no analysis. The passes run
/// on a copy, to leave the analysed ops around it as they are.
static LogicalResult expandNamed(Operation *op, RewriterBase &rewriter) {
  ImplicitLocOpBuilder b(op->getLoc(), op->getContext());
  OwningOpRef<func::FuncOp> alone = func::FuncOp::create(
      b, "alone",
      b.getFunctionType(op->getOperandTypes(), op->getResultTypes()));
  Block *body = alone->addEntryBlock();
  b.setInsertionPointToEnd(body);
  Operation *copy = b.clone(*op);
  copy->setOperands(body->getArguments());
  func::ReturnOp::create(b, copy->getResults());

  auto pm = PassManager::on<func::FuncOp>(op->getContext());
  pm.addPass(createDecomposePass());
  pm.addPass(createStabilizePass());
  if (failed(pm.run(*alone)))
    return failure();

  IRMapping mapping;
  mapping.map(body->getArguments(), op->getOperands());
  for (Operation &inner : body->without_terminator())
    rewriter.clone(inner, mapping);
  rewriter.replaceOp(
      op, llvm::map_to_vector(body->getTerminator()->getOperands(),
                              [&](Value own) { return mapping.lookup(own); }));
  return success();
}

namespace {
template <typename Op>
struct NamedModel : BufferizableOpInterface::ExternalModel<NamedModel<Op>, Op> {
  bool bufferizesToAllocation(Operation *, Value) const { return true; }
  bool bufferizesToMemoryRead(Operation *, OpOperand &,
                              const AnalysisState &) const {
    return true;
  }
  bool bufferizesToMemoryWrite(Operation *, OpOperand &,
                               const AnalysisState &) const {
    return false;
  }
  AliasingValueList getAliasingValues(Operation *, OpOperand &,
                                      const AnalysisState &) const {
    return {};
  }
  LogicalResult bufferize(Operation *op, RewriterBase &rewriter,
                          const BufferizationOptions &,
                          BufferizationState &) const {
    return expandNamed(op, rewriter);
  }
};
} // namespace

void softmax::registerExternalModels(DialectRegistry &registry) {
  registerBufferizationModels(registry);
  registerShapeModels(registry);
  registerTilingModels(registry);
  registry.addExtension(+[](MLIRContext *context, SoftmaxDialect *) {
    // No dialect can be loaded once a pass is running.
    DialectRegistry needed;
    createDecomposePass()->getDependentDialects(needed);
    needed.insert<func::FuncDialect>();
    for (StringRef name : needed.getDialectNames())
      needed.getDialectAllocator(name)(context);
    attachToNamedOps<NamedModel>(*context);
  });
}
