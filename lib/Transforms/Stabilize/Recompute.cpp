#include "Recompute.h"

#include "Pair.h"
#include "mlir/IR/IRMapping.h"
#include "softmax/Dialect/Variation.h"

using namespace mlir;
using namespace mlir::softmax;

std::optional<Recipe> Recipe::find(RowsOp op, Value value) {
  constexpr size_t kMaxWholeInputs = 2, kMaxPerRow = 4;
  Variation variation(op);
  if (!op.getSide().empty() || !variation.variesInRow(value) ||
      variation.getDepth(value) == 0)
    return std::nullopt;
  Recipe recipe{value};
  SetVector<Value> reached;
  reached.insert(value);
  size_t wholeInputs = 0;
  for (size_t next = 0; next < reached.size(); ++next) {
    Value each = reached[next];
    Operation *source = each.getDefiningOp();
    if (each.getParentBlock() != op.getBody())
      continue;
    if (!source) {
      wholeInputs += variation.getDims(each).all();
    } else if (!variation.variesInRow(each) && variation.getDepth(each) > 0) {
      if (!isa<FloatType>(each.getType()) && !each.getType().isInteger(1))
        return std::nullopt;
      recipe.perRow.insert(each);
    } else if (isa<SoftmaxDialect>(source->getDialect()) &&
               !isa<ShiftOp, IndexOp, SizeOp>(source)) {
      return std::nullopt;
    } else {
      recipe.ops.push_back(source);
      reached.insert_range(source->getOperands());
    }
  }
  if (wholeInputs > kMaxWholeInputs || recipe.perRow.size() > kMaxPerRow)
    return std::nullopt;
  llvm::sort(recipe.ops,
             [](Operation *x, Operation *y) { return x->isBeforeInBlock(y); });
  return recipe;
}

Value Recipe::emit(RowsOp op, Value init, AffineMap map) const {
  RowsBuilder builder(op->getNextNode(), op.getDomainRank(), {});
  builder.outside.setLoc(op.getLoc());
  builder.b.setLoc(op.getLoc());
  IRMapping copies;
  for (BlockArgument input : op.getBody()->getArguments())
    copies.map(input, builder.read(op.getOperand(input.getArgNumber()),
                                   op.getMap(input.getArgNumber())));
  for (auto [number, yielded] : llvm::enumerate(op.getYielded()))
    if (perRow.contains(yielded))
      copies.map(yielded,
                 builder.read(op.getResult(number),
                              op.getMap(op.getInputs().size() + number)));
  auto get = [&](Value own) { return own ? copies.lookupOrDefault(own) : own; };
  for (Operation *inner : ops) {
    if (auto shift = dyn_cast<ShiftOp>(inner))
      copies.map(shift.getResult(),
                 builder.f.scale(builder.f.sub(get(shift.getScore()),
                                               get(shift.getPivot())),
                                 get(shift.getRate())));
    else
      builder.b.clone(*inner, copies);
  }
  builder.write(init, map, get(value));
  RowsOp rows = builder.finish();
  markDerived(rows, op);
  return rows.getResult(0);
}
