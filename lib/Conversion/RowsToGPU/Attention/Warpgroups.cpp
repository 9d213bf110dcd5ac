// The kernel for `wgmma`: one warp produces tiles, and warpgroups of 64 queries
// each consume them.

#include "../Tiles/Wgmma.h"
#include "Online.h"
#include "Producer.h"

using namespace mlir;
using namespace mlir::softmax;

namespace {

class Consumer {
public:
  Consumer(Pipeline &pipeline, const Int &group);
  void consume();

private:
  Values startScores(const Int &tile);
  Values startSums(Values sums, ValueRange weights, const Int &tile);
  Values pack(const Grid &weights) {
    return wgmma.pack(weights, pipeline.shared.values.getElement());
  }
  Values walkKeys(const Pipeline::Turn &turn, Online &online, ValueRange start);
  void takeTurn();
  void passTurn();

  Pipeline &pipeline;
  AttentionContext &context;
  Instructions &instructions;
  int64_t groups;
  Int group;
  Wgmma wgmma;
  Fragment fragment;
};

} // namespace

Consumer::Consumer(Pipeline &pipeline, const Int &group)
    : pipeline(pipeline), context(pipeline.context),
      instructions(context.instructions),
      groups(context.tiles.warps / kGroupWarps), group(group),
      wgmma(context, group),
      fragment(wgmma.getFragment(pipeline.shared.values.getPaddedWidth())) {}

Values Consumer::startScores(const Int &tile) {
  SharedTile keys = pipeline.shared.getKeys(pipeline.keys.getStage(tile));
  instructions.beginProducts({});
  Values scores = wgmma.startScores(pipeline.shared.queries, keys);
  instructions.commitProducts();
  return scores;
}

Values Consumer::startSums(Values sums, ValueRange weights, const Int &tile) {
  SharedTile values = pipeline.shared.getValues(pipeline.values.getStage(tile));
  pipeline.values.await(tile);
  size_t count = sums.size();
  llvm::append_range(sums, weights);
  Values ready = instructions.beginProducts(sums);
  sums = wgmma.startSums(Values(ArrayRef(ready).take_front(count)),
                         ArrayRef(ready).drop_front(count), values);
  instructions.commitProducts();
  return sums;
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
    Int passed = turn.keyTile + tile;
    Int firstKey = getFirstKey(turn.range, context.tiles.keys, tile);
    auto patches = pipeline.shared.getPatches(pipeline.keys.getStage(passed));
    if (patches.empty())
      pipeline.keys.release(passed);
    Grid masked = online.emitMaskedScores(byQuery(scores), firstKey, patches);
    if (!patches.empty()) {
      instructions.syncWarp();
      pipeline.keys.release(passed);
    }
    return online.step(state, byQuery(scores), masked, firstKey);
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
      channel.initialize(1, context.tiles.warps);
    instructions.publishBarriers();
  });
  // The barriers are set up before any thread uses them.
  gpu::BarrierOp::create(b);

  specializeWarps(
      context, /*few=*/context.tiles.warps == 2 * kGroupWarps ? 40 : 32,
      [&](const Int &warp) {
        emitIf(b, warp.equals(0), [&] { pipeline.produce(); });
      },
      [&](const Int &group) { Consumer(pipeline, group).consume(); });
}
