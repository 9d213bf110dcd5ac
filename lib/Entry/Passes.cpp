// The steps from a public function on tensors to a host function, as passes.

#include "softmax/Conversion/Passes.h"
#include "Divisions.h"
#include "Entry.h"
#include "Foreign/Foreign.h"
#include "PlainSchedule.h"
#include "mlir/IR/Dominance.h"
#include "mlir/Transforms/CSE.h"
#include "mlir/Transforms/Passes.h"
#include "softmax/Conversion/Dialects.h"
#include "softmax/Support/Modules.h"

namespace mlir::softmax {
#define GEN_PASS_DEF_BUFFERIZEENTRIESPASS
#define GEN_PASS_DEF_CHECKDIVISORSPASS
#define GEN_PASS_DEF_CHECKENTRIESPASS
#define GEN_PASS_DEF_INLINEPASS
#define GEN_PASS_DEF_NORMALIZEFOREIGNPASS
#define GEN_PASS_DEF_NORMALIZESIGNATURESPASS
#define GEN_PASS_DEF_PLAINSCHEDULEPASS
#define GEN_PASS_DEF_PLANWORKSPACEPASS
#include "softmax/Conversion/Passes.h.inc"
} // namespace mlir::softmax

using namespace mlir;
using namespace mlir::softmax;

namespace {

struct Inline : softmax::impl::InlinePassBase<Inline> {
  void runOnOperation() override {
    // To upstream's passes such an op may be a symbol table, and they crash.
    auto find = [](Operation *op) {
      return op->getNumRegions() == 1 && !op->getDialect()
                 ? WalkResult::interrupt()
                 : WalkResult::advance();
    };
    if (getOperation().walk(find).wasInterrupted())
      return;
    OpPassManager pm(ModuleOp::getOperationName());
    pm.addPass(createInlinerPass({}, [](OpPassManager &) {}));
    pm.addPass(createSymbolDCEPass());
    if (failed(runPipeline(pm, getOperation())))
      signalPassFailure();
  }
};

struct NormalizeSignatures
    : softmax::impl::NormalizeSignaturesPassBase<NormalizeSignatures> {
  void runOnOperation() override {
    llvm::for_each(listModules(getOperation()),
                   [&](ModuleOp module) { normalize(module); });
  }

  void normalize(ModuleOp module) {
    auto list = [&] {
      return llvm::filter_to_vector(listEntries(module, Stage::Tensors),
                                    hasOtherSignature);
    };
    if (list().empty())
      return;
    // Callers would have to change too, and callees may take the buffers.
    OpPassManager pm(ModuleOp::getOperationName());
    pm.addPass(createInlinePass());
    if (failed(runPipeline(pm, module)))
      return signalPassFailure();
    for (func::FuncOp func : list()) {
      if (!SymbolTable::symbolKnownUseEmpty(func, module)) {
        emitError(func.getLoc())
            << "cannot compile @" << func.getName() << ": it calls itself";
        return signalPassFailure();
      }
      if (failed(normalizeSignature(func)))
        return signalPassFailure();
    }
  }
};

struct CheckEntries : softmax::impl::CheckEntriesPassBase<CheckEntries> {
  void runOnOperation() override {
    SymbolTable symbols(getOperation());
    for (func::FuncOp func : listEntries(getOperation(), Stage::Tensors))
      if (failed(checkEntry(func, symbols)))
        return signalPassFailure();
    markAllAnalysesPreserved();
  }
};

struct PlainSchedule : softmax::impl::PlainSchedulePassBase<PlainSchedule> {
  using Base::Base;

  void runOnOperation() override {
    if (failed(applyPlainSchedule(getOperation(), keepsTiled, keepsDeep)))
      signalPassFailure();
  }
};

struct NormalizeForeign
    : softmax::impl::NormalizeForeignPassBase<NormalizeForeign> {
  void runOnOperation() override {
    for (func::FuncOp func : listEntries(getOperation(), Stage::Tensors))
      if (failed(normalizeForeignOps(func)) || failed(boxScalars(func)) ||
          failed(checkLowerable(func)))
        return signalPassFailure();
  }
};

struct CheckDivisors : softmax::impl::CheckDivisorsPassBase<CheckDivisors> {
  void runOnOperation() override {
    llvm::for_each(listEntries(getOperation(), Stage::Tensors),
                   addDivisorChecks);
  }
};

struct BufferizeEntries
    : softmax::impl::BufferizeEntriesPassBase<BufferizeEntries> {
  void runOnOperation() override {
    SymbolTable symbols(getOperation());
    for (func::FuncOp func : listEntries(getOperation(), Stage::Tensors))
      if (failed(checkEntry(func, symbols)) || failed(checkLowerable(func)) ||
          failed(bufferizeEntry(func)))
        return signalPassFailure();
  }
};

struct PlanWorkspace : softmax::impl::PlanWorkspacePassBase<PlanWorkspace> {
  void runOnOperation() override {
    IRRewriter rewriter(&getContext());
    for (func::FuncOp func : listEntries(getOperation(), Stage::Buffers)) {
      if (failed(planWorkspace(func)))
        return signalPassFailure();
      DominanceInfo dominance;
      eliminateCommonSubExpressions(rewriter, dominance, func);
    }
  }
};

} // namespace
