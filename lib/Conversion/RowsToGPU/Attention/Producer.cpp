#include "Producer.h"

#include "../Tiles/Patch.h"
#include "Online.h"

using namespace mlir;
using namespace mlir::softmax;

/// Of the queries, the values, the keys and the patches.
static SmallVector<Box, 3> listBoxes(const Attention &attention,
                                     const Partition &partition) {
  const Contraction &parts = attention.parts;
  std::optional<unsigned> queryDim;
  if (!partition.queryDims.empty())
    queryDim = partition.queryDims.front();
  ArrayRef<unsigned> outer = partition.groupDims;
  const TileSchedule &tiles = partition.tiles;
  SmallVector<Box, 3> boxes{
      {attention, parts.query, parts.depthDim, queryDim, outer, tiles.queries},
      {attention, parts.value, parts.featureDim, parts.keyDim, outer,
       tiles.keys},
      {attention, parts.key, parts.depthDim, parts.keyDim, outer, tiles.keys}};
  for (unsigned input : partition.patches)
    boxes.emplace_back(attention, input, parts.keyDim, queryDim, outer,
                       tiles.queries);
  return boxes;
}

Bool PersistentLaunch::isPossible(const Attention &attention,
                                  const Partition &partition) {
  Bool possible = 0 < attention.keys;
  for (const Box &box : listBoxes(attention, partition))
    possible = possible & box.isPossible();
  for (unsigned input : partition.patches)
    possible = possible &
               isAligned(attention, input, attention.parts.keyDim, kPatchUnit);
  return possible;
}

PersistentLaunch::PersistentLaunch(ImplicitLocOpBuilder &b,
                                   const Attention &attention,
                                   const Partition &partition,
                                   const Int &resident) {
  // Under a causal mask, the first and the last tile of queries together have
  // as many keys as any other such pair, so all blocks finish together.
  constexpr int64_t kLeastTilesToPair = 2;
  Int most = max(resident, 1).assume(1, UINT16_MAX);
  turnTiles =
      attention.walks.front().limits.empty()
          ? 1
          : Int::select(partition.allTiles < most * kLeastTilesToPair, 1, 2);
  groupTurns = partition.groupTiles.ceilDiv(turnTiles);
  turns = (partition.groups * groupTurns).assume(0, kMaxQueries);
  blocks = max(min(turns, most), 1);

  boxes = listBoxes(attention, partition);
  for (Box &box : boxes)
    box.emitMap(b);
}

/// The barriers follow the last stage, and those of `earlier` stages.
static Value placeBarriers(const SharedTiles &shared, const TileSchedule &tiles,
                           int64_t earlier) {
  return shared.getKeys(tiles.stages)
      .after(earlier * Channel::kStageBytes)
      .getStart();
}

Pipeline::Pipeline(AttentionContext &context,
                   const PersistentLaunch &persistentLaunch)
    : context(context), persistentLaunch(persistentLaunch), shared(context),
      queries(context, placeBarriers(shared, context.tiles, 0), 1),
      keys(context, placeBarriers(shared, context.tiles, 1),
           context.tiles.stages),
      values(context,
             placeBarriers(shared, context.tiles, 1 + context.tiles.stages),
             context.tiles.stages) {}

void Pipeline::forEachTurn(function_ref<void(const Turn &)> body) {
  ImplicitLocOpBuilder &b = context.b;
  const Partition &partition = context.partition;
  int64_t period = 2 * context.tiles.stages;
  Int block = context.getBlock(persistentLaunch.blocks);
  Int own = (persistentLaunch.turns - block)
                .assume(0, kMaxQueries)
                .ceilDiv(persistentLaunch.blocks);
  // Under a causal mask, the ragged tile is the first, which has the fewest
  // keys.
  ArrayRef<Limit> limits = context.attention.walks.front().limits;
  Int lacking = 0;
  if (llvm::any_of(limits, [](const Limit &limit) { return limit.isUpper; }))
    lacking = (partition.groupTiles * context.tiles.queries - partition.queries)
                  .assume(0, context.tiles.queries - 1);
  auto take = [&](const Int &step, ValueRange counters) {
    Int turn =
        (step / persistentLaunch.turnTiles * persistentLaunch.blocks + block)
            .assume(0, persistentLaunch.turns.getHigh() - 1);
    Int front = turn % persistentLaunch.groupTurns;
    Int back = partition.groupTiles - 1 - front;
    Bool isFirst = (step % persistentLaunch.turnTiles).equals(0);
    Int tile = Int::select(isFirst, back, front);
    auto emit = [&]() -> Values {
      Int first =
          (tile * context.tiles.queries).assume(0, kMaxQueries) - lacking;
      Turn next{{turn / persistentLaunch.groupTurns, max(first, 0),
                 min(first + context.tiles.queries, partition.queries)
                     .assume(1, kMaxQueries)}};
      next.range =
          findBlockRange(context, next.work, context.attention.walks[0]);
      next.count = countTiles(next.range, context.tiles.keys);
      next.queryTile = Int(b, counters[0], 0, 1);
      next.keyTile = Int(b, counters[1], 0, period - 1);
      body(next);
      return {
          ((next.queryTile + min(next.count, 1)) % 2).emit(b, b.getI32Type()),
          ((next.keyTile + next.count) % period).emit(b, b.getI32Type())};
    };
    // The middle one of an odd number of tiles has no partner.
    return emitIfElse(b, isFirst | (front < back), emit, counters);
  };
  Values zeros(2, Int(0).emit(b, b.getI32Type()));
  emitFor(b, 0, (own * persistentLaunch.turnTiles).assume(0, kMaxQueries), 1,
          zeros, take);
}

void Pipeline::produce() {
  const Attention &attention = context.attention;
  const Contraction &parts = attention.parts;
  forEachTurn([&](const Turn &turn) {
    Position position = context.partition.locate(
        attention.domain, turn.work.group, turn.work.firstQuery);
    auto copy = [&](ArrayRef<Box> boxes, const Channel &channel,
                    const Int &tile, ArrayRef<SharedTile> targets) {
      int64_t bytes = 0;
      for (const SharedTile &to : targets)
        bytes += to.countBytes();
      Value barrier = channel.claim(tile, bytes);
      Position own = position;
      for (auto [box, to] : llvm::zip(boxes, targets)) {
        box.copy(context, own, to, barrier);
        // A patch that cannot start with its keys is not read.
        own[parts.keyDim] = max(own[parts.keyDim], 0) / kPatchUnit * kPatchUnit;
      }
    };
    ArrayRef<Box> boxes = persistentLaunch.boxes;
    auto copyKeys = [&](const Int &tile, bool isValues) {
      position[parts.keyDim] =
          getFirstKey(turn.range, context.tiles.keys, tile);
      Int passed = turn.keyTile + tile, stage = keys.getStage(passed);
      if (isValues)
        return copy(boxes[1], values, passed, shared.getValues(stage));
      SmallVector<SharedTile> targets{shared.getKeys(stage)};
      targets.append(shared.getPatches(stage));
      copy(boxes.drop_front(2), keys, passed, targets);
    };
    // In the order of their use: the next keys come before these values.
    Bool isLeader = context.lane.equals(0);
    emitIf(context.b, isLeader & (0 < turn.count), [&] {
      copyKeys(0, false);
      copy(boxes[0], queries, turn.queryTile, shared.queries);
      emitFor(context.b, 0, turn.count, 1, [&](const Int &tile) {
        emitIf(context.b, tile + 1 < turn.count,
               [&] { copyKeys(tile + 1, false); });
        copyKeys(tile, true);
      });
    });
  });
}
