#include "softmax/Pipelines/Pipelines.h"

#include "Export.h"
#include "Tosa.h"
#include "softmax/Conversion/Passes.h"
#include "softmax/Transforms/Passes.h"

using namespace mlir;
using namespace mlir::softmax;

void softmax::buildRewritePipeline(OpPassManager &pm,
                                   const PipelineOptions &options) {
  buildImportPipeline(pm);
  // A compiled function is one sequence of launches, so it makes no calls.
  pm.addPass(createInlinePass());
  pm.addPass(createRaisePass({options.remarks}));
  pm.addPass(createDecomposePass({options.remarks}));
  if (options.stabilize)
    pm.addPass(createStabilizePass({options.remarks, options.strict}));
  // Fusion looks for the subtraction that stabilizing has inserted.
  if (options.fuseOnline)
    pm.addPass(createFuseOnlinePass({options.remarks}));
  pm.addPass(createBoundMasksPass({options.remarks}));
}

void softmax::buildHostPipeline(OpPassManager &pm,
                                const PipelineOptions &options) {
  pm.addPass(createOutlinePass({options.remarks, options.strict}));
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

void softmax::buildSignaturePipeline(OpPassManager &pm) {
  buildImportPipeline(pm);
  pm.addPass(createNormalizeSignaturesPass());
}

void softmax::buildToNVVMPipeline(OpPassManager &pm,
                                  const PipelineOptions &options) {
  buildSignaturePipeline(pm);
  buildRewritePipeline(pm, options);
  buildGPUPipeline(pm, options);
  pm.addPass(createLeaveUpstreamPass());
}

void softmax::buildToLLVMPipeline(OpPassManager &pm,
                                  const PipelineOptions &options) {
  buildSignaturePipeline(pm);
  buildRewritePipeline(pm, options);
  buildCPUPipeline(pm);
  pm.addPass(createExportPass());
}

namespace {
template <typename Derived>
struct RewriteFlags : PassPipelineOptions<Derived> {
  using Flag = mlir::detail::PassOptions::Option<bool>;

  PipelineOptions get() const {
    return {.stabilize = stabilize,
            .fuseOnline = fuseOnline,
            .remarks = remarks,
            .strict = strict};
  }

  Flag stabilize{*this, "stabilize", llvm::cl::desc("Run --softmax-stabilize"),
                 llvm::cl::init(true)};
  Flag fuseOnline{*this, "fuse-online",
                  llvm::cl::desc("Run --softmax-fuse-online"),
                  llvm::cl::init(true)};
  Flag remarks{*this, "remarks",
               llvm::cl::desc("Also emit each remark as a diagnostic")};
  Flag strict{*this, "strict", llvm::cl::desc("As for --softmax-stabilize")};
};

struct LLVMFlags : RewriteFlags<LLVMFlags> {};

struct NVVMFlags : RewriteFlags<NVVMFlags> {
  Option<std::string> arch{*this, "arch",
                           llvm::cl::desc("sm_80, sm_90 or sm_90a"),
                           llvm::cl::init("sm_90")};
  Option<std::string> tuning{
      *this, "tuning",
      llvm::cl::desc("A tuning file to use in place of the built-in table")};
};
} // namespace

void softmax::registerPasses() {
  registerTransformsPasses();
  registerConversionPasses();
  registerTosaPass();
  registerPass(createExportPass);
  PassPipelineRegistration<NVVMFlags>(
      "softmax-to-nvvm",
      "Compile softmax IR to NVVM kernels and host functions that launch them",
      [](OpPassManager &pm, const NVVMFlags &flags) {
        PipelineOptions options = flags.get();
        options.arch = flags.arch;
        options.tuning = flags.tuning;
        buildToNVVMPipeline(pm, options);
      });
  PassPipelineRegistration<LLVMFlags>(
      "softmax-to-llvm",
      "Compile softmax IR for the CPU, to C functions in the LLVM dialect",
      [](OpPassManager &pm, const LLVMFlags &flags) {
        buildToLLVMPipeline(pm, flags.get());
      });
}
