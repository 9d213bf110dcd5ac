#include "softmax/Pipelines/Pipelines.h"

#include "Tosa.h"
#include "mlir/Transforms/Passes.h"
#include "softmax/Conversion/Passes.h"
#include "softmax/Transforms/Passes.h"

using namespace mlir;
using namespace mlir::softmax;

void softmax::buildRewritePipeline(OpPassManager &pm,
                                   const PipelineOptions &options) {
  buildImportPipeline(pm);
  // A compiled function is one sequence of launches, so it makes no calls.
  pm.addPass(createInlinerPass({}, [](OpPassManager &) {}));
  pm.addPass(createSymbolDCEPass());
  pm.addPass(createRaisePass({options.remarks}));
  pm.addPass(createDecomposePass({options.remarks}));
  if (options.stabilize)
    pm.addPass(createStabilizePass({options.remarks, options.strict}));
  // Fusion looks for the subtraction that stabilizing has inserted.
  if (options.fuseOnline)
    pm.addPass(createFuseOnlinePass({options.remarks}));
}

void softmax::buildHostPipeline(OpPassManager &pm,
                                const PipelineOptions &options) {
  pm.addPass(createRaisePass({options.remarks, /*forHost=*/true}));
  pm.addPass(createSimplifyMasksPass());
  pm.addPass(createStabilizePass({options.remarks, options.strict}));
  pm.addPass(createOutlinePass());
}

void softmax::buildGPUPipeline(OpPassManager &pm,
                               const PipelineOptions &options) {
  pm.addPass(
      createSchedulePass({options.arch, options.tuning, options.remarks}));
  pm.addPass(createToGPUPass({options.arch}));
  pm.addNestedPass<gpu::GPUModuleOp>(createKernelsToNVVMPass());
}

void softmax::buildCPUPipeline(OpPassManager &pm) {
  pm.addPass(createToLoopsPass());
}

namespace {
struct NVVMOptions : PassPipelineOptions<NVVMOptions> {
  Option<std::string> arch{*this, "arch",
                           llvm::cl::desc("sm_80, sm_90 or sm_90a"),
                           llvm::cl::init("sm_90")};
  Option<std::string> tuning{
      *this, "tuning",
      llvm::cl::desc("A tuning file to use in place of the built-in table")};
  Option<bool> stabilize{*this, "stabilize",
                         llvm::cl::desc("Run --softmax-stabilize"),
                         llvm::cl::init(true)};
  Option<bool> fuseOnline{*this, "fuse-online",
                          llvm::cl::desc("Run --softmax-fuse-online"),
                          llvm::cl::init(true)};
  Option<bool> remarks{*this, "remarks",
                       llvm::cl::desc("Emit a remark for each decision")};
  Option<bool> strict{*this, "strict",
                      llvm::cl::desc("As for --softmax-stabilize")};
};
} // namespace

void softmax::registerPasses() {
  registerTransformsPasses();
  registerConversionPasses();
  registerTosaPass();
  PassPipelineRegistration<NVVMOptions>(
      "softmax-to-nvvm",
      "Compile softmax IR to NVVM kernels and host functions that launch them",
      [](OpPassManager &pm, const NVVMOptions &flags) {
        PipelineOptions options{flags.arch,      flags.tuning,
                                flags.stabilize, flags.fuseOnline,
                                flags.remarks,   flags.strict};
        buildRewritePipeline(pm, options);
        buildGPUPipeline(pm, options);
      });
}
