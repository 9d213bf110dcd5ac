// The kernel for `wgmma`. Of the first warpgroup, one warp drives the copy
// engine, one stages what is per column, and two add a companion's parts to the
// workspace. Each other warpgroup has 64 lines.

#include "Kernels.h"

#include "../Tiles/Wgmma.h"
#include "Places.h"
#include "Sums.h"
#include "Weights.h"

using namespace mlir;
using namespace mlir::softmax;

int tune(const char *name, int otherwise);

namespace {

/// What follows the tiles in shared memory.
struct Layout {
  Layout(const Plan &plan, const Companion *companion);

  int64_t weights, part, staged, stagedBytes, barriers, number;
};

class Kernel {
public:
  Kernel(TileContext &context, const Plan &plan, ArrayRef<Box> boxes,
         const Companion *companion);
  void emit();

private:
  Value at(int64_t offset, const Int &more = 0) const;
  Value getStaged(const Int &step) const {
    return at(layout.staged, stream.getStage(step) * layout.stagedBytes);
  }
  Int begin();

  void copy(const Share &share) const;
  void stage(const Share &share) const;
  void send(const Share &share, const Int &parity) const;

  SharedTile getWeights(const Int &step) const;
  void shareWeights(const Int &step, const Int &group, ValueRange words,
                    const Fragment &fragment) const;
  Values startPart(const Share &share, const Int &step, const Int &group) const;
  void storePart(const Int &step, const Int &group, ValueRange part) const;
  Sums::State multiply(const Share &share, const Int &step, const Int &group,
                       Sums::State state, ValueRange weights) const;
  void consume(const Share &share, const Int &group) const;

  TileContext &context;
  ImplicitLocOpBuilder &b;
  Instructions &instructions;
  const Plan &plan;
  const Tiled &tiled;
  ArrayRef<Box> boxes;
  const Companion *companion;
  Layout layout;
  /// `parts` has one buffer, but two stages of barriers, one for each sender.
  Channel fixed, stream, parts;
};

} // namespace

Layout::Layout(const Plan &plan, const Companion *companion)
    : weights(plan.countMatrixBytes(/*streamed=*/false) +
              plan.tiles.stages * plan.countMatrixBytes(/*streamed=*/true)),
      part(weights + (companion ? 2 * companion->weightBytes : 0)),
      staged(part + (companion ? companion->partBytes : 0)),
      stagedBytes(std::ssize(plan.listStaged()) * plan.tiles.keys * 4),
      barriers(staged + plan.tiles.stages * stagedBytes),
      number(barriers + (plan.tiles.stages + 3) * Channel::kStageBytes) {}

Kernel::Kernel(TileContext &context, const Plan &plan, ArrayRef<Box> boxes,
               const Companion *companion)
    : context(context), b(context.b), instructions(context.instructions), plan(plan),
      tiled(plan.tiled), boxes(boxes), companion(companion), layout(plan, companion),
      fixed(context, at(layout.barriers), 1),
      stream(context, at(layout.barriers + Channel::kStageBytes), plan.tiles.stages),
      parts(context, at(layout.number - 2 * Channel::kStageBytes), 2) {}

Value Kernel::at(int64_t offset, const Int &more) const {
  Hardware &hardware = context.hardware;
  return hardware.advance(
      hardware.advance(hardware.getLaunchedShared(), b.getI8Type(), more),
      b.getI8Type(), offset);
}

/// Sets up the barriers, and gives the block's number.
Int Kernel::begin() {
  int64_t warps = plan.tiles.warps;
  emitIf(b, context.thread.equals(0), [&] {
    fixed.initialize(1, warps);
    stream.initialize(layout.stagedBytes ? 2 : 1, warps);
    if (companion) {
      parts.initialize(warps, 1);
      context.hardware.store(
          at(layout.number), instructions.take(companion->counters).emit(b, b.getI32Type()));
    }
    instructions.publishBarriers();
  });
  gpu::BarrierOp::create(b);
  if (!companion)
    return context.getBlock(plan.blocks);
  return instructions.maxOverLanes(
      {b, context.hardware.load(at(layout.number), b.getI32Type()), 0, kMaxQueries});
}

void Kernel::copy(const Share &share) const {
  auto fill = [&](const Channel &channel, const Int &step, bool streamed) {
    Value barrier = channel.claim(step, plan.countMatrixBytes(streamed));
    Position position = share.getStep(step).position;
    for (auto [matrix, box] : llvm::zip(tiled.listMatrices(), boxes))
      if (plan.isStreamed(matrix) == streamed)
        box.copy(context, position, share.getTile(matrix, stream.getStage(step)), barrier);
  };
  emitIf(b, context.lane.equals(0) & (0 < share.steps), [&] {
    fill(fixed, 0, /*streamed=*/false);
    emitFor(b, 0, share.steps, 1,
            [&](const Int &step) { fill(stream, step, /*streamed=*/true); });
  });
}

void Kernel::stage(const Share &share) const {
  emitFor(b, 0, share.steps, 1, [&](const Int &number) {
    Share::Step step = share.getStep(number);
    Values elements;
    for (BlockArgument input : plan.listStaged())
      for (int64_t first = 0; first < plan.tiles.keys; first += kWarpSize) {
        step.position[tiled.columnDim] =
            max(min(step.firstColumn + context.lane + first, plan.columns - 1), 0);
        elements.push_back(evaluateAt(context, step.position).get(input));
      }
    stream.awaitEmpty(number);
    Value own = context.hardware.advance(getStaged(number), b.getF32Type(), context.lane);
    for (auto [place, element] : llvm::enumerate(elements))
      context.hardware.store(
          context.hardware.advance(own, b.getF32Type(), static_cast<int64_t>(place) * kWarpSize),
          element);
    stream.publish(number);
  });
}

/// A turn takes longer than a step, so each of two warps has every other one.
void Kernel::send(const Share &share, const Int &parity) const {
  int64_t width = plan.tiles.keys;
  KeyRange before = share.findColumns(max(share.lineTile - 1, 0)).any;
  auto sendPart = [&](const Int &number) {
    Share::Step step = share.getStep(number);
    Int tile = Companion::getTile(plan, share.group, step.walk, step.firstColumn / width);
    Value counter = companion->getCounter(context, tile);
    Bool follows = (0 < share.lineTile) & (before.begin < step.firstColumn + width) &
                   (step.firstColumn < before.end);
    emitIf(b, follows, [&] { instructions.await(counter, share.lineTile); });
    parts.await(number);
    for (bool adds : {true, false})
      emitIf(b, adds ? follows : !follows, [&] {
        instructions.sendBulk(companion->getPart(context, tile), at(layout.part),
                              companion->partBytes, adds);
      });
    instructions.waitForBulk(/*hasLanded=*/false);
    parts.release(number);
    instructions.waitForBulk(/*hasLanded=*/true);
    instructions.post(counter, share.lineTile + 1);
  };
  emitIf(b, context.lane.equals(0), [&] { emitFor(b, parity, share.steps, 2, sendPart); });
}

SharedTile Kernel::getWeights(const Int &step) const {
  return {context, at(layout.weights, step % 2 * companion->weightBytes),
          companion->factor.element, plan.tiles.queries, plan.tiles.keys};
}

/// Each warpgroup has a barrier for even steps and one for odd ones, at which it
/// waits for the other's weights. Barrier 0 is the block's own.
static Int getBarrier(const Int &step, const Int &group) {
  return step % 2 * 2 + group + 1;
}

void Kernel::shareWeights(const Int &step, const Int &group, ValueRange words,
                          const Fragment &fragment) const {
  SharedTile tile = getWeights(step);
  for (auto [number, word] : llvm::enumerate(words))
    context.hardware.storeWords(
        tile.locate(fragment.queries.first, fragment.keys.first * 2,
                    static_cast<int64_t>(number % 2) * 8, static_cast<int64_t>(number / 2) * 16),
        word);
  instructions.publishStores();
  instructions.signal(getBarrier(step, 1 - group), 2 * kGroupThreads);
}

Values Kernel::startPart(const Share &share, const Int &step, const Int &group) const {
  SharedTile weights = getWeights(step), factor = share.getTile(companion->factor);
  int64_t features = companion->countFeatures(), panel = plan.tiles.queries * kPanelBytes;
  if (plan.tiles.keys > kGroupQueries)
    weights = weights.after(group * panel);
  else
    factor = factor.after(group * (2 * features < kPanelBytes ? 2 * features : panel));
  instructions.waitAt(getBarrier(step, group), 2 * kGroupThreads);
  instructions.beginProducts({});
  Values part = Wgmma(context, group).startTransposed(weights, factor, features);
  instructions.commitProducts();
  return part;
}

void Kernel::storePart(const Int &step, const Int &group, ValueRange part) const {
  constexpr int64_t kLanes = 4;
  // The last step's part has left the buffer.
  parts.awaitEmpty(step + 1);
  Int own = group * (companion->partBytes / 2) + context.thread % kGroupThreads * kMaxAccessBytes;
  for (int64_t first = 0; first < std::ssize(part); first += kLanes)
    context.hardware.store(at(layout.part + first / kLanes * kGroupThreads * kMaxAccessBytes, own),
                           joinLanes(b, part.slice(first, kLanes)));
  instructions.publishStores();
  parts.publish(step);
}

/// Adds the products of a step. `weights` has those of each sum with a factor.
Sums::State Kernel::multiply(const Share &share, const Int &step, const Int &group,
                             Sums::State state, ValueRange weights) const {
  Wgmma wgmma(context, group);
  size_t words = plan.tiles.keys / 4;
  Values registers = weights;
  for (auto [sum, grid] : llvm::zip(tiled.sums, state))
    if (sum.factor)
      registers.append(byRegister(grid));
  Values ready = instructions.beginProducts(registers), totals, part;
  bool late = tune("LATE", 0);
  size_t next = 0, left = weights.size();
  for (auto [sum, grid] : llvm::zip(tiled.sums, state)) {
    if (!sum.factor)
      continue;
    // The part is stored while the last product runs.
    if (companion && !late && left == words)
      part = startPart(share, step, group);
    Values own(ArrayRef(ready).slice(weights.size() + totals.size(), 2 * grid[0].size()));
    totals.append(wgmma.startSums(own, ArrayRef(ready).slice(next, words),
                                  share.getTile(*sum.factor, stream.getStage(step))));
    instructions.commitProducts();
    next += words;
    left -= words;
  }
  if (companion && late)
    part = startPart(share, step, group);
  if (companion && !late)
    storePart(step, group, instructions.waitForProducts(1, part));
  totals = instructions.waitForProducts(companion && late, totals);
  instructions.syncWarp();
  stream.release(step);
  if (companion && late)
    storePart(step, group, instructions.waitForProducts(0, part));
  ArrayRef<Value> rest = totals;
  for (auto [sum, grid] : llvm::zip(tiled.sums, state))
    if (size_t count = 2 * grid[0].size(); sum.factor) {
      grid = byQuery(rest.take_front(count));
      rest = rest.drop_front(count);
    }
  return state;
}

void Kernel::consume(const Share &share, const Int &group) const {
  Wgmma wgmma(context, group);
  auto fragments = llvm::map_to_vector<2>(tiled.sums, [&](const Tiled::Sum &sum) {
    return wgmma.getFragment(sum.factor ? share.getTile(*sum.factor).getPaddedWidth() : 0);
  });
  Weights weights(share, fragments.front());
  Sums sums(share, fragments, /*countPerSum=*/1);
  emitIf(b, 0 < share.steps, [&] { fixed.await(0); });
  sums.walk([&](const Int &step, Sums::State state) {
    Int stage = stream.getStage(step);
    stream.await(step);
    instructions.beginProducts({});
    Values all;
    for (const Tiled::Dot &dot : tiled.dots)
      all.append(wgmma.startScores(share.getTile(dot.lines, stage),
                                   share.getTile(dot.columns, stage)));
    instructions.commitProducts();
    weights.prepare(share.getStep(step));
    auto scores = llvm::map_to_vector(
        toGrid(instructions.waitForProducts(0, all), tiled.dots.size()),
        [](const Values &registers) { return byQuery(registers); });
    // The packed weights of each product, or the new state of any other sum.
    Values found = weights.emit(scores, getStaged(step), [&](ArrayRef<Grid> grids) {
      Values results;
      for (auto [sum, own, grid] : llvm::zip(tiled.sums, grids, state))
        results.append(sum.factor ? wgmma.pack(own, sum.factor->element)
                                  : flatten(sums.add(grid, own)));
      return results;
    });
    Values packed;
    ArrayRef<Value> rest = found;
    for (auto [number, sum, grid] : llvm::enumerate(tiled.sums, state)) {
      ArrayRef<Value> own = rest.take_front(sum.factor ? plan.tiles.keys / 4 : 2 * grid[0].size());
      rest = rest.drop_front(own.size());
      if (sum.factor)
        packed.append(own.begin(), own.end());
      else
        grid = toGrid(own, 2);
      if (companion && number == companion->sum)
        shareWeights(step, group, own, fragments.front());
    }
    if (!packed.empty())
      return multiply(share, step, group, state, packed);
    instructions.syncWarp();
    stream.release(step);
    return state;
  });
}

void Kernel::emit() {
  Int block = begin();
  auto findShare = [&] { return Share(context, plan, block, /*isOnGrid=*/companion); };
  auto produce = [&](const Int &warp) {
    Share share = findShare();
    emitIf(b, warp.equals(0), [&] { copy(share); });
    if (layout.stagedBytes)
      emitIf(b, warp.equals(1), [&] { stage(share); });
    if (companion)
      emitIf(b, 2 <= warp, [&] { send(share, warp % 2); });
  };
  specializeWarps(context, /*few=*/tune("FEW", 40), produce,
                  [&](const Int &group) { consume(findShare(), group); });
}

void softmax::emitWarpgroupKernel(TileContext &context, const Plan &plan,
                                  ArrayRef<Box> boxes, const Companion *companion) {
  Kernel(context, plan, boxes, companion).emit();
}
