#include "softmax-run/Explain.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "softmax/Analysis/ControlFlow.h"
#include "softmax/Analysis/Sweeps.h"
#include "softmax/Dialect/Schedule.h"

using namespace mlir;
using namespace mlir::softmax;

static raw_ostream &beginLine(Location loc) {
  if (auto place = loc->findInstanceOf<FileLineColLoc>())
    llvm::outs() << "line " << place.getLine() << ": ";
  return llvm::outs();
}

LogicalResult softmax::explainRemark(Diagnostic &diagnostic) {
  if (diagnostic.getSeverity() != DiagnosticSeverity::Remark)
    return failure();
  beginLine(diagnostic.getLocation()) << diagnostic << "\n";
  return success();
}

void softmax::explainSweeps(ModuleOp module) {
  module.walk([](RowsOp op) {
    unsigned count = countSweeps(op);
    raw_ostream &os = beginLine(op.getLoc());
    // A threshold takes as many sweeps as its row needs.
    os << count << (op.selects() ? " step" : " sweep")
       << (count == 1 ? "" : "s") << " of each row: ";
    llvm::ListSeparator then("; ");
    for (const Sweep &sweep : planSweeps(op, Variation(op))) {
      auto isGather = [](const Sweep::Sum &sum) {
        return static_cast<bool>(sum.position);
      };
      os << then;
      llvm::ListSeparator also(" and ");
      for (auto [present, name] :
           {std::pair{!sweep.maxima.empty(), "max"},
            {!llvm::all_of(sweep.sums, isGather), "sum"},
            {llvm::any_of(sweep.sums, isGather), "gather"},
            {!sweep.rankings.empty(), "top-k"},
            {!sweep.thresholds.empty(), "threshold"},
            {!sweep.choices.empty(), "choice"}})
        if (present)
          os << also << name;
    }
    if (writesRows(op))
      os << then << "write";
    os << "\n";
  });
}

void softmax::explainForeignOps(ModuleOp module) {
  int64_t ours = 0, foreign = 0;
  for (auto func : module.getOps<func::FuncOp>()) {
    if (func.isExternal())
      continue;
    forEachStep(func.front(), [&](Operation *op) {
      ours += isa<RowsOp>(op);
      if (llvm::none_of(op->getResultTypes(), llvm::IsaPred<TensorType>) ||
          isa<RowsOp, arith::ConstantOp, tensor::CastOp,
              tensor::CollapseShapeOp, tensor::EmptyOp, tensor::ExpandShapeOp,
              tensor::ExtractSliceOp>(op) ||
          isControlFlow(op) || isOpTriviallyDead(op))
        return;
      ++foreign;
      beginLine(op->getLoc())
          << op->getName() << " goes through upstream's lowering to loops\n";
    });
  }
  if (foreign > 0)
    llvm::outs() << "ours: " << ours
                 << (ours == 1 ? " row program" : " row programs")
                 << "; upstream's: " << foreign
                 << (foreign == 1 ? " op\n" : " ops\n");
}

void softmax::explainLaunch(const Kernel &kernel,
                            const SoftmaxRtLaunch &launch) {
  raw_ostream &os = llvm::outs();
  int64_t blocks = launch.grid[0] * launch.grid[1] * launch.grid[2];
  os << "launch " << kernel.name << ": " << blocks
     << (blocks == 1 ? " block of " : " blocks of ")
     << launch.block[0] * launch.block[1] * launch.block[2] << " threads";
  if (launch.cluster > 1)
    os << ", in clusters of " << launch.cluster;
  os << (launch.cooperative ? ", cooperative\n" : "\n");
  if (isa_and_present<TilesAttr>(kernel.schedule))
    os << "  " << kernel.schedule << "\n";
  auto attr = dyn_cast_if_present<ScheduleAttr>(kernel.schedule);
  if (!attr)
    return;
  os << "  " << attr << "\n  sweeps over memory: "
     << (Schedule::from(attr).streams()
             ? "one for each sweep of the row, which streams"
             : "1, since the row stays on chip")
     << "\n";
}
