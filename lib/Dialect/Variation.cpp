#include "softmax/Dialect/Variation.h"

using namespace mlir;
using namespace mlir::softmax;

Variation::Variation(RowsOp op, DimSet reduced)
    : body(op.getBody()), reduced(std::move(reduced)), side(op.getSideDims()) {
  for (BlockArgument argument : body->getArguments())
    facts[argument] = {op.getSpan(argument.getArgNumber())};
  for (Operation &inner : *body)
    visit(&inner);
}

bool Variation::isUnseen(Value value) const {
  return value.getParentBlock() == body && !facts.contains(value);
}

Variation::Facts Variation::lookup(Value value) const {
  if (value.getParentBlock() != body)
    return {DimSet(reduced.size())};
  SmallVector<Value> pending;
  if (isUnseen(value))
    pending.push_back(value);
  while (!pending.empty()) {
    Operation *op = pending.back().getDefiningOp();
    size_t size = pending.size();
    llvm::copy_if(op->getOperands(), std::back_inserter(pending),
                  [&](Value operand) { return isUnseen(operand); });
    if (pending.size() == size) {
      visit(op);
      pending.pop_back();
    }
  }
  return facts.at(value);
}

void Variation::visit(Operation *op) const {
  Facts joined{DimSet(reduced.size())};
  for (Value operand : op->getOperands()) {
    auto known = facts.find(operand);
    if (known == facts.end())
      continue;
    joined.dims |= known->second.dims;
    joined.depth = std::max(joined.depth, known->second.depth);
  }
  if (auto index = dyn_cast<IndexOp>(op))
    joined.dims.set(index.getDim());
  if (op->hasTrait<Reduction>()) {
    joined.dims.reset(reduced);
    ++joined.depth;
  }
  if (isa<LargestOp>(op))
    joined.dims |= side;
  if (auto sum = dyn_cast<SideSumOp>(op))
    joined.dims.reset(sum.getDim());
  if (auto dot = dyn_cast<DotOp>(op))
    joined.dims.reset(dot.getContractedDim());
  for (Value result : op->getResults())
    facts[result] = joined;
  // The weight, which may vary along the side, has no part in the maximum.
  if (auto online = dyn_cast<OnlineSumOp>(op)) {
    DimSet ofScore = side & lookup(online.getScore()).dims;
    facts[online.getMax()].dims.reset(side) |= ofScore;
  }
}
