#include "Share.h"

#include "Places.h"

using namespace mlir;
using namespace mlir::softmax;

/// The groups whose blocks take turns to start. Neighbouring tiles of lines
/// then start about four steps apart on an H100: late enough not to wait for
/// each other, and soon enough to find their columns in the L2 cache.
static Int countSection(const Plan &plan) {
  constexpr int64_t kStepsAtOnce = 528;
  if (!plan.tiled.reducesColumns)
    return 1;
  Int steps = (plan.columnTiles * plan.walks).assume(0, kMaxKeys);
  int64_t wanted = plan.tiled.limits.empty() ? kStepsAtOnce : 2 * kStepsAtOnce;
  return min(max(Int(wanted) / max(steps, 1), 1), max(plan.groups, 1));
}

Share::Share(TileContext &context, const Plan &plan, const Int &block,
             bool isOnGrid)
    : context(context), plan(plan), isOnGrid(isOnGrid) {
  const Tiled &tiled = plan.tiled;
  int64_t width = plan.tiles.keys;
  Int own = tiled.reducesColumns ? 1 : max(plan.columnTiles, 1);
  Int number = block / own, section = countSection(plan);
  Int span = (section * max(plan.lineTiles, 1)).assume(1, kMaxQueries);
  Int first = (number / span * section).assume(0, kMaxQueries);
  Int count = min(section, plan.groups - first).assume(1, kMaxQueries);
  group = (first + number % span % count).assume(0, kMaxQueries);
  lineTile = number % span / count;
  // Under a causal mask, the lines that have the most columns go first.
  if (!isOnGrid && llvm::all_of(tiled.limits, [](const Limit &limit) {
        return limit.isUpper;
      }))
    lineTile = (plan.lineTiles - 1 - lineTile).assume(0, kMaxQueries);
  firstLine = (lineTile * plan.tiles.queries).assume(0, kMaxQueries);

  columns = findColumns(lineTile);
  const KeyRange &range = columns.any;
  Int tiles;
  if (!tiled.reducesColumns) {
    end = (plan.columns - block % own * width).assume(0, kMaxKeys);
    tiles = Int::select((range.begin < end) & (end - width < range.end), 1, 0);
  } else if (isOnGrid) {
    end = range.end.ceilDiv(width) * width;
    tiles = max(range.end.ceilDiv(width) - range.begin / width, 0);
  } else {
    end = range.end;
    tiles = max(range.end - range.begin, 0).ceilDiv(width);
  }
  steps = (tiles * plan.walks).assume(0, kMaxKeys);
}

Share::Columns Share::findColumns(const Int &tile) const {
  const Int &count = plan.columns;
  if (plan.tiled.limits.empty())
    return {{0, count}, {0, count}};
  // All four ends as maxima, of which two count back from the last column.
  std::array<Int, 4> ends;
  Position position = plan.locate(group);
  for (int64_t first = 0; first < plan.tiles.queries; first += kWarpSize) {
    Int line = tile * plan.tiles.queries +
               min(context.lane + first, plan.tiles.queries - 1);
    position[plan.tiled.lineDim] =
        min(line, plan.lines - 1).assume(0, kMaxQueries);
    Evaluator row = evaluateAt(context, position);
    KeyRange own = KeyRange::find(context.b, plan.tiled.limits, row, count);
    std::array found{count - own.begin, own.end, own.begin, count - own.end};
    for (auto [most, each] : llvm::zip(ends, found))
      most = max(most, each.assume(0, kMaxKeys));
  }
  for (Int &most : ends)
    most = context.instructions.maxOverLanes(most);
  auto countBack = [&](const Int &distance) {
    return (count - distance).assume(0, kMaxKeys);
  };
  return {{countBack(ends[0]), ends[1]}, {ends[2], countBack(ends[3])}};
}

Share::Step Share::getStep(const Int &number) const {
  int64_t width = plan.tiles.keys;
  Int walks = max(plan.walks, 1);
  Step step{number % walks,
            (end - ((number / walks + 1) * width).assume(0, kMaxKeys + width))
                .assume(isOnGrid ? 0 : 1 - width, kMaxKeys)};
  step.position = plan.locate(group, step.walk);
  step.position[plan.tiled.lineDim] = firstLine;
  step.position[plan.tiled.columnDim] = step.firstColumn;
  return step;
}

Bool Share::isOnEdge(const Step &step) const {
  Bool isEdge = (step.firstColumn < columns.all.begin) |
                (columns.all.end < step.firstColumn + plan.tiles.keys);
  return isOnGrid ? isEdge | (plan.lines < firstLine + plan.tiles.queries)
                  : isEdge;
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
  return SharedTile(context, context.hardware.getLaunchedShared(), matrix.input,
                    matrix.sideDim, plan.getRows(matrix), matrix.width)
      .after(isStreamed ? stage * plan.countMatrixBytes(/*streamed=*/true) : 0)
      .after(offset);
}
