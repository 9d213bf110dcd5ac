// --softmax-internal-rows-to-loops: rows shared among threads, and loops over
// their vectors.

#include "../../Codegen/Approximations.h"
#include "../../Entry/Entry.h"
#include "../../Entry/Foreign/Foreign.h"
#include "Attention/Attention.h"
#include "Selecting.h"
#include "Task.h"
#include "softmax/Analysis/Expansion.h"
#include "softmax/Conversion/Dialects.h"
#include "softmax/Conversion/Passes.h"
#include "softmax/Dialect/Schedule.h"

namespace mlir::softmax {
#define GEN_PASS_DEF_ROWSTOLOOPSPASS
#include "softmax/Conversion/Passes.h.inc"
} // namespace mlir::softmax

using namespace mlir;
using namespace mlir::softmax;

/// An elementwise program has rows of one element. It means the same with its
/// innermost dimension as the row, and then has whole vectors to work on. But
/// an index that is checked must not vary along the row.
static void lengthenRows(RowsOp op) {
  auto reduces = [](Operation &inner) { return inner.hasTrait<Reduction>(); };
  if (!op.getAxes().empty() || !op.getSide().empty() || op.hasChecks() ||
      llvm::any_of(*op.getBody(), reduces))
    return;
  if (std::optional<unsigned> innermost = RowProfile(op).laneDim)
    op.setAxes({*innermost});
}

static LogicalResult lowerRows(RowsOp op) {
  ImplicitLocOpBuilder b(op.getLoc(), op);
  if (std::optional<Tiled> tiled = Tiled::match(op)) {
    emitTiled(Nest(b, op), *tiled);
    return success();
  }
  expandSurveys(op);
  allowApproximations(op, /*onGpu=*/false);
  lengthenRows(op);
  Nest nest(b, op);
  if (op.contracts()) {
    emitAttention(nest);
    return success();
  }
  if (op.selects()) {
    emitSelecting(nest);
    return success();
  }
  Bool across = nest.prefersLanesAcross();
  emitTasks(nest, /*across=*/true, across);
  emitTasks(nest, /*across=*/false, !across);
  return success();
}

namespace {
struct RowsToLoops : softmax::impl::RowsToLoopsPassBase<RowsToLoops> {
  void runOnOperation() override {
    auto lowerLoops = [](Operation *op) -> LogicalResult {
      return lowerToLoops(op);
    };
    // The CPU has no other shortcut than that for a small argument.
    for (func::FuncOp func : listEntries(getOperation(), Stage::Buffers))
      func.walk(
          [](math::ExpOp exp) { exp.setFastmath(arith::FastMathFlags::none); });
    if (failed(lowerBufferOps(getOperation(), lowerRows, lowerLoops)))
      signalPassFailure();
  }
};
} // namespace
