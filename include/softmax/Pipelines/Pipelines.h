// The pass pipelines, and the registration that every tool shares.

#ifndef SOFTMAX_PIPELINES_PIPELINES_H
#define SOFTMAX_PIPELINES_PIPELINES_H

#include "mlir/Pass/PassManager.h"

namespace mlir::softmax {

struct PipelineOptions {
  std::string arch = "sm_90";
  /// A tuning file; empty for the built-in table.
  std::string tuning;
  /// These can be left out, to show what each buys.
  bool stabilize = true, fuseOnline = true;
  bool remarks = false;
  /// Whether an exponential that leaves its formula is an error.
  bool strict = false;
};

/// From TOSA, if there is any, to linalg.
void buildImportPipeline(OpPassManager &pm);
/// The same, and gives public functions the types of their C interface: buffers
/// become tensors.
void buildSignaturePipeline(OpPassManager &pm);
/// From any accepted input to stable, online row programs. The other two
/// pipelines follow it.
void buildRewritePipeline(OpPassManager &pm, const PipelineOptions &options);
/// `--softmax-outline`: leaves calls of stable row programs among a host's ops.
void buildHostPipeline(OpPassManager &pm, const PipelineOptions &options);
/// To kernels in the NVVM dialect, and host functions that launch them.
void buildGPUPipeline(OpPassManager &pm, const PipelineOptions &options);
/// To host functions with loops.
void buildCPUPipeline(OpPassManager &pm);

/// `--softmax-to-nvvm` and `--softmax-to-llvm`: from any accepted input to
/// upstream's dialects alone.
void buildToNVVMPipeline(OpPassManager &pm, const PipelineOptions &options);
void buildToLLVMPipeline(OpPassManager &pm, const PipelineOptions &options);

/// The dialects that input may use, and all that the pipelines need.
void registerDialects(DialectRegistry &registry);
void registerPasses();

} // namespace mlir::softmax

#endif // SOFTMAX_PIPELINES_PIPELINES_H
