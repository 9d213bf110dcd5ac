#include "Producer.h"

#include "../Tiles/Patch.h"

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
                                   const Int &resident)
    : turns(attention, partition, resident),
      boxes(listBoxes(attention, partition)) {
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
      notes(context, placeBarriers(shared, context.tiles, 2), 1,
            Channel::Readers::Threads),
      queries(context, placeBarriers(shared, context.tiles, 3),
              context.partition.queryStages),
      keys(context, placeBarriers(shared, context.tiles, 5),
           context.tiles.stages,
           context.partition.patches.empty() ? Channel::Readers::Units
                                             : Channel::Readers::Threads),
      values(context,
             placeBarriers(shared, context.tiles, 5 + context.tiles.stages),
             context.tiles.stages),
      note(placeBarriers(shared, context.tiles, 0)) {}

/// Under a causal mask, the ragged tile is the first, which has the fewest
/// keys.
Work Pipeline::getWork(const Int &group, const Int &tile) const {
  const Partition &partition = context.partition;
  int64_t size = context.tiles.queries;
  Int first = (tile * size).assume(0, kMaxQueries);
  if (llvm::any_of(context.attention.walks.front().limits,
                   [](const Limit &limit) { return limit.isUpper; }))
    first =
        first -
        (partition.groupTiles * size - partition.queries).assume(0, size - 1);
  return {group, max(first, 0),
          min(first + size, partition.queries).assume(1, kMaxQueries)};
}

Value Pipeline::getLiveNote() const {
  return context.hardware.advance(note, context.b.getI32Type(), 4);
}

std::pair<Values, Int>
Pipeline::forEachTurn(ValueRange carried,
                      function_ref<Values(const Turn &, ValueRange)> body) {
  ImplicitLocOpBuilder &b = context.b;
  const Partition &partition = context.partition;
  ArrayRef<Limit> limits = context.attention.walks.front().limits;
  Type word = b.getI32Type();
  int64_t period = 2 * context.tiles.stages;
  enum : uint8_t { Group, Tile, Begin, End, Live, QueryTile, KeyTile, Carried };
  Values start(Carried, Int(0).emit(b, word));
  start[Live] = Int(0).emit(b);
  llvm::append_range(start, carried);

  auto read = [&](Values &all) {
    Int number(b, all[QueryTile], 0, 3);
    notes.await(number);
    Values words =
        splitLanes(b, context.hardware.load(note, withLanes(word, 4)));
    for (auto [own, each] : llvm::zip(all, words))
      own = context.instructions.maxOverLanes({b, each, 0, INT32_MAX})
                .emit(b, word);
    if (context.attention.segments)
      all[Live] = context.instructions.joinOverLanes(
          context.hardware.load(getLiveNote(), b.getI64Type()));
    notes.release(number);
    return Int(b, all[Group], 0, INT32_MAX) < partition.groups;
  };
  auto take = [&](ValueRange all) {
    KeyRange range{0, context.attention.keys};
    if (!limits.empty())
      range.end = {b, all[End], 0, range.end.getHigh()};
    if (!llvm::all_of(limits, [](const Limit &each) { return each.isUpper; }))
      range.begin = {b, all[Begin], 0, range.end.getHigh()};
    Int tile(b, all[Tile], 0, partition.groupTiles.getHigh() - 1);
    Turn turn{tile,
              getWork({b, all[Group], 0, partition.groups.getHigh() - 1}, tile),
              Route::over(b, range, context.tiles.keys,
                          context.attention.segments ? all[Live] : nullptr)};
    turn.count = max(turn.route.count, 1);
    turn.queryTile = {b, all[QueryTile], 0, 3};
    turn.keyTile = {b, all[KeyTile], 0, period - 1};
    Values next = all.take_front(Carried);
    next.append(body(turn, all.drop_front(Carried)));
    next[QueryTile] = ((turn.queryTile + 1) % 4).emit(b, word);
    next[KeyTile] = ((turn.keyTile + turn.count) % period).emit(b, word);
    return next;
  };
  Values end = emitWhile(b, start, read, take);
  return {Values(ArrayRef(end).drop_front(Carried)),
          Int(b, end[KeyTile], 0, period - 1)};
}

void Pipeline::copy(ArrayRef<Box> boxes, Position position,
                    const Channel &channel, const Int &tile,
                    ArrayRef<SharedTile> targets) {
  int64_t bytes = 0;
  for (const SharedTile &to : targets)
    bytes += to.countBytes();
  Value barrier = channel.claim(tile, bytes);
  Int &key = position[context.attention.parts.keyDim];
  for (auto [box, to] : llvm::zip(boxes, targets)) {
    box.copy(context, position, to, barrier);
    // A patch that cannot start with its keys is not read.
    key = max(key, 0) / kPatchUnit * kPatchUnit;
  }
}

void Pipeline::lead() {
  ImplicitLocOpBuilder &b = context.b;
  Type word = b.getI32Type();
  auto getNumber = [&](ValueRange carried) { return Int(b, carried[0], 0, 3); };
  auto write = [&](const Int &number, ArrayRef<Int> parts, Value live) {
    auto words = llvm::map_to_vector(
        parts, [&](const Int &part) { return part.emit(b, word); });
    context.hardware.store(note, joinLanes(b, words), context.lane.equals(0));
    if (context.attention.segments)
      context.hardware.store(getLiveNote(), live, context.lane.equals(0));
    notes.publish(number);
  };
  auto take = [&](const Int &group, const Int &tile, ValueRange carried) {
    Int number = getNumber(carried);
    Work work = getWork(group, tile);
    Reach reach = findReach(context, work, context.attention.walks[0]);
    write(number, {group, tile, reach.any.begin, reach.any.end},
          Route::over(context, reach, context.tiles.keys).live);
    emitIf(b, context.lane.equals(0), [&] {
      copy(persistentLaunch.boxes[0],
           context.partition.locate(context.attention.domain, group,
                                    work.firstQuery),
           queries, number, shared.getQueries(queries.getStage(number)));
    });
    context.instructions.syncWarp();
    return Values{((number + 1) % 4).emit(b, word)};
  };
  Values end = persistentLaunch.turns.forEach(
      context, Int(0).emit(b, word),
      [&](ValueRange carried) { notes.awaitEmpty(getNumber(carried)); }, take);
  write(getNumber(end), {INT32_MAX, 0, 0, 0}, Int(0).emit(b));
}

void Pipeline::supply(bool isValues) {
  ArrayRef<Box> boxes = persistentLaunch.boxes;
  forEachTurn({}, [&](const Turn &turn, ValueRange) {
    Position position = context.partition.locate(
        context.attention.domain, turn.work.group, turn.work.firstQuery);
    auto copyTile = [&](const Int &tile) {
      position[context.attention.parts.keyDim] = turn.route.getFirst(tile);
      Int passed = turn.keyTile + tile, stage = keys.getStage(passed);
      if (isValues)
        return copy(boxes[1], position, values, passed,
                    shared.getValues(stage));
      SmallVector<SharedTile> targets{shared.getKeys(stage)};
      targets.append(shared.getPatches(stage));
      copy(boxes.drop_front(2), position, keys, passed, targets);
    };
    emitIf(context.b, context.lane.equals(0),
           [&] { emitFor(context.b, 0, turn.count, 1, copyTile); });
    context.instructions.syncWarp();
    return Values();
  });
}
