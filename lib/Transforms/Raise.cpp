// --softmax-raise: from upstream ops to the softmax dialect.

#include "Fuse/Grower.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "softmax/StableHLO/StableHLO.h"
#include "softmax/Support/Remark.h"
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

/// The reductions with several inputs that may read exponentials, in order.
static SmallVector<Operation *> findWeightedSums(Block &block) {
  SmallVector<Operation *> sums;
  DenseSet<Value> exponentials;
  for (Operation &op : block) {
    bool follows = false;
    op.walk([&](Operation *inner) {
      follows |= isa<math::ExpOp, softmax::SoftmaxOp>(inner) ||
                 llvm::any_of(inner->getOperands(), [&](Value operand) {
                   return exponentials.contains(operand);
                 });
    });
    if (!follows || Graph::isSizeQuery(&op))
      continue;
    auto structured = dyn_cast<linalg::LinalgOp>(op);
    if (!structured || structured.getNumReductionLoops() == 0)
      exponentials.insert_range(op.getResults());
    else if (structured.getNumDpsInputs() > 1)
      sums.push_back(&op);
  }
  return sums;
}

/// Takes `product` as attention's second, with any loop as the features.
static bool growAttention(Grower &grower, const Structured *product,
                          bool movesFactors) {
  if (!product || !product->sums() || product->results.size() != 1 ||
      product->getLongReductions().size() != 1)
    return false;
  return llvm::any_of(llvm::reverse(llvm::seq<unsigned>(product->sizes.size())),
                      [&](unsigned loop) {
                        int64_t size = product->sizes[loop];
                        return !product->reduced.test(loop) && 2 <= size &&
                               size <= kMaxHeadSize &&
                               grower.grow({product, loop, movesFactors});
                      });
}

namespace {
struct Raise : softmax::impl::RaisePassBase<Raise> {
  using Base::Base;

  Graph::Policy getPolicy() const {
    return {.takesForeign = true, .takesOwn = forHost, .sparesHost = forHost};
  }

  /// Returns false if an attention was found, and gave no legal program.
  bool raiseAttention(Block &block, bool movesFactors) {
    SmallVector<Operation *> products = findWeightedSums(block);
    if (products.empty())
      return true;
    Graph graph(block, getPolicy());
    Grower grower(graph);
    DenseSet<Operation *> pending;
    for (Operation *op : products)
      if (growAttention(grower, graph.lookup(op), movesFactors))
        pending.insert(op);
    grower.commit([&](RowsOp rows, Operation *seed, ArrayRef<Operation *>) {
      if (rows.contracts() && pending.erase(seed))
        explain("Raise", rows.getLoc(),
                "raised attention to a row program that contracts", remarks);
    });
    return pending.empty();
  }

  void raiseSums(Block &block) {
    Graph graph(block, getPolicy());
    Grower grower(graph);
    for (RowsOp op : block.getOps<RowsOp>())
      if (const Structured *own = graph.lookup(op); own && own->side.size() > 1)
        grower.grow({own});
    // A sum of one element is more likely a part of another sum's group.
    for (bool isTrivial : {false, true})
      for (Operation *anchor : graph.anchors)
        if (const Structured *sum = graph.lookup(anchor);
            sum->reducesOneElement() == isTrivial)
          grower.grow({sum});
    grower.commit([&](RowsOp rows, Operation *, ArrayRef<Operation *> members) {
      explain("Raise", rows.getLoc(),
              "raised " + Twine(members.size()) +
                  (members.size() == 1 ? " op" : " ops") +
                  " around a sum of exponentials to a row program",
              remarks);
    });
  }

  void runOnOperation() override {
    StableHLOView view(getOperation());
    IRRewriter rewriter(&getContext());
    getOperation()->walk([&](linalg::SoftmaxOp op) {
      if (!canRaise(op))
        return;
      explain("Raise", op.getLoc(), "raised linalg.softmax to softmax.softmax",
              remarks);
      raise(rewriter, op);
    });

    // Inner blocks come first, since raising may erase the op around one.
    getOperation()->walk([&](Block *block) {
      if (block->mightHaveTerminator() &&
          llvm::any_of(*block, [](Operation &op) {
            auto structured = dyn_cast<linalg::LinalgOp>(op);
            return structured ? structured.getNumReductionLoops() > 0
                              : isa<RowsOp>(op);
          })) {
        if (!raiseAttention(*block, /*movesFactors=*/true))
          raiseAttention(*block, /*movesFactors=*/false);
        raiseSums(*block);
      }
    });
  }
};
} // namespace
