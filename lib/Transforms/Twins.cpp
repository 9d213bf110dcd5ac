#include "Twins.h"

using namespace mlir;
using namespace mlir::softmax;

/// Looks at so many levels of the ops that give sizes and destinations.
static bool areEqual(Operation *x, Operation *y, int levels = 4) {
  DenseMap<Value, Value> inside;
  auto check = [&](Value own, Value other) {
    if (own == other || inside.lookup(own) == other)
      return success();
    Operation *left = own.getDefiningOp(), *right = other.getDefiningOp();
    return success(
        levels > 0 && left && right && left->getNumRegions() == 0 &&
        left->getNumResults() == 1 && left->getBlock() == x->getBlock() &&
        isMemoryEffectFree(left) && areEqual(left, right, levels - 1));
  };
  return OperationEquivalence::isEquivalentTo(
      x, y, check, [&](Value own, Value other) { inside[own] = other; },
      OperationEquivalence::IgnoreLocations);
}

void softmax::mergeTwins(Block &block) {
  DenseMap<Value, SmallVector<RowsOp, 2>> byInput;
  for (RowsOp op : llvm::to_vector(block.getOps<RowsOp>())) {
    if (!op.hasPureTensorSemantics() || op.getInputs().empty())
      continue;
    SmallVector<RowsOp, 2> &earlier = byInput[op.getInputs().front()];
    auto *twin =
        llvm::find_if(earlier, [&](RowsOp each) { return areEqual(each, op); });
    if (twin == earlier.end()) {
      earlier.push_back(op);
      continue;
    }
    op.replaceAllUsesWith(twin->getOperation());
    op.erase();
  }
}
