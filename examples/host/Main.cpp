// A small compiler for linalg that keeps its own matmuls, and calls
// softmax-mlir's kernels for each softmax. `host FILE` runs FILE's @main.

#include "Kernels.h"
#include "mlir/Dialect/Linalg/IR/LinalgInterfaces.h"
#include "mlir/InitAllDialects.h"
#include "mlir/InitAllExtensions.h"
#include "mlir/InitAllPasses.h"
#include "mlir/Parser/Parser.h"
#include "mlir/Target/LLVMIR/Export.h"
#include "softmax/Passes.h"
#include "llvm/ExecutionEngine/Orc/AbsoluteSymbols.h"
#include "llvm/ExecutionEngine/Orc/LLJIT.h"
#include "llvm/Support/Format.h"
#include "llvm/Support/SourceMgr.h"
#include "llvm/Support/TargetSelect.h"

using namespace mlir;
namespace orc = llvm::orc;

/// The host's own lowering. A real one would tile and vectorize.
constexpr const char *kLowering =
    "convert-elementwise-to-linalg,"
    "one-shot-bufferize{bufferize-function-boundaries "
    "function-boundary-type-conversion=identity-layout-map},"
    "convert-linalg-to-loops,expand-strided-metadata,lower-affine,"
    "convert-scf-to-cf,convert-to-llvm,reconcile-unrealized-casts";

static LogicalResult compile(ModuleOp module) {
  PassManager ours(module.getContext()), own(module.getContext());
  ours.addPass(softmax::createOutlinePass({.strict = true}));
  if (failed(ours.run(module)) || failed(compileKernels(module)))
    return failure();
  module.walk([](linalg::ContractionOpInterface product) {
    llvm::outs() << "kept " << product->getName() << "\n";
  });
  llvm::outs().flush();
  return failure(failed(parsePassPipeline(kLowering, own)) ||
                 failed(own.run(module)));
}

static void print(float number) {
  llvm::outs() << llvm::format("%.6f\n", number);
}

static LogicalResult run(ModuleOp module) {
  llvm::InitializeNativeTarget();
  llvm::InitializeNativeTargetAsmPrinter();
  auto context = std::make_unique<llvm::LLVMContext>();
  std::unique_ptr<llvm::Module> code =
      translateModuleToLLVMIR(module, *context);
  if (!code)
    return failure();
  llvm::ExitOnError check("host: ");
  std::unique_ptr<orc::LLJIT> jit = check(orc::LLJITBuilder().create());
  orc::SymbolMap runtime;
  for (auto [name, address] : listRuntime())
    runtime[jit->mangleAndIntern(name)] = {orc::ExecutorAddr::fromPtr(address),
                                           llvm::JITSymbolFlags::Exported};
  runtime[jit->mangleAndIntern("print")] = {orc::ExecutorAddr::fromPtr(print),
                                            llvm::JITSymbolFlags::Exported};
  check(jit->getMainJITDylib().define(orc::absoluteSymbols(runtime)));
  check(jit->addIRModule({std::move(code), std::move(context)}));
  check(jit->lookup("main")).toPtr<void()>()();
  return success();
}

int main(int argc, char **argv) {
  if (argc != 2) {
    llvm::errs() << "usage: host FILE\n";
    return 2;
  }
  registerAllPasses();
  DialectRegistry registry;
  registerAllDialects(registry);
  registerAllExtensions(registry);
  softmax::registerDialects(registry);
  MLIRContext context(registry);
  llvm::SourceMgr files;
  SourceMgrDiagnosticHandler printer(files, &context);
  OwningOpRef<ModuleOp> module =
      parseSourceFile<ModuleOp>(argv[1], files, &context);
  return !module || failed(compile(*module)) || failed(run(*module));
}
