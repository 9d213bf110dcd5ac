// --softmax-decompose: each named op as its textbook formula, joined with the
// elementwise ops around it.

#include "Elementwise.h"
#include "Formula.h"
#include "Fusion.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "softmax/Transforms/Passes.h"
#include "llvm/ADT/TypeSwitch.h"

namespace mlir::softmax {
#define GEN_PASS_DEF_DECOMPOSEPASS
#include "softmax/Transforms/Passes.h.inc"
} // namespace mlir::softmax

using namespace mlir;
using namespace mlir::softmax;

static Results decomposeNamed(Operation *op) {
  return TypeSwitch<Operation *, Results>(op)
      .Case<SoftmaxOp, SoftmaxBackwardOp, LogSoftmaxOp, LogSoftmaxBackwardOp,
            LogSumExpOp, LogSumExpBackwardOp, TopKOp, TopKBackwardOp,
            CrossEntropyOp, CrossEntropyBackwardOp, CrossEntropyWithGradOp,
            BceWithLogitsOp, BceWithLogitsBackwardOp, EntropyOp,
            EntropyBackwardOp, KlDivergenceOp, KlDivergenceBackwardOp,
            PartialOp, CrossEntropyPartialOp, MergeOp>(
          [](auto named) { return decompose(named); });
}

static bool takesExponential(Operation *op) {
  return op->walk([](math::ExpOp) { return WalkResult::interrupt(); })
      .wasInterrupted();
}

/// The ops that elementwise ops and unit views connect with a named op, a row
/// program or an exponential.
static SetVector<Operation *> findFamily(Operation *root) {
  SetVector<Operation *> family;
  root->walk([&](Operation *op) {
    if (op->hasTrait<Named>() || isa<RowsOp>(op) ||
        (isElementwise(op) && takesExponential(op)))
      family.insert(op);
  });
  auto add = [&](Operation *op) {
    if (op && !family.contains(op) && (isElementwise(op) || isUnitView(op)))
      family.insert(op);
  };
  for (size_t next = 0; next < family.size(); ++next) {
    for (Value tensor : getReadTensors(family[next]))
      add(tensor.getDefiningOp());
    llvm::for_each(family[next]->getUsers(), add);
  }
  return family;
}

namespace {
struct Decompose : softmax::impl::DecomposePassBase<Decompose> {
  using Base::Base;

  void convert(Operation *op) {
    if (op->hasTrait<Named>()) {
      if (remarks)
        emitRemark(op->getLoc())
            << "decomposed " << op->getName().getStringRef()
            << " into a row program";
      replaceAndErase(op, decomposeNamed(op));
    } else if (isElementwise(op)) {
      convertToRows(op);
    }
  }

  void fuseProducers(RowsOp op) {
    for (unsigned input = 0; input < op.getInputs().size();) {
      Location consumer = op.getLoc(), producer = op.getOperand(input).getLoc();
      RowsOp fused = fuseProducer(op, input);
      input = fused ? 0 : input + 1;
      op = fused ? fused : op;
      if (!fused || !remarks || producer == consumer)
        continue;
      if (fused.getLoc() == consumer)
        emitRemark(producer)
            << "fused this op into the row program that reads its result";
      else
        emitRemark(consumer)
            << "fused this op into the row program that computes its input";
    }
  }

  /// In program order. Each step erases only its op and earlier ones.
  template <typename OpType>
  SmallVector<OpType> collect(function_ref<bool(OpType)> isWanted) {
    SmallVector<OpType> ops;
    getOperation()->walk([&](OpType op) {
      if (isWanted(op))
        ops.push_back(op);
    });
    return ops;
  }

  void runOnOperation() override {
    SetVector<Operation *> family = findFamily(getOperation());
    for (Operation *op : collect<Operation *>(
             [&](Operation *op) { return family.contains(op); }))
      convert(op);
    auto any = [](RowsOp) { return true; };
    for (RowsOp op : collect<RowsOp>(any))
      fuseProducers(op);
    for (RowsOp op : collect<RowsOp>(any))
      dropUnusedResults(op);
  }
};
} // namespace
