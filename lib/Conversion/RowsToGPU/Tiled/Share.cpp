#include "Share.h"

#include "../../../Codegen/KeySegments.h"
#include "Crossings.h"
#include "Places.h"

using namespace mlir;
using namespace mlir::softmax;

/// The groups whose blocks take turns to start. Neighbouring tiles of lines
/// then start about four steps apart on an H100: late enough not to wait for
/// each other, and soon enough to find their columns in the L2 cache.
Int Share::countSection(TileContext &context, const Plan &plan) {
  constexpr int64_t kStepsAtOnce = 528;
  if (!plan.tiled.reducesColumns)
    return 1;
  Int tiles = plan.tiled.limits.empty() ? plan.columnTiles
                                        : plan.columnTiles.ceilDiv(2);
  if (plan.crossings && plan.isOnGrid)
    tiles = estimateCrossedTiles(context, plan);
  Int steps = (tiles * plan.walks).assume(0, kMaxKeys);
  return min(max(Int(kStepsAtOnce) / max(steps, 1), 1), max(plan.groups, 1));
}

Share::Share(TileContext &context, const Plan &plan)
    : Share(context, plan, context.getBlock(plan.blocks),
            countSection(context, plan)) {}

Share::Share(TileContext &context, const Plan &plan, const Int &block,
             const Int &section)
    : context(context), plan(plan) {
  const Tiled &tiled = plan.tiled;
  int64_t width = plan.tiles.keys;
  Int own = tiled.reducesColumns ? 1 : max(plan.columnTiles, 1);
  Int number = block / own;
  Int span = (section * max(plan.lineTiles, 1)).assume(1, kMaxQueries);
  // The last section takes the groups that are left over. On their own, their
  // longest shares would start too late.
  Int last = max(plan.groups / section - 1, 0), mine = min(number / span, last);
  Int first = (mine * section).assume(0, kMaxQueries);
  Int count = Int::select(mine.equals(last), plan.groups - first, section)
                  .assume(1, kMaxQueries);
  Int place = (number - mine * span).assume(0, kMaxQueries);
  group = (first + place % count).assume(0, kMaxQueries);
  lineTile = place / count;
  // Under a causal mask, the lines that have the most columns go first.
  if (!plan.isOnGrid && !plan.crossings &&
      llvm::all_of(tiled.limits,
                   [](const Limit &limit) { return limit.isUpper; }))
    lineTile = (plan.lineTiles - 1 - lineTile).assume(0, kMaxQueries);
  firstLine = (lineTile * plan.tiles.queries).assume(0, kMaxQueries);

  columns = findColumns(lineTile);
  const KeyRange &range = columns.any;
  ImplicitLocOpBuilder &b = context.b;
  if (!tiled.reducesColumns) {
    Int end = (plan.columns - block % own * width).assume(0, kMaxKeys);
    route = {b, end,
             Int::select((range.begin < end) & (end - width < range.end), 1, 0),
             width};
  } else if (plan.crossings) {
    route = findCrossedRoute(context, plan, group, firstLine);
    // Its tiles are not cut to the range.
    columns.any = {0, plan.columns};
  } else if (plan.isOnGrid) {
    Int tiles = range.end.ceilDiv(width);
    route = {b, tiles * width, max(tiles - range.begin / width, 0), width};
  } else {
    route = Route::over(context, columns, width);
  }
  steps = (route.count * plan.walks).assume(0, kMaxKeys);
}

Reach Share::findColumns(const Int &tile) const {
  ReachFinder finder(context, plan.tiled.limits, plan.tiled.segments,
                     plan.columns);
  Position position = plan.locate(group);
  for (int64_t first = 0; first < plan.tiles.queries; first += kWarpSize) {
    Int line = tile * plan.tiles.queries +
               min(context.lane + first, plan.tiles.queries - 1);
    position[plan.tiled.lineDim] =
        min(line, plan.lines - 1).assume(0, kMaxQueries);
    Evaluator row = evaluateAt(context, position);
    finder.add(row);
  }
  return finder.finish();
}

Share::Step Share::getStep(const Int &number) const {
  Int walks = max(plan.walks, 1);
  Step step{number % walks,
            route.getFirst(number / walks)
                .assume(plan.isOnGrid ? 0 : 1 - plan.tiles.keys, kMaxKeys)};
  step.position = plan.locate(group, step.walk);
  step.position[plan.tiled.lineDim] = firstLine;
  step.position[plan.tiled.columnDim] = step.firstColumn;
  return step;
}

Share::Look Share::look(const Step &step) const {
  int64_t lines = plan.tiles.queries;
  Look look{columns.isOnEdge(step.firstColumn, plan.tiles.keys),
            columns.needsMask(step.firstColumn, plan.tiles.keys)};
  if (plan.isOnGrid)
    look.isOnEdge = look.isOnEdge | (plan.lines < firstLine + lines);
  if (!plan.crossings)
    return look;
  // A vote tells ptxas that all lanes agree.
  Instructions &instructions = context.instructions;
  Reach reach = readCrossing(context, plan, group, step.walk, step.firstColumn);
  look.isOnEdge =
      instructions.inAnyLane(look.isOnEdge | reach.isOnEdge(firstLine, lines));
  if (reach.rough)
    look.needsMask = instructions.inAnyLane(reach.needsMask(firstLine, lines));
  return look;
}

Share::Queue Share::findQueue(const Step &step, const KeyRange &before) const {
  int64_t lines = plan.tiles.queries;
  if (!plan.crossings) {
    Bool follows = (before.begin < step.firstColumn + plan.tiles.keys) &
                   (step.firstColumn < before.end);
    return {true, Int::select(follows, lineTile - 1, -1)};
  }
  Reach reach = readCrossing(context, plan, group, step.walk, step.firstColumn);
  Int last =
      reach.live
          ? KeySegments(context.b, plan.lines).findLast(reach.live, firstLine)
          : firstLine - 1;
  return {reach.sees(firstLine, lines),
          Int::select(reach.any.begin <= last, max(last, 0) / lines, -1)};
}

/// The tiles that stay come first, and then the stages.
SharedTile Share::getTile(const Tiled::Matrix &matrix, const Int &stage) const {
  bool isStreamed = plan.isStreamed(matrix);
  int64_t offset = isStreamed ? plan.countMatrixBytes(/*streamed=*/false) : 0;
  for (const Tiled::Matrix &earlier : plan.matrices) {
    if (earlier == matrix)
      break;
    if (plan.isStreamed(earlier) == isStreamed)
      offset +=
          countTileBytes(plan.getRows(earlier), earlier.width, earlier.element);
  }
  Int start = isStreamed
                  ? stage * plan.countMatrixBytes(/*streamed=*/true) + offset
                  : offset;
  if (spare && spare->input == matrix.input)
    start = Int::select(spare->isTaken, spare->offset, start);
  return SharedTile(context, context.hardware.getLaunchedShared(), matrix.input,
                    matrix.sideDim, plan.getRows(matrix), matrix.width)
      .after(start);
}
