#include "Promoter.h"

#include "../Roundings.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/IR/TypeUtilities.h"

using namespace mlir;
using namespace mlir::softmax;

Value softmax::unwrap(Value value) {
  while (auto extract = value.getDefiningOp<tensor::ExtractOp>()) {
    auto wrapped = extract.getTensor().getDefiningOp<tensor::FromElementsOp>();
    if (!wrapped || wrapped.getElements().size() != 1)
      break;
    value = wrapped.getElements().front();
  }
  return value;
}

Value Promoter::get(Value value) {
  value = unwrap(value);
  if (!copies.contains(value)) {
    auto constant = value.getDefiningOp<arith::ConstantOp>();
    bind(value, constant ? b.clone(*constant)->getResult(0) : value);
  }
  return copies.lookup(value);
}

/// Upstream's folds are exact. They remove a maximum with -inf, for one.
Value Promoter::fold(Value value) {
  Operation *op = value.getDefiningOp();
  SmallVector<Value> folded;
  // A first fold may only put a constant operand last.
  for (int round = 0; round < 2 && op->getNumResults() == 1; ++round)
    if (succeeded(b.tryFold(op, folded)) && !folded.empty())
      return folded.front();
  return value;
}

void Promoter::copy(Operation *op) {
  auto operands = llvm::map_to_vector(
      op->getOperands(), [&](Value operand) { return get(operand); });
  if (isa<arith::ExtFOp>(op))
    return bind(op->getResult(0),
                f.convert(operands[0], getElementTypeOrSelf(op->getResult(0))));
  if (Type from = isa<arith::BitcastOp>(op)
                      ? getElementTypeOrSelf(op->getOperand(0))
                      : Type();
      from && isNarrow(from))
    operands[0] = f.convert(operands[0], from);

  Operation *copy = b.clone(*op);
  copy->setOperands(operands);
  markIfDeliberate(op, copy);
  // A rounding that was asked for stays.
  bool keepsType = isa<CastOpInterface, arith::ConstantOp>(op);
  for (auto [value, result] : llvm::zip(op->getResults(), copy->getResults())) {
    Type element = getElementTypeOrSelf(value);
    result.setType(isNarrow(element) && !keepsType ? b.getF32Type() : element);
    bind(value, fold(result));
  }
}

Value Promoter::combine(Operation *combiner, Value element, Value start) {
  Operation *copy = b.clone(*combiner);
  copy->setOperands({element, start});
  copy->getResult(0).setType(element.getType());
  return fold(copy->getResult(0));
}

Value Promoter::findLargest(Value element, Value start, bool skipsNaN) {
  if (!skipsNaN)
    return fold(f.max(MaxOp::create(b, element), start));
  Value absent = f.compare(FloatBuilder::Compare::UNO, element, 0);
  Value lowest = f.like(element, -kInfinity), zero = f.like(element, 0);
  Value top = MaxOp::create(b, f.select(absent, lowest, element));
  Value none =
      f.equals(SumOp::create(b, f.select(absent, zero, f.like(element, 1))), 0);
  return fold(arith::MaxNumFOp::create(b, f.select(none, f.like(top, NAN), top),
                                       start));
}

Value Promoter::reduce(Operation *combiner, Value element, Value start) {
  if (isa<arith::AddFOp>(combiner)) {
    Value sum = SumOp::create(b, element);
    return isConstant(start, 0) ? sum : f.add(sum, start);
  }
  if (isa<arith::MaximumFOp, arith::MaxNumFOp>(combiner))
    return findLargest(element, start, isa<arith::MaxNumFOp>(combiner));
  if (isa<arith::MinimumFOp, arith::MinNumFOp>(combiner)) {
    Value negated = f.neg(element);
    return f.neg(findLargest(negated, fold(f.neg(start)),
                             isa<arith::MinNumFOp>(combiner)));
  }
  // "All" and "any" count the elements that would decide them.
  bool isAll = isa<arith::AndIOp>(combiner);
  Value no = f.constant(b.getF32Type(), 0), yes = f.like(no, 1);
  Value count =
      SumOp::create(b, f.select(element, isAll ? no : yes, isAll ? yes : no));
  if (isAll)
    return fold(arith::AndIOp::create(b, f.equals(count, 0), start));
  return fold(arith::OrIOp::create(
      b, f.compare(FloatBuilder::Compare::OGT, count, 0), start));
}
