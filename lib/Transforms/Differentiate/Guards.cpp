#include "Guards.h"

#include "softmax/Analysis/Shift.h"

using namespace mlir;
using namespace mlir::softmax;

bool softmax::leadsToRate(Value value) {
  SetVector<Value> reached;
  reached.insert(value);
  for (size_t next = 0; next < reached.size(); ++next)
    for (Operation *user : reached[next].getUsers()) {
      if (auto shift = dyn_cast<ShiftOp>(user);
          shift && shift.getRate() == reached[next])
        return true;
      if (isa<arith::MulFOp, arith::DivFOp, arith::MaximumFOp>(user))
        reached.insert(user->getResult(0));
    }
  return false;
}

static Value unmaskScore(FloatBuilder &f, Value score, Value weight) {
  auto select = score.getDefiningOp<arith::SelectOp>();
  if (!select)
    return score;
  auto test = select.getCondition().getDefiningOp<arith::CmpFOp>();
  if (test && test.getPredicate() == arith::CmpFPredicate::OEQ &&
      test.getLhs() == weight && getConstant(test.getRhs()) == 0 &&
      getConstant(select.getTrueValue()) == -kInfinity)
    return select.getFalseValue();
  Value yes = unmaskScore(f, select.getTrueValue(), weight);
  Value no = unmaskScore(f, select.getFalseValue(), weight);
  return yes == select.getTrueValue() && no == select.getFalseValue()
             ? score
             : f.select(select.getCondition(), yes, no);
}

Product softmax::unmask(Joint &joint, Product adjoint, Value weight) {
  FloatBuilder &f = joint.f;
  for (Value &factor : adjoint.factors)
    if (std::optional<Shift> shift = matchShiftedExp(factor))
      if (Value score = unmaskScore(f, shift->score, weight);
          score != shift->score)
        factor = f.exp(f.scale(f.sub(score, shift->pivot), shift->rate));
  return adjoint;
}
