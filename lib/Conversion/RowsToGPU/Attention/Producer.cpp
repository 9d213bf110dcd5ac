#include "Producer.h"

#include "Online.h"
#include "mlir/Dialect/LLVMIR/LLVMDialect.h"

using namespace mlir;
using namespace mlir::softmax;

/// The 16-bit elements in a row of a panel.
constexpr int64_t kPanelWidth = kPanelBytes / 2;
constexpr int64_t kBarrierBytes = 8;

/// The dimensions of a tensor map after the contiguous one, with nothing for a
/// query that stands alone.
static SmallVector<std::optional<unsigned>>
getMapDims(const Attention &attention, const Partition &partition,
           unsigned input) {
  SmallVector<std::optional<unsigned>> dims(1);
  if (input != attention.parts.query)
    dims[0] = attention.parts.keyDim;
  else if (!partition.queryDims.empty())
    dims[0] = partition.queryDims.front();
  for (unsigned dim : llvm::reverse(partition.groupDims))
    if (attention.buffers[input].span.test(dim))
      dims.emplace_back(dim);
  return dims;
}

Bool PersistentLaunch::isPossible(const Attention &attention,
                                  const Partition &partition) {
  constexpr size_t kMaxRank = 5;
  constexpr int64_t kMaxStride = int64_t{1} << 38;
  const Contraction &parts = attention.parts;
  Bool possible = 0 < attention.keys;
  for (unsigned input : {parts.query, parts.key, parts.value}) {
    const Buffer &buffer = attention.buffers[input];
    auto dims = getMapDims(attention, partition, input);
    if (buffer.constant || dims.size() >= kMaxRank)
      return false;
    for (std::optional<unsigned> dim : dims) {
      if (!dim)
        continue;
      Bool irrelevant = attention.domain.sizes[*dim].equals(1);
      Bool isForward = 0 < buffer.strides[*dim];
      possible = possible & (irrelevant |
                             (isForward & (buffer.strides[*dim] < kMaxStride)));
    }
  }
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

  const Contraction &parts = attention.parts;
  for (unsigned input : {parts.query, parts.key, parts.value}) {
    const Buffer &buffer = attention.buffers[input];
    Values sizes{
        Int(input == parts.value ? parts.features : parts.depth).emit(b)};
    Values strides;
    for (std::optional<unsigned> dim :
         getMapDims(attention, partition, input)) {
      Int size = dim ? attention.domain.sizes[*dim] : 1;
      Int stride = dim ? buffer.strides[*dim] * buffer.getBytes() : 0;
      sizes.push_back(size.emit(b));
      strides.push_back(
          Int::select(size.equals(1), kMaxAccessBytes, stride).emit(b));
    }
    maps.push_back(TensorMapOp::create(
        b, LLVM::LLVMPointerType::get(b.getContext()), buffer.address.emit(b),
        sizes, strides,
        input == parts.query ? partition.tiles.queries : partition.tiles.keys));
  }
}

Value Channel::getBarrier(const Int &tile, bool isFull) const {
  return context.hardware.advance(barriers, context.b.getI64Type(),
                                  getStage(tile) + (isFull ? 0 : stages));
}

void Channel::initialize() const {
  for (int64_t stage = 0; stage < stages; ++stage) {
    context.instructions.initBarrier(getBarrier(stage, true), 1);
    context.instructions.initBarrier(getBarrier(stage, false),
                                     context.tiles.warps);
  }
}

/// A new barrier counts as just past a phase of parity 1, so it starts empty.
Value Channel::claim(const Int &tile, int64_t bytes) const {
  context.instructions.waitForPhase(getBarrier(tile, false),
                                    1 - tile / stages % 2);
  Value full = getBarrier(tile, true);
  context.instructions.announce(full, bytes);
  return full;
}

void Channel::await(const Int &tile) const {
  context.instructions.waitForPhase(getBarrier(tile, true), tile / stages % 2);
}

void Channel::release(const Int &tile) const {
  Value empty = getBarrier(tile, false);
  emitIf(context.b, context.lane.equals(0),
         [&] { context.instructions.arrive(empty); });
}

/// The barriers follow the last stage, and those of `earlier` stages.
static Value placeBarriers(const SharedTiles &shared, const TileSchedule &tiles,
                           int64_t earlier) {
  return shared.getKeys(tiles.stages)
      .after(2 * earlier * kBarrierBytes)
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
  auto take = [&](const Int &step, ValueRange counters) {
    Int turn =
        (step / persistentLaunch.turnTiles * persistentLaunch.blocks + block)
            .assume(0, persistentLaunch.turns.getHigh() - 1);
    Int front = turn % persistentLaunch.groupTurns;
    Int back = partition.groupTiles - 1 - front;
    Bool isFirst = (step % persistentLaunch.turnTiles).equals(0);
    Int tile = Int::select(isFirst, back, front);
    auto emit = [&]() -> Values {
      Turn next{{turn / persistentLaunch.groupTurns,
                 (tile * context.tiles.queries).assume(0, kMaxQueries)}};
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
    auto copy = [&](unsigned number, const Channel &channel, const Int &tile,
                    const SharedTile &to) {
      unsigned input = std::array{parts.query, parts.key, parts.value}[number];
      SmallVector<Int> coordinates(1);
      for (std::optional<unsigned> dim :
           getMapDims(attention, context.partition, input))
        coordinates.push_back(dim ? position[*dim] : 0);
      Value barrier = channel.claim(tile, to.countBytes());
      for (int64_t column = 0;
           column < (number == 2 ? parts.features : parts.depth);
           column += kPanelWidth) {
        coordinates[0] = column;
        context.instructions.copyBox(to.locate(0, 0, 0, 2 * column),
                                     persistentLaunch.maps[number], coordinates,
                                     barrier);
      }
    };
    auto copyKeys = [&](const Int &tile, bool isValues) {
      position[parts.keyDim] =
          getFirstKey(turn.range, context.tiles.keys, tile);
      Int passed = turn.keyTile + tile, stage = keys.getStage(passed);
      if (isValues)
        copy(2, values, passed, shared.getValues(stage));
      else
        copy(1, keys, passed, shared.getKeys(stage));
    };
    // In the order of their use: the next keys come before these values.
    Bool isLeader = context.lane.equals(0);
    emitIf(context.b, isLeader & (0 < turn.count), [&] {
      copyKeys(0, false);
      copy(0, queries, turn.queryTile, shared.queries);
      emitFor(context.b, 0, turn.count, 1, [&](const Int &tile) {
        emitIf(context.b, tile + 1 < turn.count,
               [&] { copyKeys(tile + 1, false); });
        copyKeys(tile, true);
      });
    });
  });
}
