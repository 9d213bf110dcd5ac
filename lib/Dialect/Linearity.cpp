#include "softmax/Dialect/Linearity.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/IR/Matchers.h"

using namespace mlir;
using namespace mlir::softmax;

std::optional<LinearStep> LinearStep::match(OpOperand &use) {
  Operation *op = use.getOwner();
  unsigned number = use.getOperandNumber();
  if (isa<arith::ExtFOp>(op))
    return LinearStep{Kind::Widen, &use};
  if (isa<arith::NegFOp>(op))
    return LinearStep{Kind::Negate, &use};
  if (isa<arith::MulFOp>(op))
    return LinearStep{Kind::Multiply, &use, op->getOperand(1 - number)};
  if (isa<arith::DivFOp>(op) && number == 0)
    return LinearStep{Kind::Divide, &use, op->getOperand(1)};
  if (isa<arith::SelectOp>(op) && number > 0 &&
      matchPattern(op->getOperand(3 - number), m_AnyZeroFloat()))
    return LinearStep{Kind::Mask, &use, op->getOperand(0), number == 1};
  return std::nullopt;
}

bool softmax::isLinear(OpOperand &use) {
  if (auto online = dyn_cast<OnlineSumOp>(use.getOwner()))
    return online.getWeight() &&
           use.getOperandNumber() + 1 == online.getNumOperands();
  return isa<SumOp>(use.getOwner()) || LinearStep::match(use);
}

/// The step that gives `value` from the one operand that varies.
static std::optional<LinearStep> findStep(Value value,
                                          function_ref<bool(Value)> varies) {
  Operation *op = value.getDefiningOp();
  if (!op)
    return std::nullopt;
  auto uses = llvm::make_filter_range(
      op->getOpOperands(), [&](OpOperand &use) { return varies(use.get()); });
  return llvm::hasSingleElement(uses) ? LinearStep::match(*uses.begin())
                                      : std::nullopt;
}

Multiple::Multiple(Value value, function_ref<bool(Value)> varies,
                   function_ref<Value(const LinearStep &)> follow)
    : core(value) {
  while (std::optional<LinearStep> step = findStep(core, varies)) {
    Value next = follow ? follow(*step) : step->use->get();
    if (!next)
      return;
    steps.push_back(*step);
    core = next;
  }
}
