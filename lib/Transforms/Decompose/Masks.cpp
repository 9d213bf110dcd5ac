// Gives the masks of attention the form in which a generator sees dead tiles.

#include "../Tidy.h"
#include "mlir/IR/Matchers.h"
#include "softmax/Dialect/Forms.h"
#include "softmax/Support/Float.h"
#include "softmax/Transforms/Passes.h"

namespace mlir::softmax {
#define GEN_PASS_DEF_SIMPLIFYMASKSPASS
#include "softmax/Transforms/Passes.h.inc"
} // namespace mlir::softmax

using namespace mlir;
using namespace mlir::softmax;

namespace {

/// Each rewrite gives the value to use for an op's result, or null.
class Simplifier {
public:
  explicit Simplifier(RowsOp op) : b(op.getLoc(), op.getContext()), f(b) {}

  Value simplify(Operation *op);

private:
  Value truth(bool value) { return arith::ConstantIntOp::create(b, value, 1); }
  Value negate(Value condition, unsigned levels = 6);
  Value choose(Value condition, Value yes, Value no);
  Value foldWith(OpOperand &operand, Value constant);
  Value foldChoice(Operation *op);
  Value replaceCount(SumOp sum);

  ImplicitLocOpBuilder b;
  FloatBuilder f;
};

} // namespace

/// `x`, if `value` is `not x`.
static Value matchNot(Value value) {
  auto flip = value.getDefiningOp<arith::XOrIOp>();
  return flip && value.getType().isInteger(1) &&
                 matchPattern(flip.getRhs(), m_One())
             ? flip.getLhs()
             : Value();
}

Value Simplifier::negate(Value condition, unsigned levels) {
  if (Value positive = matchNot(condition))
    return positive;
  if (auto test = condition.getDefiningOp<arith::CmpIOp>())
    return arith::CmpIOp::create(b, arith::invertPredicate(test.getPredicate()),
                                 test.getLhs(), test.getRhs());
  Operation *pair = condition.getDefiningOp();
  if (levels == 0 || !isa_and_present<arith::OrIOp, arith::AndIOp>(pair))
    return arith::XOrIOp::create(b, condition, truth(true));
  Value x = negate(pair->getOperand(0), levels - 1),
        y = negate(pair->getOperand(1), levels - 1);
  if (isa<arith::OrIOp>(pair))
    return arith::AndIOp::create(b, x, y);
  return arith::OrIOp::create(b, x, y);
}

Value Simplifier::choose(Value condition, Value yes, Value no) {
  if (isConstant(yes, -kInfinity) && !isConstant(no, -kInfinity))
    return f.select(negate(condition), no, yes);
  if (!yes.getType().isInteger(1))
    return f.select(condition, yes, no);
  if (matchPattern(no, m_Zero()))
    return b.createOrFold<arith::AndIOp>(condition, yes);
  if (matchPattern(yes, m_Zero()))
    return b.createOrFold<arith::AndIOp>(negate(condition), no);
  if (matchPattern(yes, m_One()))
    return b.createOrFold<arith::OrIOp>(condition, no);
  if (matchPattern(no, m_One()))
    return b.createOrFold<arith::OrIOp>(negate(condition), yes);
  return f.select(condition, yes, no);
}

/// The constant that the owner of `operand` gives with `constant` there.
Value Simplifier::foldWith(OpOperand &operand, Value constant) {
  Operation *copy = b.clone(*operand.getOwner());
  copy->setOperand(operand.getOperandNumber(), constant);
  SmallVector<Value> folded;
  return succeeded(b.tryFold(copy, folded)) && !folded.empty() &&
                 matchPattern(folded.front(), m_Constant())
             ? folded.front()
             : Value();
}

/// A function of a choice between two constants is such a choice too.
Value Simplifier::foldChoice(Operation *op) {
  auto isVariable = [](OpOperand &use) {
    return !matchPattern(use.get(), m_Constant());
  };
  if (op->getNumResults() != 1 ||
      llvm::count_if(op->getOpOperands(), isVariable) != 1)
    return nullptr;
  OpOperand &operand = *llvm::find_if(op->getOpOperands(), isVariable);
  Value condition = operand.get(), yes, no;
  if (condition.getType().isInteger(1)) {
    yes = truth(true);
    no = truth(false);
  } else if (auto choice = condition.getDefiningOp<arith::SelectOp>()) {
    condition = choice.getCondition();
    yes = choice.getTrueValue();
    no = choice.getFalseValue();
  } else {
    return nullptr;
  }
  yes = foldWith(operand, yes);
  no = foldWith(operand, no);
  return yes && no ? choose(condition, yes, no) : nullptr;
}

/// A safe softmax counts the scores that are not -inf, to ask if there are any.
/// The maximum tells that too, and the sweep finds it anyway.
Value Simplifier::replaceCount(SumOp sum) {
  auto term = sum.getValue().getDefiningOp<arith::SelectOp>();
  if (!term || !llvm::all_of(sum->getUsers(), [](Operation *user) {
        return isa<arith::CmpFOp>(user) && isConstant(user->getOperand(1), 0);
      }))
    return nullptr;
  Value positive = matchNot(term.getCondition());
  auto test = (positive ? positive : term.getCondition())
                  .getDefiningOp<arith::CmpFOp>();
  using enum arith::CmpFPredicate;
  if (!test || !isConstant(test.getRhs(), -kInfinity) ||
      !llvm::is_contained({OEQ, UNE}, test.getPredicate()))
    return nullptr;
  Value masked = term.getTrueValue(), seen = term.getFalseValue();
  if ((test.getPredicate() == UNE) != static_cast<bool>(positive))
    std::swap(masked, seen);
  if (!isConstant(masked, 0) || !isConstant(seen, 1))
    return nullptr;
  Value score = test.getLhs();
  while (auto widened = score.getDefiningOp<arith::ExtFOp>())
    score = widened.getIn();
  return f.select(f.equals(MaxOp::create(b, f.widen(score)), -kInfinity),
                  masked, seen);
}

Value Simplifier::simplify(Operation *op) {
  b.setInsertionPoint(op);
  b.setLoc(op->getLoc());
  if (auto select = dyn_cast<arith::SelectOp>(op))
    return choose(select.getCondition(), select.getTrueValue(),
                  select.getFalseValue());
  if (auto sum = dyn_cast<SumOp>(op))
    return replaceCount(sum);
  return foldChoice(op);
}

/// Writes a mask as `select(c, x, -inf)`, where `c` is a conjunction of the
/// comparisons that went into it, however often they were negated or turned
/// into numbers on the way. No result changes.
static void simplifyMasks(RowsOp op) {
  Simplifier simplifier(op);
  // New ops go before the one being visited, so they are not visited.
  for (Operation &inner : *op.getBody())
    if (Value simpler = simplifier.simplify(&inner))
      inner.getResult(0).replaceAllUsesWith(simpler);
  tidyBody(op);
}

namespace {
struct SimplifyMasks : softmax::impl::SimplifyMasksPassBase<SimplifyMasks> {
  void runOnOperation() override {
    for (RowsOp op : listPrograms(getOperation()))
      if (getForm(op) == Form::Attention)
        simplifyMasks(op);
  }
};
} // namespace
