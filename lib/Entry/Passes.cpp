// The steps from a public function on tensors to a host function, as passes.

#include "softmax/Conversion/Passes.h"
#include "Divisions.h"
#include "Entry.h"
#include "Foreign/Foreign.h"
#include "PlainSchedule.h"
#include "mlir/IR/Dominance.h"
#include "mlir/Transforms/CSE.h"
#include "softmax/Conversion/Dialects.h"

namespace mlir::softmax {
#define GEN_PASS_DEF_BUFFERIZEENTRIESPASS
#define GEN_PASS_DEF_CHECKDIVISORSPASS
#define GEN_PASS_DEF_CHECKENTRIESPASS
#define GEN_PASS_DEF_NORMALIZEFOREIGNPASS
#define GEN_PASS_DEF_PLAINSCHEDULEPASS
#define GEN_PASS_DEF_PLANWORKSPACEPASS
#include "softmax/Conversion/Passes.h.inc"
} // namespace mlir::softmax

using namespace mlir;
using namespace mlir::softmax;

namespace {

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
  void runOnOperation() override {
    if (failed(applyPlainSchedule(getOperation())))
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
    for (func::FuncOp func : listEntries(getOperation(), Stage::Tensors))
      if (failed(bufferizeEntry(func)))
        return signalPassFailure();
  }
};

struct PlanWorkspace : softmax::impl::PlanWorkspacePassBase<PlanWorkspace> {
  void runOnOperation() override {
    IRRewriter rewriter(&getContext());
    for (func::FuncOp func : listEntries(getOperation(), Stage::Buffers)) {
      planWorkspace(func);
      DominanceInfo dominance;
      eliminateCommonSubExpressions(rewriter, dominance, func);
    }
  }
};

} // namespace
