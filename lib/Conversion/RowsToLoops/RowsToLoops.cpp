// --softmax-to-loops: rows shared among threads, and loops over their vectors.

#include "../../Codegen/Approximations.h"
#include "../../Entry/Entry.h"
#include "../../Entry/Foreign/Foreign.h"
#include "Attention/Attention.h"
#include "Task.h"
#include "mlir/Dialect/Affine/IR/AffineOps.h"
#include "mlir/Dialect/Bufferization/IR/Bufferization.h"
#include "mlir/Dialect/ControlFlow/IR/ControlFlow.h"
#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "softmax/Conversion/Passes.h"
#include "softmax/Dialect/Schedule.h"

namespace mlir::softmax {
#define GEN_PASS_DEF_TOLOOPSPASS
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
  // On the CPU this flag promises a small argument, which the user's does not.
  for (auto exp : op.getOps<math::ExpOp>())
    exp.setFastmath(arith::FastMathFlags::none);
  allowApproximations(op);
  lengthenRows(op);

  ImplicitLocOpBuilder b(op.getLoc(), op);
  Nest nest(b, op);
  if (op.contracts()) {
    emitAttention(nest);
    return success();
  }
  Bool across = nest.prefersLanesAcross();
  emitTasks(nest, /*across=*/true, across);
  emitTasks(nest, /*across=*/false, !across);
  return success();
}

namespace {
struct ToLoops : softmax::impl::ToLoopsPassBase<ToLoops> {
  void runOnOperation() override {
    auto lowerLoops = [](Operation *op) -> LogicalResult {
      return lowerToLoops(op);
    };
    if (failed(lowerEntries(getOperation(), lowerRows, lowerLoops)))
      signalPassFailure();
  }
};
} // namespace
