// Chooses the kernels for a tiled program, by its types and at run time by its
// layouts.

#include "Kernels.h"

#include "Crossings.h"
#include "mlir/Dialect/ControlFlow/IR/ControlFlowOps.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "softmax/Runtime/Abi.h"

using namespace mlir;
using namespace mlir::softmax;

namespace {

class Dispatcher {
public:
  Dispatcher(ImplicitLocOpBuilder &b, const Tiled &tiled,
             const Destination &destination)
      : problem(b, tiled.op), tiled(tiled), b(b), destination(destination) {}

  /// The plans for `wgmma` that `fit`, the best first.
  SmallVector<Plan, 0>
  planWarpgroups(const Tiled &part, function_ref<bool(const Plan &)> fit) const;
  Bool allows(const Plan &plan) const;
  void launch(const Plan &plan, const Companion *companion = nullptr) const;
  /// Emits the best launches that the layouts allow. With `isLastResort`, it
  /// emits only those that any do.
  void emit(bool isLastResort = false, const Bool &isDue = true) const;

  Problem problem;
  Tiled tiled;

private:
  ImplicitLocOpBuilder &b;
  const Destination &destination;
};

} // namespace

static SmallVector<Box> listBoxes(const Plan &plan) {
  SmallVector<unsigned> outer = plan.tiled.groupDims;
  outer.append(plan.tiled.walkDims);
  return llvm::map_to_vector(plan.matrices, [&](const Tiled::Matrix &matrix) {
    return Box(*plan.problem, matrix.input, matrix.sideDim, matrix.dim, outer,
               plan.getRows(matrix));
  });
}

SmallVector<Plan, 0>
Dispatcher::planWarpgroups(const Tiled &part,
                           function_ref<bool(const Plan &)> fit) const {
  SmallVector<Plan, 0> plans;
  if (!destination.arch.hasWarpgroups || !part.findNarrowType())
    return plans;
  for (bool hasPatches : {true, false})
    if (std::optional<Plan> plan = choosePlan(
            problem, part, Engine::Wgmma, /*aligned=*/true, hasPatches, fit);
        plan && std::ssize(plan->matrices) <= kSoftmaxRtMaxTensorMaps &&
        (!hasPatches || plan->matrices.size() > part.listMatrices().size()))
      plans.push_back(*plan);
  return plans;
}

Bool Dispatcher::allows(const Plan &plan) const {
  Bool allowed = plan.isAligned();
  if (plan.tiles.engine != Engine::Wgmma)
    return allowed;
  for (const Box &box : listBoxes(plan))
    allowed = allowed & box.isPossible();
  return allowed & (0 < plan.blocks) & (0 < plan.columns) & (0 < plan.walks);
}

void Dispatcher::launch(const Plan &plan, const Companion *companion) const {
  const TileSchedule &tiles = plan.tiles;
  launchCrossings(b, destination, plan);
  SmallVector<Box> boxes;
  if (tiles.engine == Engine::Wgmma)
    boxes = listBoxes(plan);
  for (Box &box : boxes)
    box.emitMap(b);
  gpu::GPUFuncOp kernel =
      addTileKernel(destination, problem.op, "_tiled", tiles);
  int64_t sharedBytes =
      plan.countSharedBytes() + (companion ? companion->countSharedBytes() : 0);
  Int blocks = plan.blocks;
  if (companion)
    blocks = min(blocks,
                 max(countResidentBlocks(b, kernel, tiles.countThreads()), 1));
  launchFlat(b, kernel, blocks, tiles.countThreads(), sharedBytes, [&] {
    TileContext context(b, kernel, problem, tiles, tiles.countThreads());
    if (destination.arch.hasClusters)
      context.hardware.awaitPredecessor();
    if (tiles.engine == Engine::Wgmma)
      emitWarpgroupKernel(context, plan, boxes, companion);
    else
      emitMultistageKernel(context, plan);
  });
}

void Dispatcher::emit(bool isLastResort, const Bool &isDue) const {
  auto fit = [&](const Plan &plan) {
    return plan.countSharedBytes() <= destination.arch.sharedBytes;
  };
  if (isDue.isFalse())
    return;
  for (const Tiled &part : splitSums(tiled)) {
    SmallVector<Plan, 0> plans;
    auto addMultistage = [&](bool aligned) {
      for (Engine engine : {Engine::Mma, Engine::Fma})
        if (std::optional<Plan> plan = choosePlan(
                problem, part, engine, aligned, /*hasPatches=*/false, fit);
            plan && (engine == Engine::Fma || part.findNarrowType()))
          return plans.push_back(*plan);
    };
    if (!isLastResort)
      plans = planWarpgroups(part, fit);
    if (!isLastResort && plans.empty())
      addMultistage(/*aligned=*/true);
    addMultistage(/*aligned=*/false);
    Bool pending = isDue & (0 < plans.front().blocks);
    for (Plan &plan : plans) {
      reserveCrossings(b, plan);
      Bool allowed = plan.tiles.aligned ? allows(plan) : true;
      emitIf(b, pending & allowed, [&] { launch(plan); });
      pending = pending & !allowed;
    }
  }
}

/// The next row program, if `op` may as well run just before it.
static RowsOp findSuccessor(RowsOp op) {
  auto findBuffer = [](Value memref) {
    while (auto view = memref.getDefiningOp<ViewLikeOpInterface>())
      memref = view.getViewSource();
    return memref;
  };
  auto meet = [&](ValueRange written, ValueRange read) {
    auto buffers = llvm::map_to_vector(written, findBuffer);
    return llvm::any_of(read, [&](Value each) {
      return llvm::is_contained(buffers, findBuffer(each));
    });
  };
  for (Operation *next = op; (next = next->getNextNode());) {
    if (auto rows = dyn_cast<RowsOp>(next))
      return meet(op.getOutputs(), rows.getOperands()) ||
                     meet(rows.getOutputs(), op.getInputs())
                 ? nullptr
                 : rows;
    if (!isMemoryEffectFree(next) &&
        !isa<memref::AllocOp, ExpectSizeOp, cf::AssertOp>(next))
      break;
  }
  return nullptr;
}

/// One launch for both, if `first` can take `second` along.
static bool emitTogether(ImplicitLocOpBuilder &b, const Dispatcher &first,
                         const Dispatcher &second,
                         const Destination &destination) {
  auto match = [&](const Plan &plan) {
    return Companion::match(plan, second.problem, second.tiled);
  };
  SmallVector<Plan, 0> plans =
      first.planWarpgroups(first.tiled, [&](const Plan &plan) {
        std::optional<Companion> companion = match(plan);
        return companion &&
               plan.countSharedBytes() + companion->countSharedBytes() <=
                   destination.arch.sharedBytes;
      });
  if (plans.empty() || splitSums(first.tiled).size() > 1)
    return false;
  Bool pending = true;
  for (Plan &plan : plans) {
    std::optional<Companion> companion = match(plan);
    if (!companion)
      continue;
    auto fits = [&](int64_t more) {
      return plan.countSharedBytes() + companion->countSharedBytes() + more <=
             destination.arch.sharedBytes;
    };
    companion->buffers += fits(companion->partBytes);
    if (int64_t bytes =
            countTileBytes(plan.tiles.queries, companion->factor.width,
                           companion->factor.element);
        fits(bytes))
      companion->spareBytes = bytes;
    plan.isOnGrid = true;
    reserveCrossings(b, plan);
    Bool allowed = first.allows(plan) & companion->isAligned();
    companion->allocate(b, plan);
    emitIf(b, pending & allowed, [&] {
      companion->clear(b, destination);
      first.launch(plan, &*companion);
      companion->finish(b, destination, plan);
    });
    pending = pending & !allowed;
  }
  first.emit(/*isLastResort=*/true, pending);
  second.emit(/*isLastResort=*/true, pending);
  return true;
}

RowsOp softmax::emitTiledDispatch(const Tiled &tiled,
                                  const Destination &destination) {
  RowsOp next = findSuccessor(tiled.op);
  std::optional<Tiled> later = next ? Tiled::match(next) : std::nullopt;
  ImplicitLocOpBuilder b(RowsOp(tiled.op).getLoc(), later ? next : tiled.op);
  Dispatcher own(b, tiled, destination);
  if (later) {
    Dispatcher other(b, *later, destination);
    if (emitTogether(b, other, own, destination) ||
        emitTogether(b, own, other, destination))
      return next;
  }
  own.emit();
  return nullptr;
}
