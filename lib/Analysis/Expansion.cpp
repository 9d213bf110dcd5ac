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

static SmallVector<Value> expand(ImplicitLocOpBuilder &b, SurveyOp op) {
  // Positions and counts are floats, which are exact up to this.
  constexpr double kMostElements = 0x1p24;
  FloatBuilder f(b);
  Type whole = b.getI32Type();
  auto toFloat = [&](Value index) -> Value {
    return arith::SIToFPOp::create(b, b.getF32Type(),
                                   arith::IndexCastOp::create(b, whole, index));
  };
  Value place = toFloat(emitPlace(b, op->getParentOfType<RowsOp>().getAxes())),
        zero = f.like(place, 0), one = f.like(place, 1);
  auto findLargest = [&](Value value) {
    return MaxOp::create(
        b, f.select(op.getVisible(), value, f.like(value, -kInfinity)));
  };
  Value end = f.max(f.add(findLargest(place), one), zero);
  Value begin = f.min(f.neg(findLargest(f.neg(place))), end);
  Value count = SumOp::create(b, f.select(op.getPlain(), one, zero));
  Value isExact = f.compare(FloatBuilder::Compare::OLT, toFloat(op.getSize()),
                            kMostElements);
  Value isPlain = arith::AndIOp::create(
      b, isExact, f.equals(f.sub(count, f.sub(end, begin)), 0));
  auto toWhole = [&](Value value, int64_t otherwise) {
    return f.select(isExact, arith::FPToSIOp::create(b, whole, value),
                    arith::ConstantIntOp::create(b, whole, otherwise));
  };
  Value all = arith::ConstantIntOp::create(b, -1, 64),
        none = arith::ConstantIntOp::create(b, 0, 64);
  return {toWhole(begin, 0), toWhole(end, INT32_MAX), all,
          f.select(isPlain, none, all)};
}

void softmax::expandSurveys(RowsOp op) {
  for (SurveyOp survey : llvm::make_early_inc_range(op.getOps<SurveyOp>())) {
    ImplicitLocOpBuilder b(survey.getLoc(), survey);
    survey->replaceAllUsesWith(expand(b, survey));
    survey.erase();
  }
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
