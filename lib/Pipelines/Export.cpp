// The C interface is built once, in LLVM IR, for the JIT and for objects. This
// pass imports that, so that its result is what `--emit=llvm` starts from.

#include "Export.h"

#include "mlir/Dialect/DLTI/DLTI.h"
#include "mlir/Target/LLVMIR/Dialect/LLVMIR/LLVMIRToLLVMTranslation.h"
#include "mlir/Target/LLVMIR/Import.h"
#include "softmax/Conversion/HostFunction.h"
#include "softmax/Passes.h"
#include "softmax/Support/Modules.h"
#include "softmax/Target/Emit.h"

using namespace mlir;
using namespace mlir::softmax;

static LogicalResult exportModule(ModuleOp module) {
  llvm::LLVMContext context;
  FailureOr<Program> program = Program::translate(module, context);
  if (failed(program))
    return failure();
  if (Error error = exportEntries(*program, "softmax_"))
    return emitError(module.getLoc()) << llvm::toString(std::move(error));
  OwningOpRef<ModuleOp> imported = translateLLVMIRToModule(
      std::move(program->host), module.getContext(),
      /*emitExpensiveWarnings=*/false, /*dropDICompositeTypeElements=*/false,
      /*loadAllDialects=*/false);
  if (!imported)
    return failure();
  module.getBodyRegion().takeBody(imported->getBodyRegion());
  return success();
}

namespace {
struct Export : PassWrapper<Export, OperationPass<ModuleOp>> {
  MLIR_DEFINE_EXPLICIT_INTERNAL_INLINE_TYPE_ID(Export)

  StringRef getArgument() const override { return "softmax-internal-export"; }
  StringRef getDescription() const override {
    return "Internal: lower host functions to LLVM, with their C functions";
  }
  void getDependentDialects(DialectRegistry &registry) const override {
    createHostToLLVMPass()->getDependentDialects(registry);
    registry.insert<DLTIDialect>();
    registerLLVMDialectImport(registry);
  }

  void runOnOperation() override {
    auto isEntry = [](func::FuncOp func) {
      return func->hasAttr(kSignatureAttr);
    };
    for (ModuleOp module : listModules(getOperation())) {
      if (llvm::none_of(module.getOps<func::FuncOp>(), isEntry))
        continue;
      // Inner modules are done, and must not be translated again.
      Block inner;
      for (ModuleOp done : llvm::to_vector(module.getOps<ModuleOp>()))
        done->moveBefore(&inner, inner.end());
      if (failed(exportModule(module)))
        return signalPassFailure();
      module.getBody()->getOperations().splice(module.end(),
                                               inner.getOperations());
    }
  }
};
} // namespace

std::unique_ptr<Pass> softmax::createExportPass() {
  return std::make_unique<Export>();
}
