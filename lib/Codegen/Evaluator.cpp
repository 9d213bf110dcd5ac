#include "Evaluator.h"

#include "Shorthands.h"
#include "Tree.h"
#include "softmax/Support/Float.h"

using namespace mlir;
using namespace mlir::softmax;

/// Binds a value if that takes none of its operands.
bool Evaluator::resolve(Key key) {
  if (known.contains(key))
    return true;
  auto [value, side] = key;
  Value emitted = row ? row->known.lookup(key) : nullptr;
  if (!emitted) {
    if (auto constant = value.getDefiningOp<arith::ConstantOp>())
      emitted = b.clone(*constant)->getResult(0);
    else
      emitted = value.getParentBlock() == body ? leaf(value, side) : value;
    // Unless a generator knows better. Its operands need not be at hand.
    if (!emitted && value.getDefiningOp<NeedsMaskOp>())
      emitted = arith::ConstantIntOp::create(b, 1, 1);
  }
  if (emitted)
    bind(value, FloatBuilder(b).broadcast(emitted, lanes), side);
  return static_cast<bool>(emitted);
}

SmallVector<Evaluator::Key> Evaluator::getOperands(Operation *op,
                                                   int64_t side) const {
  if (isa<SideSumOp>(op))
    return llvm::map_to_vector(llvm::seq(sideSize), [&](int64_t each) {
      return getKey(op->getOperand(0), each);
    });
  return llvm::map_to_vector(
      op->getOperands(), [&](Value operand) { return getKey(operand, side); });
}

void Evaluator::emit(Operation *op, int64_t side) {
  auto operands = llvm::map_to_vector(getOperands(op, side),
                                      [&](Key key) { return known.at(key); });
  if (isa<SideSumOp>(op)) {
    Tree<Value> sum(
        [&](Value x, Value y) { return FloatBuilder(b).add(x, y); });
    for (Value term : operands)
      sum.add(term);
    return bind(op->getResult(0), sum.finish());
  }
  for (auto [value, emitted] :
       llvm::zip(op->getResults(), emitElementwise(b, op, operands, lanes)))
    bind(value, emitted, side);
}

Value Evaluator::get(Value value, int64_t side) {
  Key wanted = getKey(value, side);
  SmallVector<Key> pending{wanted};
  while (!pending.empty()) {
    Key next = pending.back();
    if (resolve(next)) {
      pending.pop_back();
      continue;
    }
    Operation *op = next.first.getDefiningOp();
    size_t size = pending.size();
    SmallVector<Key> operands = getOperands(op, next.second);
    for (Key operand : llvm::reverse(operands))
      if (!known.contains(operand))
        pending.push_back(operand);
    if (pending.size() == size)
      emit(op, next.second);
  }
  return known.at(wanted);
}

void Evaluator::emitRowValues(unsigned depth) {
  auto emitIfReady = [&](Value value) {
    if (!variation.variesInRow(value) && variation.getDepth(value) <= depth &&
        !(loopsOnSide && variation.variesOnSide(value)))
      for (int64_t side = 0; side < sideSize; ++side)
        get(value, side);
  };
  llvm::for_each(body->getArguments(), emitIfReady);
  for (Operation &op : *body) {
    llvm::for_each(op.getOperands(), emitIfReady);
    llvm::for_each(op.getResults(), emitIfReady);
  }
}
