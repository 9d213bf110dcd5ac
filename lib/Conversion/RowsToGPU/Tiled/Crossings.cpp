#include "Crossings.h"

#include "../../../Codegen/KeySegments.h"
#include "Places.h"

using namespace mlir;
using namespace mlir::softmax;

/// Four ends, and two sets of segments.
constexpr int64_t kEntryBytes = 32;

/// One, unless the limits differ from walk to walk.
static Int countWalks(const Plan &plan) {
  const Tiled &tiled = plan.tiled;
  bool differs = llvm::any_of(tiled.crossLimits, [&](const Limit &limit) {
    DimSet dims = plan.problem->variation.getDims(limit.comparison);
    return llvm::any_of(tiled.walkDims,
                        [&](unsigned dim) { return dims.test(dim); });
  });
  if (NeedsMaskOp segments = tiled.crossSegments)
    for (unsigned dim : tiled.walkDims)
      differs |= plan.problem->variation.getDims(segments).test(dim);
  return differs ? max(plan.walks, 1) : 1;
}

static Int countEntries(const Plan &plan) {
  return ((plan.groups * countWalks(plan)).assume(0, kMaxQueries) *
          plan.columnTiles)
      .assume(0, kMaxQueries);
}

/// Where the last tile of columns ends.
static Int getTop(const Plan &plan) {
  return plan.isOnGrid ? plan.columnTiles * plan.tiles.keys : plan.columns;
}

void softmax::reserveCrossings(ImplicitLocOpBuilder &b, Plan &plan) {
  if (!plan.tiled.crossLimits.empty())
    plan.crossings = reserveWorkspace(b, countEntries(plan) * kEntryBytes);
}

/// A warp for each tile, which are counted back.
void softmax::launchCrossings(ImplicitLocOpBuilder &b,
                              const Destination &destination,
                              const Plan &plan) {
  constexpr int64_t kWarps = 4, kThreads = kWarps * kWarpSize;
  if (!plan.crossings)
    return;
  const Tiled &tiled = plan.tiled;
  Int entries = countEntries(plan), blocks = max(entries.ceilDiv(kWarps), 1);
  gpu::GPUFuncOp kernel =
      addKernel(destination.kernels, tiled.op, "_crossings", kThreads);
  auto find = [&](TileContext &context, const Int &entry) {
    int64_t width = plan.tiles.keys;
    Int tiles = max(plan.columnTiles, 1), walks = countWalks(plan);
    Position position =
        plan.locate(entry / tiles / walks, entry / tiles % walks);
    Int first = getTop(plan) - (entry % tiles + 1) * width;
    ReachFinder finder(context, tiled.crossLimits, tiled.crossSegments,
                       plan.lines);
    for (int64_t more = 0; more < width; more += kWarpSize) {
      position[tiled.columnDim] = max(
          min(first + min(context.lane + more, width - 1), plan.columns - 1),
          0);
      Evaluator column = evaluateAt(context, position);
      finder.add(column);
    }
    Reach reach = finder.finish();
    Hardware &hardware = context.hardware;
    Value place =
        hardware.advance(plan.crossings, b.getI8Type(), entry * kEntryBytes);
    Values ends;
    for (const Int &end :
         {reach.any.begin, reach.any.end, reach.all.begin, reach.all.end})
      ends.push_back(end.emit(b, b.getI32Type()));
    hardware.store(place, joinLanes(b, ends), context.lane.equals(0));
    if (reach.live)
      hardware.store(hardware.advance(place, b.getI64Type(), 2),
                     joinLanes(b, {reach.live, reach.rough}),
                     context.lane.equals(0));
  };
  launchFlat(b, kernel, blocks, kThreads, /*sharedBytes=*/0, [&] {
    TileContext context(b, kernel, *plan.problem, plan.tiles, kThreads);
    if (destination.arch.hasClusters)
      context.hardware.awaitPredecessor();
    Int entry = context.getBlock(blocks) * kWarps + context.thread / kWarpSize;
    emitIf(b, entry < entries, [&] { find(context, entry); });
  });
}

Reach softmax::readCrossing(TileContext &context, const Plan &plan,
                            const Int &group, const Int &walk,
                            const Int &firstColumn) {
  ImplicitLocOpBuilder &b = context.b;
  Hardware &hardware = context.hardware;
  Int walks = countWalks(plan);
  Int head = (group * walks + (walks.is(1) ? 0 : walk)).assume(0, kMaxQueries);
  Int tile =
      (getTop(plan) - firstColumn - 1).assume(0, INT32_MAX) / plan.tiles.keys;
  Int entry = (head * plan.columnTiles + tile).assume(0, kMaxQueries);
  Value place =
      hardware.advance(plan.crossings, b.getI8Type(), entry * kEntryBytes);
  auto ends = llvm::map_to_vector(
      splitLanes(b, hardware.load(place, withLanes(b.getI32Type(), 4))),
      [&](Value end) { return Int(b, end, 0, kMaxKeys); });
  Values bits(2);
  if (plan.tiled.crossSegments)
    bits =
        splitLanes(b, hardware.load(hardware.advance(place, b.getI64Type(), 2),
                                    withLanes(b.getI64Type(), 2)));
  return {{ends[0], ends[1]}, {ends[2], ends[3]}, bits[0], bits[1], &b,
          plan.lines};
}

Int softmax::estimateCrossedTiles(TileContext &context, const Plan &plan) {
  ImplicitLocOpBuilder &b = context.b;
  Int tile = context.lane * plan.columnTiles / kWarpSize;
  Reach reach = readCrossing(context, plan, context.lane % max(plan.groups, 1),
                             0, getTop(plan) - (tile + 1) * plan.tiles.keys);
  Int lines = reach.any.end - reach.any.begin;
  if (reach.live)
    lines = min(lines, KeySegments(b, plan.lines).count(reach.live));
  Value sum = (max(lines, 0) / kWarpSize).emit(b, b.getI32Type());
  for (int64_t distance = 1; distance < kWarpSize; distance *= 2)
    sum =
        arith::AddIOp::create(b, sum, context.hardware.shuffle(sum, distance));
  Int mean = context.instructions.maxOverLanes({b, sum, 0, kMaxKeys});
  return mean / max(plan.lines / max(plan.columnTiles, 1), 1);
}

Route softmax::findCrossedRoute(TileContext &context, const Plan &plan,
                                const Int &group, const Int &firstLine) {
  ImplicitLocOpBuilder &b = context.b;
  Type word = b.getI32Type();
  int64_t width = plan.tiles.keys;
  auto isLive = [&](const Int &firstColumn) {
    auto visit = [&](const Int &walk, ValueRange found) {
      Reach reach = readCrossing(context, plan, group, walk, firstColumn);
      return Values{
          (Bool(b, found[0]) | reach.sees(firstLine, plan.tiles.queries))
              .emit(b)};
    };
    return Bool(
        b, emitFor(b, 0, countWalks(plan), 1, Bool(false).emit(b), visit)[0]);
  };
  // Both as maxima: the tiles from the first live one on, and up to the last.
  auto widen = [&](const Int &tile, ValueRange old) {
    Bool counts = isLive(getTop(plan) - (tile + 1) * width);
    Values next;
    for (auto [most, own] :
         llvm::zip(old, std::array{plan.columnTiles - tile, tile + 1}))
      next.push_back(max(Int(b, most, 0, kMaxKeys), Int::select(counts, own, 0))
                         .emit(b, word));
    return next;
  };
  Values found = emitFor(b, context.lane, plan.columnTiles, kWarpSize,
                         Values(2, Int(0).emit(b, word)), widen);
  auto share = [&](Value own) {
    return context.instructions.maxOverLanes({b, own, 0, kMaxKeys});
  };
  Int first = (plan.columnTiles - share(found[0])).assume(0, kMaxKeys);
  Int tiles = max(share(found[1]) - first, 0);
  return Route(b, getTop(plan) - (first * width).assume(0, kMaxKeys + width),
               tiles, width)
      .keep(context, isLive);
}
