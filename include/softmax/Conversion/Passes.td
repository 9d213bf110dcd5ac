#ifndef SOFTMAX_CONVERSION_PASSES_TD
#define SOFTMAX_CONVERSION_PASSES_TD

include "mlir/Pass/PassBase.td"

defvar hostDialects = [
  "affine::AffineDialect",
  "arith::ArithDialect", "bufferization::BufferizationDialect", "cf::ControlFlowDialect",
  "linalg::LinalgDialect", "math::MathDialect", "memref::MemRefDialect", "scf::SCFDialect",
  "tensor::TensorDialect", "vector::VectorDialect", "SoftmaxDialect"];

defvar gpuDialects = hostDialects #
    ["gpu::GPUDialect", "LLVM::LLVMDialect", "NVVM::NVVMDialect"];
defvar gpuOptions = [
  Option<"arch", "arch", "std::string", "\"sm_90\"", "sm_80, sm_90 or sm_90a">,
  Option<"maxGrid", "internal-max-grid", "int64_t", "2147483647",
         "Internal: the most blocks in one launch">
];

defvar linalgDialects = ["arith::ArithDialect", "cf::ControlFlowDialect",
    "linalg::LinalgDialect", "math::MathDialect", "memref::MemRefDialect",
    "scf::SCFDialect", "tensor::TensorDialect", "SoftmaxDialect"];
defvar linalgOptions = [
  Option<"tile", "tile", "int64_t", "0",
         "Reduce online, in a loop over tiles of this size along each axis; 0 for none">,
  Option<"wideSums", "wide-sums", "bool", "true",
         "Accumulate sums in f64, so that they are accurate in any order">
];

// The next three are pipelines of those that follow: see Conversion/Pipelines.cpp.

def ToGPUPass : Pass<"softmax-to-gpu", "ModuleOp"> {
  let summary = "Turn row programs into GPU kernels and their launches";
  let description = [{
    Emits a `gpu.func` for each schedule of each row program. Each public
    function on tensors becomes a host function on strided memrefs that picks a
    kernel by size, layout and alignment, and launches it. A general schedule is
    added where the given ones do not cover every case. A structured linalg op
    becomes a kernel with a thread for each point of its parallel loops.
  }];
  let options = gpuOptions;
  let dependentDialects = gpuDialects;
}

def ToLoopsPass : Pass<"softmax-to-loops", "ModuleOp"> {
  let summary = "Turn row programs into loops for the CPU";
  let description = [{
    Each public function on tensors becomes one on strided memrefs. A row program
    becomes an `scf.parallel` over rows, which threads share, with loops over
    vectors for each sweep. Structured linalg ops become upstream's loops.
  }];
  let dependentDialects = hostDialects # ["LLVM::LLVMDialect"];
}

def ToLinalgPass : Pass<"softmax-to-linalg"> {
  let summary = "Turn named ops and row programs into stable linalg";
  let description = [{
    Decomposes and stabilizes what still needs it, and leaves `linalg`, `tensor`,
    `arith`, `math` and `scf` ops in the place of each row program; `memref` ops
    for one on memrefs, and a `cf.assert` for each check of an index. Each sweep
    of the row recomputes what it needs, so only results are as large as the input.
  }];
  let options = linalgOptions # [
    Option<"strict", "strict", "bool", "false", "As for --softmax-stabilize">];
  let dependentDialects = linalgDialects;
}

class EntryPass<string name, string text> : Pass<"softmax-internal-" # name, "ModuleOp"> {
  let summary = "Internal: " # text;
  let dependentDialects = hostDialects;
}

def InlinePass : EntryPass<"inline", "inline calls, and erase the functions that nothing calls">;

def NormalizeSignaturesPass
    : EntryPass<"normalize-signatures", "let public functions use tensors in place of buffers">;

def CheckEntriesPass
    : EntryPass<"check-entries", "refuse public functions that the C interface cannot have">;

def PlainSchedulePass : Pass<"softmax-internal-plain-schedule"> {
  let summary = "Internal: write row programs of the general form as linalg ops";
  let options = [
    Option<"keepsTiled", "keep-tiled", "bool", "false", "Leave those that a generator can tile">,
    Option<"keepsDeep", "keep-deep", "bool", "false", "Leave the deep ones too">
  ];
  let dependentDialects = linalgDialects;
}

def NormalizeForeignPass
    : EntryPass<"normalize-foreign", "write other dialects' ops as structured ops and slices">;

def CheckDivisorsPass : EntryPass<"check-divisors", "make a division by 0 fail the call">;

def BufferizeEntriesPass
    : EntryPass<"bufferize-entries", "make public functions work on the caller's memrefs">;

def RowsToGPUPass : EntryPass<"rows-to-gpu", "emit kernels and launches for ops on memrefs"> {
  let options = gpuOptions;
  let dependentDialects = gpuDialects;
}

def MergeKernelsPass : EntryPass<"merge-kernels", "keep one of each set of equal kernels">;

def RowsToLoopsPass : EntryPass<"rows-to-loops", "emit CPU loops for ops on memrefs"> {
  let dependentDialects = hostDialects # ["LLVM::LLVMDialect"];
}

def PlanWorkspacePass
    : EntryPass<"plan-workspace", "move allocations into a workspace argument">;

def RowsToLinalgPass : Pass<"softmax-internal-rows-to-linalg"> {
  let summary = "Internal: write each sweep of a row program as linalg ops";
  let options = linalgOptions;
  let dependentDialects = linalgDialects;
}

def KernelsToNVVMPass : Pass<"softmax-internal-kernels-to-nvvm", "gpu::GPUModuleOp"> {
  let summary = "Internal: lower thread-level IR to NVVM, with no libdevice";
  let dependentDialects = ["arith::ArithDialect", "cf::ControlFlowDialect",
      "LLVM::LLVMDialect", "math::MathDialect", "NVVM::NVVMDialect",
      "vector::VectorDialect"];
}

def LeaveUpstreamPass : Pass<"softmax-internal-leave-upstream", "ModuleOp"> {
  let summary = "Internal: replace the ops and attributes of ours that lowered code has";
  let dependentDialects = ["arith::ArithDialect", "LLVM::LLVMDialect"];
}

def HostToLLVMPass : Pass<"softmax-internal-host-to-llvm", "ModuleOp"> {
  let summary = "Internal: lower host functions to LLVM and calls of the runtime";
  let description = [{ Erases the kernels, which must have been taken before. }];
  let dependentDialects = ["arith::ArithDialect", "cf::ControlFlowDialect",
      "affine::AffineDialect", "LLVM::LLVMDialect", "memref::MemRefDialect",
      "vector::VectorDialect"];
}

#endif // SOFTMAX_CONVERSION_PASSES_TD
