// --softmax-to-gpu, --softmax-to-loops and --softmax-to-linalg, as lists of the
// passes that do the work.

#include "mlir/IR/OwningOpRef.h"
#include "mlir/Pass/PassManager.h"
#include "softmax/Conversion/Dialects.h"
#include "softmax/Conversion/Passes.h"
#include "softmax/StableHLO/StableHLO.h"
#include "softmax/Support/Modules.h"
#include "softmax/Transforms/Passes.h"

namespace mlir::softmax {
#define GEN_PASS_DEF_TOGPUPASS
#define GEN_PASS_DEF_TOLINALGPASS
#define GEN_PASS_DEF_TOLOOPSPASS
#include "softmax/Conversion/Passes.h.inc"
} // namespace mlir::softmax

using namespace mlir;
using namespace mlir::softmax;

/// From public functions on tensors to row programs and structured ops on the
/// caller's memrefs.
static OpPassManager buildEntryPipeline(ModuleOp module, bool onGpu) {
  OpPassManager pm(ModuleOp::getOperationName());
  pm.addPass(createLowerStableHLOPass());
  pm.addPass(createNormalizeSignaturesPass());
  // No rewrite has seen a formula on buffers.
  auto findBuffers = [](linalg::LinalgOp op) {
    return op.hasPureBufferSemantics() ? WalkResult::interrupt()
                                       : WalkResult::advance();
  };
  if (module.walk(findBuffers).wasInterrupted())
    pm.addPass(createStabilizePass());
  pm.addPass(createCheckEntriesPass());
  pm.addPass(createRecognizePass());
  pm.addPass(
      createPlainSchedulePass({/*keepsTiled=*/true, /*keepsDeep=*/onGpu}));
  pm.addPass(createNormalizeForeignPass());
  pm.addPass(createCheckDivisorsPass());
  pm.addPass(createBufferizeEntriesPass());
  return pm;
}

namespace {

struct ToGPU : softmax::impl::ToGPUPassBase<ToGPU> {
  using Base::Base;

  void runOnOperation() override {
    for (ModuleOp module : listModules(getOperation())) {
      OpPassManager pm = buildEntryPipeline(module, /*onGpu=*/true);
      pm.addPass(createRowsToGPUPass({arch, maxGrid}));
      pm.addPass(createMergeKernelsPass());
      pm.addPass(createPlanWorkspacePass());
      if (failed(runPipeline(pm, module)))
        return signalPassFailure();
    }
  }
};

struct ToLoops : softmax::impl::ToLoopsPassBase<ToLoops> {
  void runOnOperation() override {
    for (ModuleOp module : listModules(getOperation())) {
      OpPassManager pm = buildEntryPipeline(module, /*onGpu=*/false);
      pm.addPass(createRowsToLoopsPass());
      pm.addPass(createPlanWorkspacePass());
      if (failed(runPipeline(pm, module)))
        return signalPassFailure();
    }
  }
};

struct ToLinalg : softmax::impl::ToLinalgPassBase<ToLinalg> {
  using Base::Base;

  LogicalResult run(std::unique_ptr<Pass> pass) {
    OpPassManager pm(getOperation()->getName());
    pm.addPass(std::move(pass));
    return runPipeline(pm, getOperation());
  }

  /// Whether upstream ops hold a formula to stabilize. They stay as they are.
  bool needsStabilizing(Operation *root) {
    OwningOpRef<Operation *> original(root->clone());
    bool needs = false;
    ScopedDiagnosticHandler quiet(&getContext(),
                                  [&](Diagnostic &) { needs = true; });
    bool isRaised = succeeded(run(createRaisePass())) &&
                    succeeded(run(createDecomposePass()));
    OperationFingerPrint raised(root);
    if (!isRaised || failed(run(createStabilizePass())) ||
        raised != OperationFingerPrint(root))
      needs = true;
    for (auto [now, before] :
         llvm::zip(root->getRegions(), original.get()->getRegions()))
      now.takeBody(before);
    return needs;
  }

  /// IR with no op of ours, such as this pass's own result, stays as it is
  /// unless it has a formula to stabilize.
  LogicalResult rewrite(Operation *root) {
    WalkResult walked = root->walk([](Operation *op) {
      return isa_and_present<SoftmaxDialect>(op->getDialect())
                 ? WalkResult::interrupt()
                 : WalkResult::advance();
    });
    if (!walked.wasInterrupted() && !needsStabilizing(root))
      return success();
    if (failed(run(createDecomposePass())) ||
        failed(run(createStabilizePass({.strict = strict}))))
      return failure();
    return tile > 0 ? run(createFuseOnlinePass()) : success();
  }

  void runOnOperation() override {
    Operation *root = getOperation();
    if (tile < 0) {
      emitError(root->getLoc())
          << "expects a tile size of 0 or more, but got " << tile.getValue();
      return signalPassFailure();
    }
    lowerStableHLO(root);
    // A GPU schedule means nothing here, and may not suit the rewritten body.
    root->walk([](RowsOp op) { op.removeSchedulesAttr(); });
    if (isa<ModuleOp>(root) &&
        failed(run(createDifferentiatePass({/*onRequest=*/true}))))
      return signalPassFailure();
    if (failed(rewrite(root)) || failed(run(createPlainSchedulePass())) ||
        failed(run(createRowsToLinalgPass({tile, wideSums}))))
      signalPassFailure();
  }
};

} // namespace
