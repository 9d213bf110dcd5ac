// --softmax-raise: from upstream ops to the softmax dialect.

#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "softmax/Support/Storage.h"
#include "softmax/Transforms/Passes.h"

namespace mlir::softmax {
#define GEN_PASS_DEF_RAISEPASS
#include "softmax/Transforms/Passes.h.inc"
} // namespace mlir::softmax

using namespace mlir;
using namespace mlir::softmax;

static bool isPlainFloatTensor(Type type) {
  auto tensor = dyn_cast<RankedTensorType>(type);
  return tensor && !tensor.getEncoding() &&
         isSupportedFloat(tensor.getElementType());
}

static bool canRaise(linalg::SoftmaxOp op) {
  return op->getNumResults() == 1 &&
         isPlainFloatTensor(op.getInput().getType()) &&
         isPlainFloatTensor(op->getResult(0).getType()) &&
         succeeded(verifyCompatibleShape(op.getInput().getType(),
                                         op->getResult(0).getType()));
}

static void raise(RewriterBase &rewriter, linalg::SoftmaxOp op) {
  auto wanted = cast<RankedTensorType>(op->getResult(0).getType());
  Type type = op.getInput().getType().clone(wanted.getElementType());
  rewriter.setInsertionPoint(op);
  Value result = softmax::SoftmaxOp::create(
      rewriter, op.getLoc(), type, op.getInput(),
      op.getDimensionAttr().getInt(), /*temperature=*/Value(),
      /*constant=*/FloatAttr());
  // Upstream lets the output be more or less static than the input.
  if (type != wanted)
    result = tensor::CastOp::create(rewriter, op.getLoc(), wanted, result);
  rewriter.replaceOp(op, result);
}

namespace {
struct Raise : softmax::impl::RaisePassBase<Raise> {
  using Base::Base;

  void runOnOperation() override {
    IRRewriter rewriter(&getContext());
    getOperation()->walk([&](linalg::SoftmaxOp op) {
      if (!canRaise(op))
        return;
      if (remarks)
        emitRemark(op.getLoc()) << "raised linalg.softmax to softmax.softmax";
      raise(rewriter, op);
    });
  }
};
} // namespace
