// --softmax-stabilize: computes each formula as if the exponent never ran out.
//
// A survey of each block finds the ops that would go wrong as written, and the
// tensors that lead to them. The grower joins those ops where it can. Then each
// program is stabilized, and what still passes between them does so as a pair.

#include "../Fuse/Grower.h"
#include "Crossing.h"
#include "mlir/Dialect/Linalg/IR/LinalgInterfaces.h"
#include "softmax/Transforms/Passes.h"

namespace mlir::softmax {
#define GEN_PASS_DEF_STABILIZEPASS
#include "softmax/Transforms/Passes.h.inc"
} // namespace mlir::softmax

using namespace mlir;
using namespace mlir::softmax;

/// The maxima that closely precede an exponential. In one program with it, they
/// show that it cannot overflow.
static void findMaxima(const Graph &graph, const Structured &exponential,
                       SetVector<const Structured *> &seeds) {
  constexpr size_t kMaxVisits = 24;
  SetVector<Operation *> reached;
  reached.insert(exponential.op);
  for (size_t next = 0; next < std::min(reached.size(), kMaxVisits); ++next) {
    const Structured *op = graph.lookup(reached[next]);
    if (op && op->reduces() && op != &exponential) {
      if (!op->sums())
        seeds.insert(op);
    } else if (op || graph.shapes.isView(reached[next])) {
      for (Value operand : reached[next]->getOperands())
        if (Operation *source = operand.getDefiningOp())
          reached.insert(source);
    }
  }
}

/// Returns whether it has grown any program.
static bool enclose(Block &block, const Survey &survey) {
  Graph::Policy policy{
      .takesForeign = true, .takesOwn = true, .sparesHost = true};
  bool hasWork = !survey.losses.empty();
  for (Operation &op : block) {
    hasWork |=
        survey.isInvolved(&op) && (!isa<RowsOp>(op) || op.hasAttr(kNode));
    for (Value tensor : op.getResults())
      if (survey.getDemand(tensor) != Demand::None)
        policy.exact.insert(tensor);
  }
  if (!hasWork && policy.exact.empty())
    return false;
  Graph graph(block, policy);
  SetVector<const Structured *> seeds;
  for (Operation &op : block) {
    const Structured *code = graph.lookup(&op);
    if (!code || code->kind == Structured::Kind::Softmax ||
        isContraction(*code))
      continue;
    bool crosses = llvm::any_of(
        llvm::concat<Value>(op.getOperands(), ValueRange(op.getResults())),
        [&](Value tensor) { return policy.exact.contains(tensor); });
    bool isSeed = code->isForeign() ? survey.isInvolved(&op) : crosses;
    if (code->isForeign() && code->takesExponential() &&
        (isSeed || !survey.losses.empty()))
      findMaxima(graph, *code, seeds);
    if (isSeed)
      seeds.insert(code);
  }
  Grower grower(graph);
  grower.growAll(seeds.getArrayRef());
  bool hasGrown = false;
  grower.commit([&](auto...) { hasGrown = true; });
  return hasGrown || !seeds.empty();
}

namespace {
struct Stabilize : softmax::impl::StabilizePassBase<Stabilize> {
  using Base::Base;

  void stabilize(Block &block) {
    std::optional<Survey> survey(std::in_place, block);
    if (enclose(block, *survey))
      survey.emplace(block);
    Crossing crossing(block, *survey);
    if (crossing.hasPairs())
      fusePrograms(block);
    for (Location loc : survey->losses)
      (strict ? emitError(loc) : emitWarning(loc))
          << "an exponential leaves its formula here, and may overflow or "
             "underflow on the way to a result";
    if (strict && !survey->losses.empty())
      signalPassFailure();
    // Nothing is called stable where something is lost.
    for (auto [loc, text] : crossing.remarks)
      if (remarks &&
          (survey->losses.empty() || !text.starts_with("stabilized")))
        emitRemark(loc) << text;
  }

  void runOnOperation() override {
    // Inner blocks come first, since the op around one may be erased.
    getOperation()->walk([&](Block *block) {
      if (!block->mightHaveTerminator() && block->getOps<RowsOp>().empty())
        return;
      if (llvm::any_of(*block,
                       [](Operation &op) {
                         return isa<RowsOp>(op) ||
                                llvm::any_of(op.getResultTypes(),
                                             llvm::IsaPred<TensorType>);
                       }) &&
          !isa<linalg::LinalgOp>(block->getParentOp()))
        stabilize(*block);
    });
  }
};
} // namespace
