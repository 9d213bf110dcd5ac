#include "Reach.h"

#include "../../../Codegen/KeySegments.h"

using namespace mlir;
using namespace mlir::softmax;

Bool Reach::sees(const Int &first, int64_t count) const {
  Bool isInRange = (any.begin < first + count) & (first < any.end);
  if (!live)
    return isInRange;
  return isInRange &
         KeySegments(*b, keys).meets(live, first, first + (count - 1));
}

Bool Reach::isOnEdge(const Int &first, int64_t count) const {
  return (first < all.begin) | (all.end < first + count);
}

Bool Reach::needsMask(const Int &first, int64_t count) const {
  return rough ? KeySegments(*b, keys).meets(rough, first, first + (count - 1))
               : true;
}

ReachFinder::ReachFinder(TileContext &context, ArrayRef<Limit> limits,
                         NeedsMaskOp segments, const Int &keys)
    : context(context), limits(limits), segments(segments), keys(keys) {
  if (segments)
    live = rough = Int(0).emit(context.b);
}

KeyRange ReachFinder::add(Evaluator &query) {
  ImplicitLocOpBuilder &b = context.b;
  KeyRange own = KeyRange::find(b, limits, query, keys);
  Bool counts = own.begin < own.end;
  anyBack = max(anyBack, Int::select(counts, keys - own.begin, 0));
  anyEnd = max(anyEnd, Int::select(counts, own.end, 0));
  allBegin = max(allBegin, own.begin);
  allBack = max(allBack, keys - own.end);
  if (segments) {
    live = arith::OrIOp::create(b, live, query.get(segments.getLive()));
    rough = arith::OrIOp::create(b, rough, query.get(segments.getRough()));
  }
  return own;
}

Reach ReachFinder::finish() const {
  Instructions &instructions = context.instructions;
  Reach reach{{0, keys}, {0, keys}, nullptr, nullptr, &context.b, keys};
  auto countBack = [&](const Int &distance) {
    return (keys - instructions.maxOverLanes(distance))
        .assume(0, keys.getHigh());
  };
  auto isUpper = [](const Limit &limit) { return limit.isUpper; };
  if (!limits.empty())
    reach.any.end = instructions.maxOverLanes(anyEnd);
  if (llvm::any_of(limits, isUpper))
    reach.all.end = countBack(allBack);
  if (!llvm::all_of(limits, isUpper)) {
    reach.any.begin = min(countBack(anyBack), reach.any.end);
    reach.all.begin = instructions.maxOverLanes(allBegin);
  }
  if (segments) {
    reach.live = instructions.joinOverLanes(live);
    reach.rough = instructions.joinOverLanes(rough);
  }
  return reach;
}

Route::Route(ImplicitLocOpBuilder &b, const Int &end, const Int &tiles,
             int64_t width, Value live)
    : count(live ? KeySegments(b, tiles, 1).count(live) : tiles), live(live),
      b(&b), end(end), tiles(tiles), width(width) {}

Route Route::over(ImplicitLocOpBuilder &b, const KeyRange &range, int64_t width,
                  Value live) {
  return {b, range.end,
          (range.end - range.begin).assume(0, kMaxKeys).ceilDiv(width), width,
          live};
}

Route Route::over(TileContext &context, const Reach &reach, int64_t width) {
  Route whole = over(context.b, reach.any, width);
  if (!reach.live)
    return whole;
  return whole.keep(context,
                    [&](const Int &first) { return reach.sees(first, width); });
}

Route Route::keep(TileContext &context,
                  function_ref<Bool(const Int &)> isLive) const {
  KeySegments runs(*b, tiles, 1);
  Value none = Int(0).emit(*b);
  auto visit = [&](const Int &tile, ValueRange found) {
    Value counts = isLive(getFirstOfAll(tile)).emit(*b);
    return Values{arith::OrIOp::create(
        *b, found[0], context.f.select(counts, runs.span(tile, tile), none))};
  };
  Values found = emitFor(*b, context.lane, tiles, kWarpSize, none, visit);
  return {*b, end, tiles, width, context.instructions.joinOverLanes(found[0])};
}

Int Route::getFirstOfAll(const Int &tile) const {
  return (end - ((tile + 1) * width).assume(0, kMaxKeys + width))
      .assume(-width, kMaxKeys);
}

Int Route::getFirst(const Int &number) const {
  if (!live)
    return getFirstOfAll(number);
  Type word = b->getI32Type();
  auto find = [&] {
    return Values{KeySegments(*b, tiles, 1).find(live, number).emit(*b, word)};
  };
  Values found = emitIfElse(*b, count < tiles, find, number.emit(*b, word));
  return getFirstOfAll({*b, found[0], 0, kMaxKeys});
}
