#include "Turns.h"

#include "../../../Codegen/KeyRange.h"

using namespace mlir;
using namespace mlir::softmax;

bool Turns::areDrawn(const Attention &attention, const Partition &partition) {
  if (partition.tiles.engine != Engine::Wgmma || partition.queryDims.empty())
    return false;
  return llvm::any_of(listLoads(attention.walks.front().limits),
                      [&](Value input) {
                        return attention.variation.getDims(input).test(
                            partition.queryDims.front());
                      });
}

Turns::Turns(const Attention &attention, const Partition &partition,
             const Int &resident)
    : blocks(max(min(partition.allTiles, resident), 1).assume(1, UINT16_MAX)),
      partition(partition), isEven(attention.walks.front().limits.empty()),
      count(partition.allTiles) {
  if (isEven)
    return;
  groupPairs = max(partition.groupTiles.ceilDiv(2), 1);
  Int pairs = (partition.groups * groupPairs).assume(0, kMaxQueries);
  paired = Int::select(1 < partition.groupTiles,
                       max(pairs / blocks - 1, 0) * blocks, 0)
               .assume(0, kMaxQueries);
  lastGroups = max(partition.groups - paired / groupPairs, 1);
  count = (2 * paired + lastGroups * partition.groupTiles)
              .assume(0, INT32_MAX - 2 * UINT16_MAX);
}

Turns::Place Turns::locate(const Int &number) const {
  Int tiles = max(partition.groupTiles, 1);
  if (isEven)
    return {number / tiles, tiles - 1 - number % tiles, true};
  Int round = number / blocks;
  Int pair = (round / 2 * blocks + number % blocks).assume(0, kMaxQueries);
  Int front = pair % groupPairs, back = tiles - 1 - front;
  Bool isFirst = (round % 2).equals(0);
  // The middle one of an odd number of tiles has no partner.
  Place early{pair / groupPairs, Int::select(isFirst, back, front),
              isFirst | (front < back)};

  Int rest = max(number - 2 * paired, 0), rank = rest / lastGroups;
  Bool isTaken = (rest % lastGroups).equals(0) &
                 (min(rank, tiles - 1 - rank) < paired % groupPairs);
  Place late{paired / groupPairs + rest % lastGroups, tiles - 1 - rank,
             !isTaken};
  Bool isEarly = number < 2 * paired;
  return {Int::select(isEarly, early.group, late.group),
          Int::select(isEarly, early.tile, late.tile),
          (isEarly & early.exists) | ((!isEarly) & late.exists)};
}

Values Turns::forEach(
    AttentionContext &context, ValueRange carried,
    function_ref<void(ValueRange)> awaitNeed,
    function_ref<Values(const Int &, const Int &, ValueRange)> body) const {
  ImplicitLocOpBuilder &b = context.b;
  Type word = b.getI32Type();
  auto choose = [&](const Int &round) -> Int {
    if (partition.counter) {
      auto draw = [&] {
        return Values{
            context.instructions.take(partition.counter).emit(b, word)};
      };
      Values drawn =
          emitIfElse(b, context.lane.equals(0), draw, Int(0).emit(b, word));
      return context.instructions.maxOverLanes({b, drawn[0], 0, INT32_MAX});
    }
    Int block = context.getBlock(blocks);
    Int first = (round * blocks).assume(0, INT32_MAX - UINT16_MAX);
    Bool goesBack = (2 * paired <= first) & (round % 2).equals(1);
    return first + Int::select(goesBack & !isEven, blocks - 1 - block, block)
                       .assume(0, UINT16_MAX);
  };
  // The round and the number of a turn come last.
  Values start = carried;
  start.append(2, Int(0).emit(b, word));
  auto getRound = [&](ValueRange all) {
    return Int(b, all[carried.size()], 0, kMaxQueries);
  };
  auto next = [&](Values &all) {
    awaitNeed(ArrayRef(all).drop_back(2));
    Int number = choose(getRound(all));
    all.back() = number.emit(b, word);
    return number < count;
  };
  auto take = [&](ValueRange all) {
    Place place = locate({b, all.back(), 0, INT32_MAX});
    Values own = emitIfElse(
        b, place.exists,
        [&] {
          return body(place.group.assume(0, partition.groups.getHigh() - 1),
                      place.tile.assume(0, partition.groupTiles.getHigh() - 1),
                      all.drop_back(2));
        },
        all.drop_back(2));
    own.append(2, (getRound(all) + 1).emit(b, word));
    return own;
  };
  return Values(ArrayRef(emitWhile(b, start, next, take)).drop_back(2));
}
