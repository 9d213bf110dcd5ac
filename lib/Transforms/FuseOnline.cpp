// --softmax-fuse-online: a maximum and the sums shifted by it, in one sweep.

#include "Tidy.h"
#include "softmax/Analysis/Shift.h"
#include "softmax/Analysis/Sweeps.h"
#include "softmax/Support/Float.h"
#include "softmax/Transforms/Passes.h"

namespace mlir::softmax {
#define GEN_PASS_DEF_FUSEONLINEPASS
#include "softmax/Transforms/Passes.h.inc"
} // namespace mlir::softmax

using namespace mlir;
using namespace mlir::softmax;

namespace {

/// A summand of the form `w * exp(s - m)`.
struct Term {
  Shift shift;
  /// The ops that apply `w`, from the exponential outwards: each entry is the
  /// operand that carries the exponential.
  SmallVector<OpOperand *> path;
};

} // namespace

/// Products nest no deeper than this in any formula worth fusing.
constexpr unsigned kMaxPath = 12;

/// Whether the op that owns `operand` is linear in it.
static bool isLinearIn(OpOperand &operand) {
  Operation *op = operand.getOwner();
  unsigned position = operand.getOperandNumber();
  if (isa<arith::SelectOp>(op))
    return position > 0 && isConstant(op->getOperand(3 - position), 0);
  return isa<arith::MulFOp, arith::NegFOp>(op) ||
         (isa<arith::DivFOp>(op) && position == 0);
}

/// The operands of a linear op other than the one it is linear in.
static SmallVector<Value> getCofactors(OpOperand &linear) {
  SmallVector<Value> others(linear.getOwner()->getOperands());
  others.erase(others.begin() + linear.getOperandNumber());
  return others;
}

static std::optional<Term> matchTerm(Value value, unsigned budget = kMaxPath) {
  if (std::optional<Shift> shift = matchShiftedExp(value))
    return Term{*shift};
  Operation *op = value.getDefiningOp();
  if (!op || budget == 0)
    return std::nullopt;
  for (OpOperand &operand : op->getOpOperands()) {
    if (!isLinearIn(operand))
      continue;
    if (std::optional<Term> term = matchTerm(operand.get(), budget - 1)) {
      term->path.push_back(&operand);
      return term;
    }
  }
  return std::nullopt;
}

/// Repeats the op that owns `linear`, on `value`.
static Value reapply(ImplicitLocOpBuilder &b, OpOperand &linear, Value value) {
  Operation *copy = b.clone(*linear.getOwner());
  copy->setOperand(linear.getOperandNumber(), value);
  return copy->getResult(0);
}

/// Emits whether the rows are empty, or returns null if they never are.
static Value emitIsEmpty(ImplicitLocOpBuilder &b, RowsOp op) {
  SmallVector<int64_t> sizes = op.getStaticDomain();
  Value empty;
  for (int64_t axis : op.getAxes()) {
    if (sizes[axis] > 0)
      continue;
    Value size = SizeOp::create(b, axis);
    Value zero = arith::ConstantIndexOp::create(b, 0);
    Value here = arith::CmpIOp::create(b, arith::CmpIPredicate::eq, size, zero);
    empty = empty ? arith::OrIOp::create(b, empty, here) : here;
  }
  return empty;
}

static LogicalResult fuse(RowsOp op, SumOp sum) {
  std::optional<Term> term = matchTerm(sum.getValue());
  if (!term)
    return failure();

  // Factors that are the same all along the row move out of the sum, but not
  // past a select, which may be hiding a NaN. The rest must not wait for `m`.
  Variation variation(op);
  SmallVector<OpOperand *> inside, outside;
  bool selected = false;
  for (OpOperand *step : llvm::reverse(term->path)) {
    SmallVector<Value> others = getCofactors(*step);
    selected |= isa<arith::SelectOp>(step->getOwner());
    bool stays = selected || llvm::any_of(others, [&](Value other) {
                   return variation.variesInRow(other);
                 });
    if (stays && llvm::any_of(others, [&](Value other) {
          return variation.getDepth(other) >=
                 variation.getDepth(term->shift.max);
        }))
      return failure();
    (stays ? inside : outside).push_back(step);
  }

  ImplicitLocOpBuilder b(sum.getLoc(), sum);
  FloatBuilder f(b);
  Value weight;
  for (OpOperand *step : llvm::reverse(inside)) {
    if (!weight && isa<arith::MulFOp>(step->getOwner()))
      weight = getCofactors(*step).front();
    else
      weight = reapply(b, *step, weight ? weight : f.like(sum, 1));
  }

  // The plain sum takes the place of the maximum, whose users may come first.
  auto max = term->shift.max.getDefiningOp<MaxOp>();
  bool replacesMax = max && !weight;
  if (replacesMax)
    b.setInsertionPoint(max);
  auto online = OnlineSumOp::create(b, sum.getType(), sum.getType(),
                                    term->shift.score, nullptr, weight);
  if (replacesMax)
    max.replaceAllUsesWith(online.getMax());

  b.setInsertionPoint(sum);
  Value result = online.getSum();
  bool clamped = term->shift.isClamped();
  Value empty = clamped && outside.empty() ? nullptr : emitIsEmpty(b, op);
  // As written, a row of -inf computes `-inf - -inf`.
  if (!clamped) {
    Value invalid = f.equals(online.getMax(), -kInfinity);
    if (empty)
      invalid = arith::SelectOp::create(
          b, empty, arith::ConstantIntOp::create(b, 0, 1), invalid);
    result = f.select(invalid, f.like(result, NAN), result);
  }
  for (OpOperand *step : llvm::reverse(outside))
    result = reapply(b, *step, result);
  if (empty && !outside.empty())
    result = f.select(empty, f.like(result, 0), result);
  sum.replaceAllUsesWith(result);
  return success();
}

namespace {
struct FuseOnline : softmax::impl::FuseOnlinePassBase<FuseOnline> {
  using Base::Base;

  void runOnOperation() override {
    getOperation()->walk([&](RowsOp op) {
      tidyBody(op);
      unsigned before = countSweeps(op), fused = 0;
      for (SumOp sum : llvm::to_vector(op.getOps<SumOp>()))
        fused += succeeded(fuse(op, sum));
      tidyBody(op);
      if (remarks && fused)
        emitRemark(op.getLoc())
            << "fused the maximum and " << fused
            << (fused == 1 ? " sum" : " sums")
            << " into online form: sweeps of "
            << "the row go from " << before << " to " << countSweeps(op);
    });
  }
};
} // namespace
