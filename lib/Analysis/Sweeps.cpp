#include "softmax/Analysis/Sweeps.h"

#include "mlir/Dialect/Arith/IR/Arith.h"

using namespace mlir;
using namespace mlir::softmax;

Value Sweep::Maximum::getNarrowScore() const {
  auto widened = score.getDefiningOp<arith::ExtFOp>();
  return widened ? widened.getIn() : score;
}

/// Records that `result` is the maximum of `score`, and returns its index.
static unsigned addMaximum(Sweep &sweep, Value score, Value result) {
  auto *found = llvm::find_if(sweep.maxima, [&](const Sweep::Maximum &other) {
    return other.score == score;
  });
  if (found == sweep.maxima.end())
    found = &sweep.maxima.emplace_back(Sweep::Maximum{score});
  found->results.push_back(result);
  return found - sweep.maxima.begin();
}

SmallVector<Sweep> softmax::planSweeps(RowsOp op, const Variation &variation) {
  SmallVector<Sweep> sweeps;
  for (Operation &inner : *op.getBody()) {
    if (!inner.hasTrait<Reduction>())
      continue;
    size_t depth = variation.getDepth(inner.getResult(0));
    sweeps.resize(std::max(sweeps.size(), depth));
    Sweep &sweep = sweeps[depth - 1];
    if (auto max = dyn_cast<MaxOp>(inner)) {
      addMaximum(sweep, max.getValue(), max);
    } else if (auto sum = dyn_cast<SumOp>(inner)) {
      sweep.sums.push_back({sum.getValue(), std::nullopt, sum});
    } else {
      auto online = cast<OnlineSumOp>(inner);
      unsigned pivot = addMaximum(sweep, online.getScore(), online.getMax());
      sweep.maxima[pivot].isPivot = true;
      sweep.sums.push_back({online.getWeight(), pivot, online.getSum()});
    }
  }
  return sweeps;
}

bool softmax::writesRows(RowsOp op) {
  return llvm::any_of(op.getOutputsMutable(), [&](OpOperand &output) {
    return op.getSpan(output.getOperandNumber()).all();
  });
}

unsigned softmax::countSweeps(RowsOp op) {
  return planSweeps(op, Variation(op)).size() + (writesRows(op) ? 1 : 0);
}
