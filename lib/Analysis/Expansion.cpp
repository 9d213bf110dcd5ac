#include "softmax/Analysis/Expansion.h"

#include "softmax/Support/Float.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace mlir::softmax;

static Value emitShifted(ImplicitLocOpBuilder &b, Value score) {
  FloatBuilder f(b);
  return f.sub(score, f.pivot(MaxOp::create(b, score)));
}

static Value expand(ImplicitLocOpBuilder &b, OnlineSumOp op) {
  FloatBuilder f(b);
  Value max = MaxOp::create(b, op.getScore());
  op.getMax().replaceAllUsesWith(max);
  Value term = f.exp(f.scale(f.sub(op.getScore(), f.pivot(max)), op.getRate()));
  return SumOp::create(b, op.getWeight() ? f.mul(term, op.getWeight()) : term);
}

static Value expand(ImplicitLocOpBuilder &b, OnlineMomentOp op) {
  FloatBuilder f(b);
  Value term = op.getWeight();
  for (Value factor : op.getFactors()) {
    Value shifted = emitShifted(b, factor);
    term = term ? f.mul(term, shifted) : shifted;
  }
  if (Value score = op.getScore())
    term =
        f.mulOrZero(f.exp(f.scale(emitShifted(b, score), op.getRate())), term);
  if (Value mask = op.getMask())
    term = f.select(mask, term, f.like(term, 0));
  return SumOp::create(b, term);
}

void softmax::expandOnlineReductions(RowsOp op) {
  for (Operation &inner : llvm::make_early_inc_range(*op.getBody()))
    TypeSwitch<Operation *>(&inner).Case<OnlineSumOp, OnlineMomentOp>(
        [](auto reduction) {
          ImplicitLocOpBuilder b(reduction.getLoc(), reduction);
          reduction->getResults().back().replaceAllUsesWith(
              expand(b, reduction));
          reduction.erase();
        });
}

Value softmax::emitPlace(ImplicitLocOpBuilder &b, ArrayRef<int64_t> axes) {
  Value place;
  for (int64_t axis : axes) {
    Value own = IndexOp::create(b, axis);
    if (place)
      own = arith::AddIOp::create(
          b, arith::MulIOp::create(b, place, SizeOp::create(b, axis)), own);
    place = own;
  }
  return place ? place : arith::ConstantIndexOp::create(b, 0);
}
