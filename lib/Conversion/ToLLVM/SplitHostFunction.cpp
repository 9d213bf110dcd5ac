#include "SplitHostFunction.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/GPU/IR/GPUDialect.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/IR/IRMapping.h"
#include "mlir/Transforms/RegionUtils.h"

using namespace mlir;
using namespace mlir::softmax;

constexpr size_t kMaxInlineSteps = 16;

static void outline(Operation *step, SymbolTable &symbols) {
  SetVector<Value> used;
  used.insert_range(step->getOperands());
  getUsedValuesDefinedAbove(step->getRegions(), used);
  SmallVector<Value> arguments, constants;
  for (Value value : used)
    (matchPattern(value, m_Constant()) ? constants : arguments)
        .push_back(value);

  ImplicitLocOpBuilder b(step->getLoc(), step->getContext());
  auto callee = func::FuncOp::create(
      b, "softmax.step",
      b.getFunctionType(ValueRange(arguments).getTypes(), {}));
  callee.setPrivate();
  callee->setAttr("passthrough", b.getStrArrayAttr({"noinline"}));
  symbols.insert(callee);
  b.setInsertionPointToStart(callee.addEntryBlock());
  IRMapping mapping;
  mapping.map(arguments, callee.getArguments());
  for (Value constant : constants)
    b.clone(*constant.getDefiningOp(), mapping);
  b.clone(*step, mapping);
  func::ReturnOp::create(b);

  b.setInsertionPoint(step);
  func::CallOp::create(b, callee, arguments);
  step->erase();
}

void softmax::splitHostFunction(ModuleOp module) {
  SymbolTable symbols(module);
  for (auto func : llvm::to_vector(module.getOps<func::FuncOp>())) {
    SmallVector<Operation *> steps;
    for (Operation &op : func.getOps())
      if (isa<gpu::LaunchFuncOp, scf::ForOp, scf::IfOp, scf::ParallelOp>(op) &&
          op.getNumResults() == 0 && !op.walk([](LLVM::LifetimeStartOp) {
                                          return WalkResult::interrupt();
                                        }).wasInterrupted())
        steps.push_back(&op);
    if (steps.size() > kMaxInlineSteps)
      for (Operation *step : steps)
        outline(step, symbols);
  }
}
