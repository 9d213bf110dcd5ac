#include "Labels.h"

#include "../Tidy.h"
#include "softmax/Dialect/Variation.h"
#include "softmax/Support/Float.h"

using namespace mlir;
using namespace mlir::softmax;
using enum arith::CmpIPredicate;

namespace {

/// A value at the label, and elsewhere.
struct Cases {
  /// Compares the position with the label, in this order.
  arith::CmpIOp test;
  Value at, elsewhere;
};

class LabelFolder {
public:
  explicit LabelFolder(RowsOp op)
      : op(op), variation(op), b(op.getLoc(), op.getContext()), f(b) {}

  void visit(Operation *inner);

private:
  std::optional<Cases> matchTest(Operation *inner);
  std::optional<Cases> split(Operation *inner);
  Value emitSum(Cases cases);

  RowsOp op;
  Variation variation;
  ImplicitLocOpBuilder b;
  FloatBuilder f;
  DenseMap<Value, Cases> known;
};

} // namespace

std::optional<Cases> LabelFolder::matchTest(Operation *inner) {
  auto test = dyn_cast<arith::CmpIOp>(inner);
  if (!test || (test.getPredicate() != eq && test.getPredicate() != ne))
    return std::nullopt;
  for (unsigned side : {0, 1}) {
    Value position = test.getOperand(side), label = test.getOperand(1 - side);
    if (auto cast = position.getDefiningOp<arith::IndexCastOp>();
        cast && position.getType().isInteger(64))
      position = cast.getIn();
    auto index = position.getDefiningOp<IndexOp>();
    if (!index || !variation.variesInRow(index) || variation.variesInRow(label))
      continue;
    if (!label.getType().isIndex())
      label = arith::IndexCastOp::create(b, b.getIndexType(), label);
    bool isEqual = test.getPredicate() == eq;
    auto own = arith::CmpIOp::create(b, eq, position, label);
    Value at = arith::ConstantIntOp::create(b, isEqual, 1);
    return Cases{own, at, arith::ConstantIntOp::create(b, !isEqual, 1)};
  }
  return std::nullopt;
}

std::optional<Cases> LabelFolder::split(Operation *inner) {
  if (!inner->hasTrait<OpTrait::Elementwise>() || !isSpeculatable(inner) ||
      inner->getNumResults() != 1)
    return std::nullopt;
  arith::CmpIOp test;
  IRMapping at, elsewhere;
  for (Value operand : inner->getOperands()) {
    if (!variation.variesInRow(operand))
      continue;
    Cases own = known.lookup(operand);
    if (!own.test || (test && test != own.test))
      return std::nullopt;
    test = own.test;
    at.map(operand, own.at);
    elsewhere.map(operand, own.elsewhere);
  }
  if (!test)
    return std::nullopt;
  auto emit = [&](IRMapping &mapping) {
    Operation *copy = b.clone(*inner, mapping);
    auto select = dyn_cast<arith::SelectOp>(copy);
    SmallVector<Value> folded;
    return select && succeeded(b.tryFold(copy, folded)) && !folded.empty()
               ? folded.front()
               : copy->getResult(0);
  };
  Value first = emit(at);
  return Cases{test, first, emit(elsewhere)};
}

Value LabelFolder::emitSum(Cases cases) {
  Value length = emitLength(b, op.getAxes());
  Value isInside = arith::CmpIOp::create(b, ult, cases.test.getRhs(), length);
  Value zero = f.like(cases.at, 0), own = f.select(isInside, cases.at, zero);
  if (isConstant(cases.elsewhere, 0))
    return own;
  Value count = emitCount(b, op.getAxes(), zero.getType());
  Value others = f.select(isInside, f.sub(count, f.like(zero, 1)), count);
  return f.add(own, f.mulOrZero(others, cases.elsewhere));
}

void LabelFolder::visit(Operation *inner) {
  b.setLoc(inner->getLoc());
  b.setInsertionPoint(inner);
  if (auto sum = dyn_cast<SumOp>(inner); sum && known.contains(sum.getValue()))
    return sum.replaceAllUsesWith(emitSum(known.at(sum.getValue())));
  std::optional<Cases> cases = matchTest(inner);
  cases = cases ? cases : split(inner);
  if (!cases)
    return;
  Value value = inner->getResult(0);
  if (isa<FloatType>(value.getType())) {
    value = f.select(cases->test, cases->at, cases->elsewhere);
    inner->getResult(0).replaceAllUsesWith(value);
  }
  known[value] = *cases;
}

void softmax::foldLabelTests(RowsOp op) {
  if (op.getAxes().size() != 1 || op.contracts())
    return;
  LabelFolder folder(op);
  // New ops go before the one being visited, so they are not visited.
  for (Operation &inner : *op.getBody())
    folder.visit(&inner);
}
