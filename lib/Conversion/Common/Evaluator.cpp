#include "Evaluator.h"

#include "softmax/Support/Float.h"

using namespace mlir;
using namespace mlir::softmax;

/// Binds `value` if that takes none of its operands.
bool Evaluator::resolve(Value value) {
  if (known.contains(value))
    return true;
  Value emitted = row ? row->known.lookup(value) : nullptr;
  if (!emitted) {
    if (auto constant = value.getDefiningOp<arith::ConstantOp>())
      emitted = b.clone(*constant)->getResult(0);
    else
      emitted = value.getParentBlock() == body ? leaf(value) : value;
  }
  if (emitted)
    bind(value, FloatBuilder(b).broadcast(emitted, lanes));
  return static_cast<bool>(emitted);
}

void Evaluator::emit(Operation *op) {
  Operation *copy = b.clone(*op);
  for (OpOperand &operand : copy->getOpOperands())
    operand.set(known.at(operand.get()));
  for (auto [value, emitted] :
       llvm::zip(op->getResults(), copy->getResults())) {
    emitted.setType(withLanes(value.getType(), lanes));
    bind(value, emitted);
  }
}

Value Evaluator::get(Value value) {
  SmallVector<Value> pending{value};
  while (!pending.empty()) {
    Value next = pending.back();
    if (resolve(next)) {
      pending.pop_back();
      continue;
    }
    Operation *op = next.getDefiningOp();
    size_t size = pending.size();
    for (Value operand : llvm::reverse(op->getOperands()))
      if (!known.contains(operand))
        pending.push_back(operand);
    if (pending.size() == size)
      emit(op);
  }
  return known.at(value);
}

void Evaluator::emitRowValues(const Variation &variation, unsigned depth) {
  auto emitIfReady = [&](Value value) {
    if (!variation.variesInRow(value) && variation.getDepth(value) <= depth)
      get(value);
  };
  llvm::for_each(body->getArguments(), emitIfReady);
  for (Operation &op : *body)
    llvm::for_each(op.getResults(), emitIfReady);
}
