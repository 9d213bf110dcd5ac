// --softmax-decompose: each named op as its textbook formula, joined with the
// elementwise ops around it.

#include "mlir/Pass/PassManager.h"
#include "softmax/Transforms/Passes.h"

namespace mlir::softmax {
#define GEN_PASS_DEF_DECOMPOSEPASS
#include "softmax/Transforms/Passes.h.inc"
} // namespace mlir::softmax

using namespace mlir;
using namespace mlir::softmax;

namespace {
struct Decompose : softmax::impl::DecomposePassBase<Decompose> {
  using Base::Base;

  void runOnOperation() override {
    OpPassManager pm(getOperation()->getName());
    pm.addPass(createConvertToRowsPass({remarks}));
    pm.addPass(createFuseRowsPass({remarks}));
    pm.addPass(createSimplifyMasksPass());
    if (failed(runPipeline(pm, getOperation())))
      signalPassFailure();
  }
};
} // namespace
