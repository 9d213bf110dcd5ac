// The kernel for `wgmma`: each warpgroup but the first has 64 lines.

#include "Kernels.h"

#include "../Tiles/Wgmma.h"
#include "Stages.h"
#include "Sums.h"
#include "Weights.h"

using namespace mlir;
using namespace mlir::softmax;

namespace {

/// One warpgroup's work on one share. A `step` counts those of earlier shares
/// too.
class Consumer {
public:
  Consumer(const Stages &stages, const Stages::Turn &turn,
           const Companion *companion, const Int &group)
      : stages(stages), turn(turn), share(turn.share), context(share.context),
        b(context.b), instructions(context.instructions), plan(share.plan),
        tiled(plan.tiled), companion(companion), group(group),
        wgmma(context, group) {}

  void emit() const;

private:
  SharedTile getTile(const Tiled::Matrix &matrix, const Int &step) const {
    return share.getTile(matrix, stages.stream.getStage(step));
  }
  Values startScores(const Int &step) const;
  void shareWeights(ValueRange words) const;
  Values startPart() const;
  void storePart(const Int &step, ValueRange part) const;
  void publishPart(const Int &steps) const;
  Sums::State multiply(const Int &step, Sums::State state,
                       ValueRange weights) const;
  Sums::State add(const Int &step, Sums::State state,
                  ArrayRef<Value> found) const;

  const Stages &stages;
  const Stages::Turn &turn;
  const Share &share;
  TileContext &context;
  ImplicitLocOpBuilder &b;
  Instructions &instructions;
  const Plan &plan;
  const Tiled &tiled;
  const Companion *companion;
  Int group;
  Wgmma wgmma;
};

} // namespace

/// Barrier 0 is the block's own. At its `kWeightsBarrier`, a warpgroup waits
/// for the other's weights.
constexpr int64_t kWeightsBarrier = 1, kLeadBarrier = 3, kFreeBarrier = 4;

/// Warpgroups that both take a part are in step. So the first starts its scores
/// before the second, and has a lead for its exponentials. The barriers also
/// tell each warp that the others are done with the last step's weights.
Values Consumer::startScores(const Int &step) const {
  if (companion)
    emitIf(b, group.equals(1), [&] {
      instructions.signal(kFreeBarrier, 2 * kGroupThreads);
      instructions.waitAt(kLeadBarrier,
                          (companion->isSolo ? 1 : 2) * kGroupThreads);
    });
  stages.stream.await(step);
  instructions.beginProducts({});
  Values scores;
  for (const Tiled::Dot &dot : tiled.dots)
    scores.append(wgmma.startScores(getTile(dot.lines, step),
                                    getTile(dot.columns, step)));
  instructions.commitProducts();
  if (companion && !companion->isSolo)
    emitIf(b, group.equals(0),
           [&] { instructions.signal(kLeadBarrier, 2 * kGroupThreads); });
  return scores;
}

void Consumer::shareWeights(ValueRange words) const {
  SharedTile tile = stages.getWeights();
  emitIf(b, group.equals(0),
         [&] { instructions.waitAt(kFreeBarrier, 2 * kGroupThreads); });
  // Each four words are a square of 16 lines and 16 columns.
  Int line = group * kGroupQueries +
             context.thread / kWarpSize % kGroupWarps * 16 + context.lane % 16;
  for (int64_t word = 0; word < std::ssize(words); word += 4)
    instructions.storeMatrices(tile.locate(line,
                                           context.lane / 16 * kMaxAccessBytes,
                                           0, word / 2 * kMaxAccessBytes),
                               words.slice(word, 4));
}

/// Gives nothing in a warpgroup that takes no part.
Values Consumer::startPart() const {
  SharedTile weights = stages.getWeights(),
             factor = share.getTile(companion->factor);
  int64_t features = companion->countFeatures();
  instructions.publishStores();
  if (!companion->isSolo || group.is(0))
    instructions.signal(kWeightsBarrier + 1 - group, 2 * kGroupThreads);
  if (companion->isSolo && group.is(0))
    return {};
  instructions.waitAt(kWeightsBarrier + group, 2 * kGroupThreads);
  instructions.beginProducts({});
  int64_t apart = 2 * features < kPanelBytes ? 2 * features
                                             : plan.tiles.queries * kPanelBytes;
  Values part = companion->isSolo
                    ? wgmma.startTransposed(factor, weights, plan.tiles.keys)
                    : wgmma.startTransposed(
                          weights, factor.after(group * apart), features);
  instructions.commitProducts();
  return part;
}

void Consumer::storePart(const Int &step, ValueRange part) const {
  constexpr int64_t kLanes = 4;
  Hardware &hardware = context.hardware;
  Type vector = withLanes(b.getF32Type(), kLanes);
  stages.parts.awaitEmpty(step + (2 - companion->buffers));
  Value own =
      hardware.advance(stages.getPart(step), vector,
                       (companion->isSolo ? 0 : group) *
                               (companion->partBytes / 2 / kMaxAccessBytes) +
                           context.thread % kGroupThreads);
  for (int64_t first = 0; first < std::ssize(part); first += kLanes)
    hardware.store(
        hardware.advance(own, vector, first / kLanes * kGroupThreads),
        joinLanes(b, part.slice(first, kLanes)));
}

/// That of the last of so many `steps` of the share, if there is one. The fence
/// waits for the stores, so it goes where the next products hide it.
void Consumer::publishPart(const Int &steps) const {
  if (companion)
    emitIf(b, (0 < steps) & (companion->isSolo ? group.equals(1) : true), [&] {
      instructions.publishStores();
      stages.parts.publish((turn.steps + steps - 1).assume(0, INT32_MAX));
    });
}

/// `weights` has those of each sum with a factor.
Sums::State Consumer::multiply(const Int &step, Sums::State state,
                               ValueRange weights) const {
  size_t words = plan.tiles.keys / 4, next = 0;
  Values registers = weights, totals, part;
  for (auto [sum, grid] : llvm::zip(tiled.sums, state))
    if (sum.factor)
      registers.append(byRegister(grid));
  Values ready = instructions.beginProducts(registers);
  for (auto [sum, grid] : llvm::zip(tiled.sums, state)) {
    if (!sum.factor)
      continue;
    // The part is stored while the last product runs.
    if (companion && next + words == weights.size())
      part = startPart();
    Values own(ArrayRef<Value>(ready).slice(weights.size() + totals.size(),
                                            2 * grid[0].size()));
    totals.append(wgmma.startSums(own, ArrayRef(ready).slice(next, words),
                                  getTile(*sum.factor, step)));
    instructions.commitProducts();
    next += words;
  }
  if (!part.empty())
    storePart(step, instructions.waitForProducts(1, part));
  totals = instructions.waitForProducts(0, totals);
  ArrayRef<Value> rest = totals;
  for (auto [sum, grid] : llvm::zip(tiled.sums, state))
    if (size_t count = 2 * grid[0].size(); sum.factor) {
      grid = byQuery(rest.take_front(count));
      rest = rest.drop_front(count);
    }
  return state;
}

/// `found` has the packed weights of each product, and the new state of any
/// other sum.
Sums::State Consumer::add(const Int &step, Sums::State state,
                          ArrayRef<Value> found) const {
  Values packed;
  for (auto [number, sum, grid] : llvm::enumerate(tiled.sums, state)) {
    ArrayRef<Value> own =
        found.take_front(sum.factor ? plan.tiles.keys / 4 : 2 * grid[0].size());
    found = found.drop_front(own.size());
    if (sum.factor)
      llvm::append_range(packed, own);
    else
      grid = toGrid(own, 2);
    if (companion && number == companion->sum)
      shareWeights(own);
  }
  if (!companion || !companion->isSolo)
    return packed.empty() ? state : multiply(step, state, packed);
  // Only the products differ. Two whole loops would not fit the cache.
  auto multiplyAs = [&](int64_t known) {
    Consumer own = *this;
    own.group = known;
    return Sums::join(own.multiply(step, state, packed));
  };
  return Sums::split(emitEither(
                         b, group.equals(0), [&] { return multiplyAs(0); },
                         [&] { return multiplyAs(1); }),
                     state);
}

void Consumer::emit() const {
  auto fragments =
      llvm::map_to_vector<2>(tiled.sums, [&](const Tiled::Sum &sum) {
        return wgmma.getFragment(
            sum.factor ? share.getTile(*sum.factor).getPaddedWidth() : 0);
      });
  Weights weights(share, fragments.front());
  Sums sums(share, fragments, /*countPerSum=*/1);
  emitIf(b, 0 < share.steps, [&] { stages.fixed.await(turn.shares); });
  Sums::State totals = sums.walk([&](const Int &number, Sums::State state) {
    Int step = turn.steps + number;
    Values started = startScores(step);
    publishPart(number);
    weights.prepare(share.getStep(number), stages.stream.getStage(step),
                    stages.getFloats(step));
    auto scores = llvm::map_to_vector(
        toGrid(instructions.waitForProducts(0, started), tiled.dots.size()),
        [](const Values &registers) { return byQuery(registers); });
    if (stages.hasSpare())
      emitIf(b, (number + 1).equals(share.steps),
             [&] { stages.fixed.release(turn.shares); });
    Values found = weights.emit(scores, [&](ArrayRef<Grid> grids) {
      Values results;
      for (auto [sum, own, grid] : llvm::zip(tiled.sums, grids, state))
        results.append(sum.factor ? wgmma.pack(own, sum.factor->element)
                                  : flatten(sums.add(grid, own)));
      return results;
    });
    state = add(step, state, found);
    stages.stream.release(step);
    return state;
  });
  publishPart(share.steps);
  if (!stages.hasSpare())
    emitIf(b, 0 < share.steps, [&] { stages.fixed.release(turn.shares); });
  sums.store(totals);
}

void softmax::emitWarpgroupKernel(TileContext &context, const Plan &plan,
                                  ArrayRef<Box> boxes,
                                  const Companion *companion) {
  context.pinLaunchedShared();
  Stages stages(context, plan, companion);
  // With 128 columns, the consumers need every register that can be spared.
  specializeWarps(
      context, /*few=*/plan.tiles.keys < 128 ? 40 : 24,
      [&](const Int &warp) { stages.produce(warp, boxes); },
      [&](const Int &group) {
        stages.forEachTurn([&](const Stages::Turn &turn) {
          Consumer(stages, turn, companion, group).emit();
        });
      });
}
