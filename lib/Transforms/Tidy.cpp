#include "Tidy.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/IR/Dominance.h"
#include "mlir/IR/PatternMatch.h"
#include "mlir/Transforms/CSE.h"
#include "softmax/Support/Float.h"

using namespace mlir;
using namespace mlir::softmax;

SmallVector<RowsOp> softmax::listPrograms(Operation *root) {
  SmallVector<RowsOp> programs;
  root->walk([&](RowsOp op) { programs.push_back(op); });
  return programs;
}

void softmax::eraseDeadOps(Block &body) {
  for (Operation &op : llvm::make_early_inc_range(llvm::reverse(body)))
    if (isOpTriviallyDead(&op))
      op.erase();
}

void softmax::tidyBody(RowsOp op) {
  eraseDeadOps(*op.getBody());
  IRRewriter rewriter(op.getContext());
  DominanceInfo dominance;
  eliminateCommonSubExpressions(rewriter, dominance, op);
  if (recognizeSpellings(op))
    eliminateCommonSubExpressions(rewriter, dominance, op);
}

DenseSet<Operation *> softmax::findLiveOps(RowsOp op, ValueRange kept) {
  DenseSet<Operation *> live{op.getBody()->getTerminator()};
  for (Value value : kept)
    live.insert(value.getDefiningOp());
  for (Operation &inner : llvm::reverse(*op.getBody()))
    if (isa<CheckIndexOp>(inner) ||
        llvm::any_of(inner.getUsers(),
                     [&](Operation *user) { return live.contains(user); }))
      live.insert(&inner);
  return live;
}

Value softmax::emitShift(ImplicitLocOpBuilder &b, Value score, Value pivot,
                         Value rate) {
  FloatBuilder f(b);
  f.unify(score, pivot);
  rate = rate ? f.convert(rate, score.getType()) : rate;
  if (ShiftOp::findMax(score, pivot))
    return ShiftOp::create(b, score, pivot, rate);
  return f.scale(f.sub(score, pivot), rate);
}

Value softmax::emitSoftmax(ImplicitLocOpBuilder &b, Value score,
                           bool zeroMaskedRows) {
  FloatBuilder f(b);
  Value e = f.exp(score), total = SumOp::create(b, e), y = f.div(e, total);
  if (!zeroMaskedRows)
    return y;
  Value masked = f.equals(total, 0);
  return f.select(masked, f.like(y, 0), y);
}

Value softmax::emitLength(ImplicitLocOpBuilder &b, ArrayRef<int64_t> dims) {
  Value count = arith::ConstantIndexOp::create(b, 1);
  for (int64_t dim : dims)
    count = b.createOrFold<arith::MulIOp>(SizeOp::create(b, dim), count);
  return count;
}

Value softmax::emitCount(ImplicitLocOpBuilder &b, ArrayRef<int64_t> dims,
                         Type type) {
  return arith::SIToFPOp::create(
      b, type,
      arith::IndexCastOp::create(b, b.getI64Type(), emitLength(b, dims)));
}
