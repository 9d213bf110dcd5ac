// A compiler of your own, with softmax-mlir's pipelines around a pass of its
// own. `my-compiler FILE` prints FILE as NVVM kernels and their launches.

#include "mlir/IR/BuiltinOps.h"
#include "mlir/Parser/Parser.h"
#include "mlir/Pass/Pass.h"
#include "softmax/Dialect/SoftmaxOps.h"
#include "softmax/Pipelines/Pipelines.h"
#include "llvm/Support/SourceMgr.h"

using namespace mlir;

namespace {

/// Points at each softmax that now finds its maximum and its sum in one sweep.
struct ReportOnlinePass : PassWrapper<ReportOnlinePass, OperationPass<>> {
  MLIR_DEFINE_EXPLICIT_INTERNAL_INLINE_TYPE_ID(ReportOnlinePass)

  void runOnOperation() override {
    getOperation()->walk([](softmax::OnlineSumOp sum) {
      emitRemark(sum.getLoc()) << "found an online softmax";
    });
  }
};

} // namespace

int main(int argc, char **argv) {
  if (argc != 2) {
    llvm::errs() << "usage: my-compiler FILE\n";
    return 2;
  }
  DialectRegistry registry;
  softmax::registerDialects(registry);
  MLIRContext context(registry);
  llvm::SourceMgr files;
  SourceMgrDiagnosticHandler printer(files, &context);
  OwningOpRef<ModuleOp> module =
      parseSourceFile<ModuleOp>(argv[1], files, &context);
  if (!module)
    return 1;

  softmax::PipelineOptions options;
  options.arch = "sm_80";
  PassManager pm(&context, ModuleOp::getOperationName());
  softmax::buildRewritePipeline(pm, options);
  pm.addPass(std::make_unique<ReportOnlinePass>());
  softmax::buildGPUPipeline(pm, options);
  if (failed(pm.run(*module)))
    return 1;
  module->print(llvm::outs());
  return 0;
}
