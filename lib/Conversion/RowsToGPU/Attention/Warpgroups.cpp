// The kernel for `wgmma`: one warp produces tiles, and warpgroups of 64 queries
// each consume them.

#include "Multiplier.h"

#include "Online.h"
#include "Producer.h"

using namespace mlir;
using namespace mlir::softmax;

constexpr int64_t kGroupThreads = kGroupWarps * kWarpSize, kGroupQueries = 64;
/// The elements along the depth or the keys that one product takes.
constexpr int64_t kStep = 16;

namespace {

class Consumer {
public:
  Consumer(Pipeline &pipeline, const Int &group);
  void consume();

private:
  Value describe(const SharedTile &tile, int64_t moreBytes) const;
  Values startScores(const Int &tile);
  Values startSums(Values sums, ValueRange weights, const Int &tile);
  Values pack(const Grid &weights);
  Values walkKeys(const Pipeline::Turn &turn, Online &online, ValueRange start);
  void takeTurn();
  void passTurn();

  Pipeline &pipeline;
  AttentionContext &context;
  Instructions &instructions;
  const Contraction &parts;
  Type element;
  int64_t groups;
  Int group;
  Fragment fragment;
};

} // namespace

/// A product's registers alternate between two queries, in pairs.
static Grid byQuery(ValueRange registers) {
  Grid grid(2);
  for (auto [number, value] : llvm::enumerate(registers))
    grid[number / 2 % 2].push_back(value);
  return grid;
}

static Values byRegister(const Grid &grid) {
  Values registers;
  for (size_t number = 0; number < 2 * grid[0].size(); ++number)
    registers.push_back(grid[number / 2 % 2][number / 4 * 2 + number % 2]);
  return registers;
}

Consumer::Consumer(Pipeline &pipeline, const Int &group)
    : pipeline(pipeline), context(pipeline.context),
      instructions(context.instructions), parts(context.attention.parts),
      element(pipeline.shared.keys.getElement()),
      groups(context.tiles.warps / kGroupWarps), group(group) {
  Int warp = context.thread / kWarpSize % kGroupWarps;
  fragment = getMatrixFragment(
      context, group * kGroupQueries + warp * kStep, kStep,
      countTileBytes(1, parts.features, element) / getStorageBytes(element));
}

/// A matrix descriptor counts in 16 bytes. It has the start, the distance
/// between panels, that between groups of 8 rows, and the 128-byte swizzle. The
/// second matters only for values, whose product runs across panels.
Value Consumer::describe(const SharedTile &tile, int64_t moreBytes) const {
  constexpr int64_t kHigh = int64_t{1} << 62 | (8 * kPanelBytes / 16) << 32;
  ImplicitLocOpBuilder &b = context.b;
  Int start = context.hardware.getAddress(tile.getStart()).assume(0, 1 << 18);
  Int low = start / 16 +
            (moreBytes / 16 + (context.tiles.keys * kPanelBytes / 16 << 16));
  return arith::OrIOp::create(b, low.emit(b), Int(kHigh).emit(b));
}

Values Consumer::startScores(const Int &tile) {
  const TileSchedule &tiles = context.tiles;
  SharedTile queries =
      pipeline.shared.queries.after(group * (kGroupQueries * kPanelBytes));
  SharedTile keys = pipeline.shared.getKeys(pipeline.keys.getStage(tile));
  Values scores(tiles.keys / 2, context.f.constant(context.b.getF32Type(), 0));
  instructions.beginProducts({});
  for (int64_t byte = 0; byte < 2 * parts.depth; byte += 2 * kStep) {
    auto describeStep = [&](const SharedTile &operand, int64_t rows) {
      return describe(operand, byte / kPanelBytes * rows * kPanelBytes +
                                   byte % kPanelBytes);
    };
    Value left = describeStep(queries, tiles.queries);
    scores = instructions.multiplyAsync(element, left,
                                        describeStep(keys, tiles.keys),
                                        /*transposesRight=*/false, scores,
                                        /*accumulates=*/byte > 0);
  }
  instructions.commitProducts();
  return scores;
}

Values Consumer::startSums(Values sums, ValueRange weights, const Int &tile) {
  SharedTile values = pipeline.shared.getValues(pipeline.values.getStage(tile));
  pipeline.values.await(tile);
  size_t count = sums.size();
  llvm::append_range(sums, weights);
  Values ready = instructions.beginProducts(sums);
  sums.assign(ready.begin(), ready.begin() + count);
  for (int64_t step = 0; step * kStep < context.tiles.keys; ++step)
    sums = instructions.multiplyAsync(
        element, ArrayRef(ready).slice(count + 4 * step, 4),
        describe(values, step * kStep * kPanelBytes), /*transposesRight=*/true,
        sums, /*accumulates=*/true);
  instructions.commitProducts();
  return sums;
}

Values Consumer::pack(const Grid &weights) {
  Values words;
  for (int64_t block = 0; block * kStep < context.tiles.keys; ++block)
    words.append(packWeights(context, weights, 0, block));
  return words;
}

/// The warpgroups start their products in turn, so that one takes exponentials
/// while another has the tensor cores. Barrier 0 is the block's own.
void Consumer::takeTurn() {
  if (groups > 1)
    instructions.waitAt(group + 1, 2 * kGroupThreads);
}

void Consumer::passTurn() {
  if (groups > 1)
    instructions.signal((group + 1) % groups + 1, 2 * kGroupThreads);
}

/// Within a warpgroup too, the softmax of one tile runs beside the product with
/// the values of the tile before. `start` is the state, and then the sums.
Values Consumer::walkKeys(const Pipeline::Turn &turn, Online &online,
                          ValueRange start) {
  size_t sumCount = 2 * fragment.features.size();
  size_t stateSize = start.size() - sumCount;
  auto weigh = [&](ValueRange state, ValueRange scores, const Int &tile) {
    pipeline.keys.release(turn.keyTile + tile);
    return online.step(state, byQuery(scores),
                       getFirstKey(turn.range, context.tiles.keys, tile));
  };
  pipeline.queries.await(turn.queryTile);
  pipeline.keys.await(turn.keyTile);
  Online::Step first =
      weigh(start.take_front(stateSize),
            instructions.waitForProducts(0, startScores(turn.keyTile)), 0);
  Values carried = first.state;
  llvm::append_range(carried, start.drop_front(stateSize));
  carried.append(pack(first.weights));

  auto overlap = [&](const Int &tile, ValueRange old) {
    Int passed = turn.keyTile + tile;
    pipeline.keys.await(passed);
    takeTurn();
    Values scores = startScores(passed);
    Values sums = startSums(old.slice(stateSize, sumCount),
                            old.drop_front(start.size()), passed - 1);
    passTurn();
    Online::Step step = weigh(old.take_front(stateSize),
                              instructions.waitForProducts(1, scores), tile);
    // The softmax must come before the wait. LLVM keeps it there because it
    // passes through the wait. ptxas would hoist the wait, but not out of its
    // basic block, which this loop begins; it ends at once. Three warpgroups
    // overlap enough by themselves, and are faster with the wait hoisted.
    if (groups < 3)
      pipeline.values.await(passed - 1);
    Values next = step.state;
    next.append(sums);
    next.append(flatten(step.weights));
    next = instructions.waitForProducts(0, next);
    pipeline.values.release(passed - 1);

    ValueRange all = next;
    Values result = all.take_front(stateSize);
    result.append(
        byRegister(online.follow(byQuery(all.slice(stateSize, sumCount)),
                                 old.take_front(stateSize), result, tile)));
    result.append(pack(toGrid(all.drop_front(start.size()), 2)));
    return result;
  };
  carried = emitFor(context.b, 1, turn.count, 1, carried, overlap);
  pipeline.queries.release(turn.queryTile);

  ValueRange all = carried;
  Int last = turn.keyTile + (turn.count - 1).assume(0, kMaxKeys);
  Values result = all.take_front(stateSize);
  result.append(instructions.waitForProducts(
      0, startSums(all.slice(stateSize, sumCount), all.drop_front(start.size()),
                   last)));
  pipeline.values.release(last);
  return result;
}

void Consumer::consume() {
  const Walk &walk = context.attention.walks.front();
  emitIf(context.b, group.equals(groups - 1), [&] { passTurn(); });
  pipeline.forEachTurn([&](const Pipeline::Turn &turn) {
    std::deque<Query> queries = holdQueries(context, turn.work, fragment);
    Online online(context, walk, fragment, queries);
    Values start = online.begin();
    size_t stateSize = start.size();
    start.append(2 * fragment.features.size(),
                 context.f.constant(walk.product->type, 0));
    Values end = emitIfElse(
        context.b, 0 < turn.count,
        [&] { return walkKeys(turn, online, start); }, start);
    Grid sums = byQuery(ArrayRef(end).drop_front(stateSize));
    SmallVector<Partial> states =
        online.finish(ArrayRef(end).take_front(stateSize), sums, turn.count);
    online.bind(states, sums);
    for (Query &query : queries)
      query.store();
  });
}

void softmax::emitWarpgroupKernel(AttentionContext &context,
                                  const PersistentLaunch &persistentLaunch) {
  ImplicitLocOpBuilder &b = context.b;
  Instructions &instructions = context.instructions;
  Pipeline pipeline(context, persistentLaunch);
  emitIf(b, context.thread.equals(0), [&] {
    for (const Channel &channel :
         {pipeline.queries, pipeline.keys, pipeline.values})
      channel.initialize();
    instructions.publishBarriers();
  });
  // The barriers are set up before any thread uses them.
  gpu::BarrierOp::create(b);

  // The producer's warpgroup gives most of its registers to the others.
  int64_t groups = context.tiles.warps / kGroupWarps;
  int64_t few = groups == 2 ? 40 : 32, many = groups == 2 ? 232 : 160;
  Int warp = instructions.maxOverLanes(context.thread / kWarpSize);
  auto produce = [&] {
    if (groups > 1)
      instructions.setRegisters(few, /*increases=*/false);
    emitIf(b, warp.equals(0), [&] { pipeline.produce(); });
    return Values();
  };
  auto consume = [&] {
    if (groups > 1)
      instructions.setRegisters(many, /*increases=*/true);
    Consumer(pipeline, (warp / kGroupWarps - 1).assume(0, groups - 1))
        .consume();
    return Values();
  };
  emitEither(b, warp < kGroupWarps, produce, consume);
}
