// --softmax-internal-recognize: the dialect's own ops and attributes, for what
// people write with upstream ones.

#include "Tidy.h"
#include "softmax/Support/Float.h"
#include "softmax/Support/Marks.h"
#include "softmax/Transforms/Passes.h"
#include "llvm/ADT/TypeSwitch.h"

namespace mlir::softmax {
#define GEN_PASS_DEF_RECOGNIZEPASS
#include "softmax/Transforms/Passes.h.inc"
} // namespace mlir::softmax

using namespace mlir;
using namespace mlir::softmax;

static Value recognizePivot(ImplicitLocOpBuilder &b, arith::MaximumFOp clamp) {
  Value max = clamp.getLhs(), floor = clamp.getRhs();
  if (!ShiftOp::findScore(max))
    std::swap(max, floor);
  if (!ShiftOp::findScore(max) || !isConstant(floor, getLowest(max.getType())))
    return nullptr;
  return PivotOp::create(b, max);
}

static bool isPositive(Value value) {
  if (auto widened = value.getDefiningOp<arith::ExtFOp>())
    value = widened.getIn();
  if (auto clamp = value.getDefiningOp<arith::MaximumFOp>())
    value = clamp.getRhs();
  return getConstant(value) > 0;
}

/// A shift times a positive factor. One that may be `+inf` needs a guard.
static Value recognizeRate(ImplicitLocOpBuilder &b, arith::MulFOp product,
                           bool isGuarded) {
  auto shift = product.getLhs().getDefiningOp<ShiftOp>();
  Value rate = product.getRhs();
  if (!shift || shift.getRate() || !isPositive(rate) ||
      !(isGuarded || getConstant(rate).value_or(kInfinity) < kInfinity))
    return nullptr;
  return ShiftOp::create(b, shift.getScore(), shift.getPivot(), rate);
}

/// `select(d == 0, 0, d * rate)`
static Value recognizeGuard(ImplicitLocOpBuilder &b, arith::SelectOp guard) {
  auto product = guard.getFalseValue().getDefiningOp<arith::MulFOp>();
  auto test = guard.getCondition().getDefiningOp<arith::CmpFOp>();
  bool keepsZero =
      product && test && test.getPredicate() == arith::CmpFPredicate::OEQ &&
      test.getLhs() == product.getLhs() && isConstant(test.getRhs(), 0) &&
      isConstant(guard.getTrueValue(), 0);
  return keepsZero ? recognizeRate(b, product, /*isGuarded=*/true) : nullptr;
}

/// The value to use for the result of `op`, or null.
static Value recognize(Operation *op) {
  ImplicitLocOpBuilder b(op->getLoc(), op);
  return TypeSwitch<Operation *, Value>(op)
      .Case([&](arith::MaximumFOp clamp) { return recognizePivot(b, clamp); })
      .Case([&](arith::SubFOp difference) -> Value {
        Value score = difference.getLhs(), pivot = difference.getRhs();
        if (!ShiftOp::findMax(score, pivot))
          return nullptr;
        return ShiftOp::create(b, score, pivot, /*rate=*/Value());
      })
      .Case([&](arith::MulFOp product) {
        return recognizeRate(b, product, /*isGuarded=*/false);
      })
      .Case([&](arith::SelectOp guard) { return recognizeGuard(b, guard); })
      .Default(Value());
}

bool softmax::recognizeSpellings(RowsOp op) {
  bool found = false;
  for (Operation &inner : llvm::make_early_inc_range(*op.getBody())) {
    if (auto cast = dyn_cast<arith::TruncFOp>(inner);
        cast && cast.getFastmath() == arith::FastMathFlags::contract) {
      cast.removeFastmathAttr();
      if (!cast->hasAttr(kDeliberate))
        cast->setDiscardableAttr(kStorage, UnitAttr::get(op.getContext()));
    } else if (Value own = recognize(&inner)) {
      inner.getResult(0).replaceAllUsesWith(own);
      inner.erase();
      found = true;
    }
  }
  if (found)
    eraseDeadOps(*op.getBody());
  return found;
}

namespace {
struct Recognize : softmax::impl::RecognizePassBase<Recognize> {
  void runOnOperation() override {
    llvm::for_each(listPrograms(getOperation()), recognizeSpellings);
  }
};
} // namespace
