#include "Layout.h"

#include "../Tiled/Places.h"
#include "../Tiles/Runs.h"

using namespace mlir;
using namespace mlir::softmax;

DeepLayout::DeepLayout(const Problem &problem, const Deep &deep,
                       const TileSchedule &tiles)
    : problem(problem), deep(deep), tiles(tiles),
      stride(tiles.engine == Engine::Fma ? 32 : kPanelBytes / 2),
      turns(tiles.engine == Engine::Wgmma ? tiles.warps / kGroupWarps : 1) {
  // Short runs end together, and long ones leave few states.
  constexpr int64_t kStates = 256, kLongestRun = 32, kEnoughJobs = 8192;
  constexpr int64_t kSectionElements = 8 << 20, kManyTiles = 32;
  auto getSize = [&](unsigned dim) {
    return problem.domain.sizes[dim].assume(0, kMaxKeys);
  };
  lines = getSize(deep.lines.dim);
  columns = getSize(deep.columns.dim);
  depth = getSize(deep.depthDim);
  Int blockTiles = lines.ceilDiv(tiles.queries);
  // Sharing spares a third of the loads from L2, but may leave a block idle.
  if (tiles.engine == Engine::Wgmma)
    cluster = Int::select((blockTiles % kPieces).equals(0) |
                              (kManyTiles < blockTiles),
                          kPieces, 1);
  columnTiles = columns.ceilDiv(tiles.keys);
  steps = depth.ceilDiv(stride);
  length = max(columnTiles.ceilDiv(kStates / turns),
               blockTiles * columnTiles / kEnoughJobs);
  length = reduces() ? min(max(length, 1), kLongestRun) : 1;
  length = length.ceilDiv(turns) * turns;
  runs = columnTiles.ceilDiv(length);
  evenRuns = max(columnTiles / length, 1);
  lineTiles = lines.ceilDiv(cluster * tiles.queries);
  jobs = (lineTiles * runs).assume(0, INT32_MAX);
  section = min(max(Int(kSectionElements / tiles.queries) / max(depth, 1), 4) /
                    cluster,
                max(lineTiles, 1));
  for (Type type : listState())
    slotBytes = std::max(slotBytes, getStorageBytes(type));
}

/// Clusters that read the same columns drift apart, until each gets them from
/// DRAM and not from the L2 cache. A new launch brings them together again.
/// That gains nothing where stores pass through the cache as well.
Int DeepLayout::countBatch(const Int &clusters) const {
  // The steps pay for the launch, and the jobs even out the idle ones.
  constexpr int64_t kLeastSteps = 3072, kLeastJobs = 8;
  if (writesRows(deep.op))
    return jobs;
  return clusters * max(Int(kLeastSteps) / max(length * steps, 1), kLeastJobs);
}

Bool DeepLayout::isAligned() const {
  Bool aligned = true;
  for (const Deep::Factor &factor : {deep.lines, deep.columns}) {
    int64_t unit = kMaxAccessBytes / problem.buffers[factor.input].getBytes();
    bool isTransposed = factor.isTransposed && tiles.engine == Engine::Wgmma;
    aligned = aligned & softmax::isAligned(
                            problem, factor.input,
                            isTransposed ? factor.dim : deep.depthDim, unit);
    if (tiles.engine != Engine::Wgmma)
      aligned = aligned & (depth % unit).equals(0);
  }
  for (auto [operand, buffer] : llvm::enumerate(problem.buffers))
    if (buffer.isOutput && buffer.spansRows && tiles.engine != Engine::Fma)
      aligned = aligned & softmax::isAligned(problem, operand, deep.columns.dim,
                                             getStoreUnit(buffer, tiles.keys));
  return aligned;
}

SmallVector<Type> DeepLayout::listState() const {
  SmallVector<Type> types;
  for (const Sweep::Maximum &maximum : deep.sweep.maxima)
    types.push_back(maximum.score.getType());
  for (const Sweep::Sum &sum : deep.sweep.sums)
    types.push_back(sum.type);
  return types;
}

void DeepLayout::reserve(ImplicitLocOpBuilder &b) {
  if (reduces())
    states = reserveWorkspace(b, lines * countStates() *
                                     (slotBytes * std::ssize(listState())));
  if (deep.guessed) {
    verdicts = reserveWorkspace(b, lines);
    truths = reserveWorkspace(b, lines * sizeof(double));
  }
}

Value DeepLayout::locateState(TileContext &context, const Int &line,
                              const Int &number) const {
  return context.hardware.advance(states, context.b.getI8Type(),
                                  (line * countStates() + number) *
                                      (slotBytes * std::ssize(listState())));
}

int64_t DeepLayout::countBytes(const Deep::Factor &factor) const {
  return countTileBytes(getRows(factor), stride,
                        problem.buffers[factor.input].element);
}

SharedTile DeepLayout::getTile(TileContext &context, const Deep::Factor &factor,
                               const Int &stage) const {
  Value start = context.hardware.getLaunchedShared();
  SharedTile tile = factor.isTransposed && tiles.engine == Engine::Wgmma
                        ? SharedTile(context, start, factor.input, factor.dim,
                                     stride, getRows(factor))
                        : SharedTile(context, start, factor.input,
                                     deep.depthDim, getRows(factor), stride);
  return tile.after(stage * countStageBytes() + (factor.dim == deep.lines.dim
                                                     ? 0
                                                     : countBytes(deep.lines)));
}

Position DeepLayout::locate(const Int &line, const Int &column,
                            const Int &place) const {
  Position position(3);
  position[deep.lines.dim] = line.assume(0, INT32_MAX);
  position[deep.columns.dim] = column.assume(0, INT32_MAX);
  position[deep.depthDim] = place;
  return position;
}

Job::Job(TileContext &context, const DeepLayout &layout, const Int &number,
         const Int &rank)
    : steps(layout.steps) {
  ImplicitLocOpBuilder &b = context.b;
  Int height = layout.cluster * layout.tiles.queries;
  Int evenJobs = layout.lineTiles * layout.evenRuns;
  Bool isEven = number < evenJobs;
  Int span = (layout.section * layout.evenRuns).assume(1, INT32_MAX);
  // The short runs are one more section, which has all the lines.
  Int first = Int::select(isEven, number / span * layout.section, 0)
                  .assume(0, kMaxKeys);
  Int count = Int::select(isEven, min(layout.section, layout.lineTiles - first),
                          layout.lineTiles)
                  .assume(1, kMaxKeys);
  Int place = Int::select(isEven, number % span, number - evenJobs)
                  .assume(0, INT32_MAX);
  Int top = ((first + place % count) * height).assume(0, kMaxKeys);
  firstLine = (top + rank * layout.tiles.queries).assume(0, kMaxKeys);
  run = Int::select(isEven, place / count, layout.evenRuns).assume(0, kMaxKeys);
  firstTile = (run * layout.length).assume(0, kMaxKeys);
  tiles =
      min(layout.length, layout.columnTiles - firstTile).assume(1, kMaxKeys);

  auto inAnyLine = [&](function_ref<Bool(const Int &)> holds) {
    Value found = Bool(false).emit(b);
    for (int64_t block = 0; block < layout.cluster.getHigh(); ++block) {
      auto search = [&] {
        Bool own(b, found);
        Int first = top + block * layout.tiles.queries + context.lane;
        for (int64_t more = 0; more < layout.tiles.queries; more += kWarpSize)
          own = own | holds(min(first + more, layout.lines - 1));
        return Values{own.emit(b)};
      };
      found = emitIfElse(b, block < layout.cluster, search, found).front();
    }
    return context.instructions.inAnyLane(Bool(b, found));
  };
  if (Value isIdle = layout.deep.isIdle)
    steps = Int::select(
        inAnyLine([&](const Int &line) {
          return !Bool(b,
                       evaluateAt(context, layout.locate(line, 0)).get(isIdle));
        }),
        steps, 0);
  if (!layout.verdicts)
    return;
  auto hasFailed = [&] {
    return Values{inAnyLine([&](const Int &line) {
                    Type bit = b.getI1Type();
                    return Bool(
                        b, context.hardware.load(
                               context.hardware.advance(layout.verdicts,
                                                        b.getI8Type(), line),
                               bit));
                  }).emit(b)};
  };
  Values isDue =
      emitIfElse(b, layout.isSecondRound, hasFailed, Bool(true).emit(b));
  tiles = Int::select(Bool(b, isDue.front()), tiles, 0);
}
