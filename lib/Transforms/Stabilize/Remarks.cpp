// Says what was stabilized, and why the rest was not.

#include "../Tidy.h"
#include "Stabilizer.h"
#include "softmax/Analysis/Shift.h"

using namespace mlir;
using namespace mlir::softmax;

/// Follows an exponential that could not be carried, for the remarks alone.
void Stabilizer::noteLostFactor(Operation *inner) {
  if (!isa<arith::AddFOp, arith::SubFOp, arith::MulFOp, arith::DivFOp,
           arith::NegFOp, arith::SelectOp, arith::MaximumFOp, arith::MaxNumFOp,
           math::SqrtOp, math::FmaOp, ShiftOp>(inner))
    return;
  for (Value operand :
       inner->getOperands().drop_back(isa<arith::DivFOp>(inner) ? 1 : 0)) {
    operand = stripCasts(operand);
    if (Operation *cause =
            scaled.contains(operand) ? inner : lost.lookup(operand))
      lost[inner->getResult(0)] = cause;
  }
}

/// The first live op that needs the value of `sum` with its factor.
Operation *Stabilizer::findBlocker(SumOp sum,
                                   const DenseSet<Operation *> &live) const {
  DenseSet<Operation *> dependents{sum};
  for (Operation *next = sum; next; next = next->getNextNode()) {
    if (!dependents.contains(next) || !live.contains(next))
      continue;
    if (blockers.contains(next))
      return next;
    dependents.insert_range(next->getUsers());
  }
  return sum->getBlock()->getTerminator();
}

/// Whether `value` has `exp(log(p))` as a factor, which is at most 1.
static bool hasProbability(Value value, unsigned budget = 4) {
  Operation *op = stripCasts(value).getDefiningOp();
  if (auto exp = dyn_cast_if_present<math::ExpOp>(op))
    return matchLogProbability(stripCasts(exp.getOperand())).has_value();
  return budget > 0 &&
         isa_and_present<arith::MulFOp, arith::NegFOp, arith::SelectOp>(op) &&
         llvm::any_of(op->getOperands(), [&](Value operand) {
           return hasProbability(operand, budget - 1);
         });
}

void Stabilizer::report() {
  DenseSet<Operation *> live = findLiveOps(op);
  for (Location loc : repairedLogs)
    emitRemark(loc) << "rewrote the logarithm of a softmax as a difference";
  for (SumOp sum : expSums) {
    if (!live.contains(sum))
      emitRemark(sum.getLoc()) << "stabilized a sum of exponentials by "
                                  "subtracting the row's maximum";
    else if (!hasProbability(sum.getValue()))
      emitRemark(sum.getLoc())
          << "left a sum of exponentials unstable: its factor exp(max) does "
             "not "
             "cancel before "
          << findBlocker(sum, live)->getName().getStringRef();
  }
  for (SumOp sum : op.getOps<SumOp>())
    if (Operation *cause = lost.lookup(stripCasts(sum.getValue()));
        cause && live.contains(sum))
      emitRemark(sum.getLoc()) << "left a sum of exponentials unstable: no "
                                  "factor exp(max) can be taken out of "
                               << cause->getName().getStringRef();
}
