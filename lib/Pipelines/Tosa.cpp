// TOSA comes in through upstream's lowering to linalg.

#include "Tosa.h"

#include "mlir/Conversion/TosaToArith/TosaToArith.h"
#include "mlir/Conversion/TosaToLinalg/TosaToLinalg.h"
#include "mlir/Conversion/TosaToSCF/TosaToSCF.h"
#include "mlir/Conversion/TosaToTensor/TosaToTensor.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/Tosa/IR/TosaOps.h"
#include "mlir/Transforms/Passes.h"
#include "softmax/Passes.h"
#include "softmax/Support/Modules.h"

using namespace mlir;
using namespace mlir::softmax;

static OpPassManager buildUpstreamPipeline() {
  OpPassManager pm(ModuleOp::getOperationName());
  pm.addNestedPass<func::FuncOp>(createTosaToSCFPass());
  tosa::addTosaToLinalgPasses(pm, {}, {}, /*validationOptions=*/std::nullopt);
  pm.addNestedPass<func::FuncOp>(
      createTosaToArithPass({.includeApplyRescale = true}));
  pm.addNestedPass<func::FuncOp>(createTosaToTensorPass());
  pm.addPass(createCanonicalizerPass());
  pm.addPass(createCSEPass());
  return pm;
}

namespace {
struct LowerTosa : PassWrapper<LowerTosa, OperationPass<ModuleOp>> {
  MLIR_DEFINE_EXPLICIT_INTERNAL_INLINE_TYPE_ID(LowerTosa)

  StringRef getArgument() const override {
    return "softmax-internal-lower-tosa";
  }
  StringRef getDescription() const override {
    return "Internal: run upstream's lowering of TOSA, if there is any";
  }

  void runOnOperation() override {
    WalkResult walked = getOperation().walk([](Operation *op) {
      return isa_and_present<tosa::TosaDialect>(op->getDialect())
                 ? WalkResult::interrupt()
                 : WalkResult::advance();
    });
    if (!walked.wasInterrupted())
      return markAllAnalysesPreserved();
    OpPassManager pm = buildUpstreamPipeline();
    for (ModuleOp module : listModules(getOperation()))
      if (failed(runPipeline(pm, module)))
        return signalPassFailure();
  }
};
} // namespace

void softmax::buildImportPipeline(OpPassManager &pm) {
  pm.addPass(createLowerStableHLOPass());
  pm.addPass(std::make_unique<LowerTosa>());
  pm.addPass(createDifferentiatePass({/*onRequest=*/true}));
}

void softmax::registerTosaDialect(DialectRegistry &registry) {
  registry.insert<tosa::TosaDialect>();
  // A nested pipeline cannot load what it needs, and a context without TOSA
  // should not pay for that.
  registry.addExtension(+[](MLIRContext *context, tosa::TosaDialect *) {
    DialectRegistry needed;
    buildUpstreamPipeline().getDependentDialects(needed);
    for (StringRef name : needed.getDialectNames())
      if (name != tosa::TosaDialect::getDialectNamespace())
        needed.getDialectAllocator(name)(context);
  });
}

void softmax::registerTosaPass() { PassRegistration<LowerTosa>(); }
