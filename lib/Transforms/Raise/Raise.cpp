// --softmax-raise: from upstream ops to the softmax dialect.

#include "Attention.h"
#include "Group.h"
#include "LateDivision.h"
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
  return isPlainTensor(type) && isa<FloatType>(getElementTypeOrSelf(type));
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

/// Erases those of `candidates` that are dead, with their views and what only
/// they needed. Users come later in a block, so one pass from its end does.
static void eraseDead(Block &block, DenseSet<Operation *> &candidates) {
  auto isCandidate = [&](Value value) {
    return candidates.contains(value.getDefiningOp());
  };
  for (Operation &op : block)
    if (llvm::any_of(op.getOperands(), isCandidate))
      candidates.insert(&op);
  for (Operation &op : llvm::make_early_inc_range(llvm::reverse(block))) {
    if (!candidates.contains(&op) || !isOpTriviallyDead(&op))
      continue;
    op.walk([&](Operation *inner) {
      for (Value operand : inner->getOperands())
        if (Operation *source = operand.getDefiningOp();
            source && source->getBlock() == &block)
          candidates.insert(source);
    });
    op.erase();
  }
}

namespace {
struct Raise : softmax::impl::RaisePassBase<Raise> {
  using Base::Base;

  /// Tries `rewrite` on each product with exponentials.
  void rewriteProducts(Block &block, decltype(&raiseAttention) rewrite,
                       StringRef remark) {
    SmallVector<Operation *> candidates = findWeightedSums(block);
    if (candidates.empty())
      return;
    Graph graph(block);
    DenseSet<Operation *> replaced;
    for (Operation *op : candidates)
      if (rewrite(graph, op, replaced) && remarks)
        emitRemark(op->getLoc()) << remark;
    eraseDead(block, replaced);
  }

  void raiseSums(Block &block) {
    Graph graph(block);
    DenseSet<Operation *> replaced;
    // A sum of one element is more likely a part of another sum's group.
    auto isTrivial = [&](Operation *op) {
      return graph.lookup(op)->reducesOneElement();
    };
    auto anchors =
        llvm::filter_to_vector(graph.anchors, std::not_fn(isTrivial));
    anchors.append(llvm::filter_to_vector(graph.anchors, isTrivial));
    for (Operation *anchor : anchors) {
      const Structured *sum = graph.lookup(anchor);
      unsigned count = sum ? raiseGroup(graph, *sum, replaced) : 0;
      if (remarks && count)
        emitRemark(anchor->getLoc())
            << "raised " << count << (count == 1 ? " op" : " ops")
            << " around a sum of exponentials to a row program";
    }
    eraseDead(block, replaced);
  }

  void runOnOperation() override {
    IRRewriter rewriter(&getContext());
    getOperation()->walk([&](linalg::SoftmaxOp op) {
      if (!canRaise(op))
        return;
      if (remarks)
        emitRemark(op.getLoc()) << "raised linalg.softmax to softmax.softmax";
      raise(rewriter, op);
    });

    // Inner blocks come first, since raising may erase the op around one.
    getOperation()->walk([&](Block *block) {
      if (block->mightHaveTerminator() &&
          llvm::any_of(block->getOps<linalg::LinalgOp>(),
                       [](linalg::LinalgOp op) {
                         return op.getNumReductionLoops() > 0;
                       })) {
        rewriteProducts(*block, raiseAttention,
                        "raised attention to a row program that contracts");
        rewriteProducts(*block, divideFirst,
                        "moved a division ahead of this product");
        raiseSums(*block);
      }
    });
  }
};
} // namespace
