// The kernel for `wgmma`: warps produce tiles, and warpgroups of 64 queries
// each consume them. A warpgroup starts the scores of one tile together with
// the product with the values of the tile before, also from one turn to the
// next.

#include "../Tiles/Wgmma.h"
#include "Online.h"
#include "Producer.h"

using namespace mlir;
using namespace mlir::softmax;

namespace {

class Consumer {
public:
  explicit Consumer(Pipeline &pipeline, const SpilledSums *shared = nullptr);
  void consume();

private:
  /// What passes from one tile of keys to the next. `sums` still lack the
  /// product of `weights`, which are packed.
  struct Progress {
    Values state, sums, weights;

    Values flatten() const {
      return to_vector(llvm::concat<const Value>(state, sums, weights));
    }
  };
  /// Two products in flight.
  struct Started {
    Values scores, sums;
  };
  struct Scores {
    Grid raw, masked;
    Int firstKey;
  };

  Progress unflatten(ValueRange values) const;
  Values pack(const Online::Step &step, ValueRange sums) const;
  void takeTurn();
  void passTurn();
  Values startSums(const Progress &old, const Int &valueTile);
  Started start(const Pipeline::Turn &turn, const Int &tile,
                const Int &valueTile, const Progress &old);
  Scores awaitScores(const Pipeline::Turn &turn, const Int &tile,
                     Online &online, ValueRange started);
  Values takeTile(const Pipeline::Turn &turn, const Int &tile, Online &online,
                  const Progress &old);
  void finish(ValueRange open, function_ref<Values()> getSums);
  Values walkKeys(const Pipeline::Turn &turn, ValueRange open);

  Pipeline &pipeline;
  AttentionContext &context;
  Instructions &instructions;
  int64_t groups;
  Int group;
  Wgmma wgmma;
  Fragment fragment;
  const Walk &walk;
  SpilledSums spills;
};

/// What a loop over turns carries of the *open* one, whose results are still to
/// be stored: these, and then a `Progress`. With none, its count of tiles is 0.
enum OpenValue : uint8_t { OpenGroup, OpenTile, OpenCount, OpenValues };

} // namespace

Consumer::Consumer(Pipeline &pipeline, const SpilledSums *shared)
    : pipeline(pipeline), context(pipeline.context),
      instructions(context.instructions),
      groups(context.tiles.warps / kGroupWarps),
      group((instructions.maxOverLanes(context.thread / kGroupThreads) - 1)
                .assume(0, groups - 1)),
      wgmma(context, group),
      fragment(wgmma.getFragment(pipeline.shared.values.getPaddedWidth())),
      walk(context.attention.walks.front()),
      spills(shared ? *shared : Online::planSpills(context, fragment)) {}

Consumer::Progress Consumer::unflatten(ValueRange values) const {
  size_t sums = 2 * fragment.features.size(), words = context.tiles.keys / 4;
  return {values.drop_back(sums + words),
          values.drop_back(words).take_back(sums), values.take_back(words)};
}

Values Consumer::pack(const Online::Step &step, ValueRange sums) const {
  Type element = pipeline.shared.values.getElement();
  return Progress{step.state, sums, wgmma.pack(step.weights, element)}
      .flatten();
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

Values Consumer::startSums(const Progress &old, const Int &valueTile) {
  pipeline.values.await(valueTile);
  Progress ready = unflatten(instructions.beginProducts(
      Progress{{}, old.sums, old.weights}.flatten()));
  Values sums = wgmma.startSums(
      ready.sums, ready.weights,
      pipeline.shared.getValues(pipeline.values.getStage(valueTile)));
  instructions.commitProducts();
  return sums;
}

Consumer::Started Consumer::start(const Pipeline::Turn &turn, const Int &tile,
                                  const Int &valueTile, const Progress &old) {
  const SharedTiles &shared = pipeline.shared;
  Int passed = turn.keyTile + tile;
  pipeline.keys.await(passed);
  takeTurn();
  instructions.beginProducts({});
  SharedTile keys = shared.getKeys(pipeline.keys.getStage(passed));
  Values scores = wgmma.startScores(
      shared.getQueries(pipeline.queries.getStage(turn.queryTile)), keys);
  instructions.commitProducts();
  Values sums = startSums(old, valueTile);
  passTurn();
  return {scores, sums};
}

Consumer::Scores Consumer::awaitScores(const Pipeline::Turn &turn,
                                       const Int &tile, Online &online,
                                       ValueRange started) {
  Grid scores = byQuery(instructions.waitForProducts(1, started));
  Int passed = turn.keyTile + tile, firstKey = turn.route.getFirst(tile);
  auto patches = pipeline.shared.getPatches(pipeline.keys.getStage(passed));
  if (patches.empty())
    pipeline.keys.release(passed);
  Grid masked = online.emitMaskedScores(scores, firstKey, patches);
  if (!patches.empty())
    pipeline.keys.release(passed);
  return {scores, masked, firstKey};
}

/// Any tile of a turn but the first.
Values Consumer::takeTile(const Pipeline::Turn &turn, const Int &tile,
                          Online &online, const Progress &old) {
  Int valueTile = turn.keyTile + tile - 1;
  Started started = start(turn, tile, valueTile, old);
  Scores scores = awaitScores(turn, tile, online, started.scores);
  auto takeStep = [&] {
    return online.step(old.state, scores.raw, scores.masked, scores.firstKey);
  };
  auto follow = [&](const Online::Step &step, ValueRange sums) {
    return pack(step, byRegister(online.follow(byQuery(sums), old.state,
                                               step.state, tile)));
  };
  // A guess keeps its scores, which takes registers. Where it saves the maxima
  // too, it is worth a few spills.
  bool hasRoom = groups < 3 && pipeline.shared.values.getWidth() <= 192;
  if (online.skipsMaxima() || (online.canGuess() && hasRoom)) {
    // The weights go straight to the registers that the product has just read.
    Values sums = instructions.waitForProducts(0, started.sums);
    pipeline.values.release(valueTile);
    Bool holds;
    Values guessed = pack(online.guess(old.state, scores.raw, scores.masked,
                                       scores.firstKey, tile, holds),
                          sums);
    return emitIfElse(
        context.b, !holds, [&] { return follow(takeStep(), sums); }, guessed);
  }
  Online::Step step = takeStep();
  // The softmax must come before the wait. LLVM keeps it there because it
  // passes through the wait. ptxas would hoist the wait, but not out of its
  // basic block, which this loop begins; it ends at once.
  if (groups < 3)
    pipeline.values.await(valueTile);
  Values ready = instructions.waitForProducts(
      0, Progress{step.state, started.sums, flatten(step.weights)}.flatten());
  ValueRange rest = ValueRange(ready).drop_front(step.state.size());
  step = {ValueRange(ready).take_front(step.state.size()),
          toGrid(rest.drop_front(started.sums.size()), 2)};
  Progress next = unflatten(pack(step, rest.take_front(started.sums.size())));
  pipeline.values.release(valueTile);
  next.sums = byRegister(
      online.follow(byQuery(next.sums), old.state, next.state, tile));
  return next.flatten();
}

void Consumer::finish(ValueRange open, function_ref<Values()> getSums) {
  ImplicitLocOpBuilder &b = context.b;
  const Partition &partition = context.partition;
  Int count(b, open[OpenCount], 0, kMaxKeys);
  emitIf(b, 0 < count, [&] {
    Grid sums = byQuery(getSums());
    Work work = pipeline.getWork(
        {b, open[OpenGroup], 0, partition.groups.getHigh() - 1},
        {b, open[OpenTile], 0, partition.groupTiles.getHigh() - 1});
    std::deque<Query> queries = holdQueries(context, work, fragment);
    Online online(context, walk, fragment, queries, &spills);
    SmallVector<Partial> states = online.finish(
        unflatten(open.drop_front(OpenValues)).state, sums, count);
    online.bind(states, sums);
    for (Query &query : queries)
      query.store();
  });
}

/// A block's first turn has no tile before it. It multiplies its own values
/// with zeros instead, since products under a branch do not overlap.
Values Consumer::walkKeys(const Pipeline::Turn &turn, ValueRange open) {
  ImplicitLocOpBuilder &b = context.b;
  Int valueTile = turn.keyTile + 2 * context.tiles.stages -
                  min(Int(b, open[OpenCount], 0, kMaxKeys), 1);
  pipeline.queries.await(turn.queryTile);
  Started started =
      start(turn, 0, valueTile, unflatten(open.drop_front(OpenValues)));
  std::deque<Query> queries = holdQueries(context, turn.work, fragment);
  Online online(context, walk, fragment, queries, &spills);
  Values state = online.begin();
  Scores scores = awaitScores(turn, 0, online, started.scores);
  Values sums = instructions.waitForProducts(0, started.sums);
  // Without this wait, LLVM would put the rounding of the weights off, and hold
  // twice the registers till then.
  Progress first = unflatten(instructions.waitForProducts(
      0, pack(online.step(state, scores.raw, scores.masked, scores.firstKey),
              sums)));
  finish(open, [&] {
    pipeline.values.release(valueTile);
    return first.sums;
  });
  llvm::fill(first.sums, context.f.constant(walk.product->type, 0));

  Values end = emitFor(b, 1, turn.count, 1, first.flatten(),
                       [&](const Int &tile, ValueRange old) {
                         return takeTile(turn, tile, online, unflatten(old));
                       });
  pipeline.queries.release(turn.queryTile);
  Values next;
  for (const Int &part : {turn.work.group, turn.tile, turn.count})
    next.push_back(part.emit(b, b.getI32Type()));
  next.append(end);
  return next;
}

void Consumer::consume() {
  ImplicitLocOpBuilder &b = context.b;
  emitIf(b, group.equals(groups - 1), [&] { passTurn(); });
  Value word = Int(0).emit(b, b.getI32Type()),
        zero = context.f.constant(walk.product->type, 0);
  Values none(OpenValues, word);
  none.append(2 * (Merger::countCarried(walk.sweep) + fragment.features.size()),
              zero);
  none.append(context.tiles.keys / 4, word);
  // Each part works out its thread's places anew, which saves registers.
  auto [open, keyTile] = pipeline.forEachTurn(
      none, [&](const Pipeline::Turn &turn, ValueRange carried) {
        return Consumer(pipeline, &spills).walkKeys(turn, carried);
      });
  Consumer last(pipeline, &spills);
  last.finish(open, [&] {
    return instructions.waitForProducts(
        0, last.startSums(unflatten(ArrayRef(open).drop_front(OpenValues)),
                          keyTile + (2 * context.tiles.stages - 1)));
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
      channel.initialize(1, 0, context.tiles.warps);
    pipeline.notes.initialize(0, 1, context.tiles.warps + 2);
    instructions.publishBarriers();
  });
  // The barriers are set up before any thread uses them.
  gpu::BarrierOp::create(b);

  // The widest heads need every register that can be spared.
  int64_t few = context.tiles.warps > 2 * kGroupWarps     ? 32
                : pipeline.shared.values.getWidth() > 128 ? 24
                                                          : 40;
  specializeWarps(
      context, few,
      [&](const Int &warp) {
        emitIf(b, warp.equals(0), [&] { pipeline.lead(); });
        for (int64_t each : {1, 2})
          emitIf(b, warp.equals(each), [&] { pipeline.supply(each == 2); });
      },
      [&](const Int &) { Consumer(pipeline).consume(); });
}
