// --softmax-stabilize: computes each formula as if the exponent never ran out.
//
// A survey of each block finds the ops that would go wrong as written, and the
// tensors that lead to them. The grower joins those ops where it can. Then each
// program is stabilized, and what still passes between them does so as a pair.

#include "../Fuse/Grower.h"
#include "Boundaries.h"
#include "Crossing.h"
#include "mlir/Dialect/Linalg/IR/LinalgInterfaces.h"
#include "softmax/Analysis/ControlFlow.h"
#include "softmax/StableHLO/StableHLO.h"
#include "softmax/Support/Remark.h"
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
    losses.insert_range(survey->losses);
    decisions.append(crossing.remarks);
  }

  /// Inner blocks come first, since the op around one may be erased.
  void stabilizeAll(Operation *root) {
    root->walk([&](Block *block) {
      if (!isControlFlow(block->getParentOp()) &&
          llvm::any_of(llvm::make_pointer_range(*block), controlsTensors)) {
        Survey survey(*block, /*followsControl=*/true);
        losses.insert_range(survey.losses);
        splitAtBoundaries(*block, survey);
      }
    });
    root->walk([&](Block *block) {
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
      if (isa<FunctionOpInterface>(block->getParentOp()))
        report();
    });
    report();
  }

  /// Nothing is called stable in a function where something is lost.
  void report() {
    for (Location loc : losses)
      (strict ? emitError(loc) : emitWarning(loc))
          << "an exponential leaves its formula here, and may overflow or "
             "underflow on the way to a result";
    if (strict && !losses.empty())
      signalPassFailure();
    for (auto [loc, text] : decisions)
      if (losses.empty() || !text.starts_with("stabilized"))
        explain("Stabilize", loc, text, remarks);
    losses.clear();
    decisions.clear();
  }

  void runOnOperation() override {
    StableHLOView view(getOperation());
    stabilizeAll(getOperation());
  }

  llvm::SetVector<Location> losses;
  Remarks decisions;
};
} // namespace
