#include "Tidy.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/IR/Dominance.h"
#include "mlir/IR/PatternMatch.h"
#include "mlir/Transforms/CSE.h"

using namespace mlir;
using namespace mlir::softmax;

void softmax::tidyBody(RowsOp op) {
  IRRewriter rewriter(op.getContext());
  for (Operation &inner :
       llvm::make_early_inc_range(llvm::reverse(*op.getBody())))
    if (isOpTriviallyDead(&inner))
      rewriter.eraseOp(&inner);
  DominanceInfo dominance;
  eliminateCommonSubExpressions(rewriter, dominance, op);
}

DenseSet<Operation *> softmax::findLiveOps(RowsOp op) {
  DenseSet<Operation *> live{op.getBody()->getTerminator()};
  for (Operation &inner : llvm::reverse(*op.getBody()))
    if (llvm::any_of(inner.getUsers(),
                     [&](Operation *user) { return live.contains(user); }))
      live.insert(&inner);
  return live;
}

Value softmax::emitCount(ImplicitLocOpBuilder &b, ArrayRef<int64_t> dims,
                         Type type) {
  Value count = arith::ConstantIndexOp::create(b, 1);
  for (int64_t dim : dims)
    count = b.createOrFold<arith::MulIOp>(SizeOp::create(b, dim), count);
  return arith::SIToFPOp::create(
      b, type, arith::IndexCastOp::create(b, b.getI64Type(), count));
}
