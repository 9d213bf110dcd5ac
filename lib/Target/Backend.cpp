// Runs LLVM's optimizer and back ends.

#include "softmax/Target/Emit.h"
#include "llvm/IR/LegacyPassManager.h"
#include "llvm/MC/TargetRegistry.h"
#include "llvm/Passes/PassBuilder.h"
#include "llvm/Support/TargetSelect.h"
#include "llvm/Target/TargetMachine.h"
#include "llvm/Transforms/Utils/Cloning.h"

using namespace mlir;
using namespace mlir::softmax;

void softmax::optimize(llvm::Module &module, llvm::TargetMachine &machine,
                       StringRef passes) {
  module.setTargetTriple(machine.getTargetTriple());
  module.setDataLayout(machine.createDataLayout());
  llvm::LoopAnalysisManager loops;
  llvm::FunctionAnalysisManager functions;
  llvm::CGSCCAnalysisManager calls;
  llvm::ModuleAnalysisManager modules;
  llvm::PassBuilder builder(&machine);
  builder.registerModuleAnalyses(modules);
  builder.registerCGSCCAnalyses(calls);
  builder.registerFunctionAnalyses(functions);
  builder.registerLoopAnalyses(loops);
  builder.crossRegisterProxies(loops, functions, calls, modules);
  llvm::ModulePassManager pipeline;
  llvm::cantFail(builder.parsePassPipeline(pipeline, passes));
  pipeline.run(module, modules);
}

Expected<std::string> softmax::generateCode(llvm::Module &module,
                                            llvm::TargetMachine &machine,
                                            bool assembly) {
  SmallString<0> code;
  llvm::raw_svector_ostream stream(code);
  llvm::legacy::PassManager passes;
  if (machine.addPassesToEmitFile(passes, stream, nullptr,
                                  assembly ? llvm::CodeGenFileType::AssemblyFile
                                           : llvm::CodeGenFileType::ObjectFile))
    return makeError("LLVM cannot emit code for {0}",
                     machine.getTargetTriple().str());
  passes.run(module);
  return std::string(code);
}

Expected<std::string> softmax::emitPtx(const Program &program,
                                       StringRef kernel) {
  if (!program.device)
    return makeError("there are no kernels: every result is empty");
  LLVMInitializeNVPTXTargetInfo();
  LLVMInitializeNVPTXTarget();
  LLVMInitializeNVPTXTargetMC();
  LLVMInitializeNVPTXAsmPrinter();
  llvm::Triple triple("nvptx64-nvidia-cuda");
  std::string problem;
  const llvm::Target *target =
      llvm::TargetRegistry::lookupTarget(triple, problem);
  if (!target)
    return makeError("{0}", problem);
  // A product must round the same way each time it is computed, so it is never
  // fused with a sum. PTX then spells out the rounding, which binds ptxas too.
  llvm::TargetOptions options;
  options.AllowFPOpFusion = llvm::FPOpFusion::Strict;
  std::unique_ptr<llvm::TargetMachine> machine(target->createTargetMachine(
      triple, program.chip, program.features, options, std::nullopt));

  std::unique_ptr<llvm::Module> module =
      kernel.empty() ? llvm::CloneModule(*program.device)
                     : program.extractKernel(kernel);
  // The generator has ordered loads and unrolled loops as it wants them, and
  // ptxas does the rest. LLVM's full pipeline would cost time and undo some.
  optimize(*module, *machine, "function(early-cse,instsimplify,adce)");
  return generateCode(*module, *machine, /*assembly=*/true);
}
