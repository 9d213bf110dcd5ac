#include "Plan.h"

#include "../../../Codegen/KeyRange.h"
#include "../Tiles/Channel.h"
#include "../Tiles/Patch.h"
#include "../Tiles/Runs.h"

using namespace mlir;
using namespace mlir::softmax;

/// What sums may take of a thread's registers, and what they and a tile of
/// scores may.
constexpr int64_t kSumRegisters = 128, kTileRegisters = 192;

static SmallVector<BlockArgument> listInputs(const Tiled &tiled) {
  SmallVector<BlockArgument> inputs;
  for (Value source : tiled.listSources())
    if (auto input = dyn_cast<BlockArgument>(source))
      inputs.push_back(input);
  return inputs;
}

/// Null unless each tile's rows of `input` can start on a chunk.
static std::optional<Tiled::Matrix> describePatch(const Tiled &tiled,
                                                  const TileSchedule &tiles,
                                                  BlockArgument input) {
  AffineMap map = RowsOp(tiled.op).getMap(input.getArgNumber());
  if (input.getType().getIntOrFloatBitWidth() != 16 ||
      !map.isFunctionOfDim(tiled.lineDim) ||
      !map.isFunctionOfDim(tiled.columnDim))
    return std::nullopt;
  AffineExpr last = map.getResults().back();
  if (last.isFunctionOfDim(tiled.lineDim))
    return Tiled::Matrix{input.getArgNumber(), tiled.columnDim, tiled.lineDim,
                         tiles.queries, input.getType()};
  if (last.isFunctionOfDim(tiled.columnDim) &&
      (!tiled.reducesColumns || tiled.limits.empty()))
    return Tiled::Matrix{input.getArgNumber(), tiled.lineDim, tiled.columnDim,
                         tiles.keys, input.getType()};
  return std::nullopt;
}

Plan::Plan(const Problem &problem, Tiled part, const TileSchedule &tiles,
           bool hasPatches)
    : problem(&problem), tiled(std::move(part)), tiles(tiles),
      hasPatches(hasPatches), matrices(tiled.listMatrices()) {
  for (BlockArgument input :
       hasPatches ? listInputs(tiled) : SmallVector<BlockArgument>())
    if (std::optional<Tiled::Matrix> patch = describePatch(tiled, tiles, input))
      matrices.push_back(*patch);
  fold = Fold::match(tiled, listStaged(tiled.columnDim));
  orderForReuse(problem, tiled.groupDims, tiled.lineDim, tiled.columnDim);
  auto count = [&](ArrayRef<unsigned> dims) {
    Int product = 1;
    for (unsigned dim : dims)
      product = (product * problem.domain.sizes[dim]).assume(0, kMaxKeys);
    return product;
  };
  groups = count(tiled.groupDims);
  walks = count(tiled.walkDims);
  lines = count(tiled.lineDim);
  columns = count(tiled.columnDim);
  lineTiles = lines.ceilDiv(tiles.queries);
  columnTiles = columns.ceilDiv(tiles.keys);
  blocks = (groups * lineTiles).assume(0, kMaxQueries) *
           (tiled.reducesColumns ? 1 : columnTiles);
}

const Tiled::Matrix *Plan::findPatch(Value input) const {
  const auto *found = llvm::find_if(matrices, [&](const Tiled::Matrix &matrix) {
    return matrix.input == cast<BlockArgument>(input).getArgNumber();
  });
  return found == matrices.end() ? nullptr : found;
}

bool Plan::isStreamed(const Tiled::Matrix &matrix) const {
  return problem->buffers[matrix.input].span.anyCommon(
             RowsOp(tiled.op).getReducedDims()) ||
         (matrix.dim == tiled.columnDim && matrix.sideDim != tiled.lineDim);
}

int64_t Plan::countMatrixBytes(bool streamed) const {
  int64_t bytes = 0;
  for (const Tiled::Matrix &matrix : matrices)
    if (isStreamed(matrix) == streamed)
      bytes += countTileBytes(getRows(matrix), matrix.width, matrix.element);
  return bytes;
}

SmallVector<BlockArgument> Plan::listStaged(unsigned dim) const {
  return llvm::filter_to_vector(listInputs(tiled), [&](Value input) {
    DimSet dims = problem->variation.getDims(input);
    return tiles.engine == Engine::Wgmma &&
           input.getType().getIntOrFloatBitWidth() == 32 && dims.test(dim) &&
           !dims.test(tiled.lineDim + tiled.columnDim - dim) &&
           (dim == tiled.columnDim || problem->variation.variesInRow(input));
  });
}

int64_t Plan::locateStaged(Value input) const {
  int64_t place = 0;
  for (unsigned dim : {tiled.columnDim, tiled.lineDim})
    for (Value each : listStaged(dim)) {
      if (each == input)
        return place;
      place += dim == tiled.lineDim ? tiles.queries : tiles.keys;
    }
  return place;
}

Plan::Notes Plan::locateNotes() const {
  int64_t offsets = locateStaged(nullptr),
          begins = offsets + (fold ? tiles.keys : 0),
          each = tiled.crossLimits.empty() ? 0 : tiles.keys;
  return {offsets, begins, begins + each, begins + 2 * each};
}

int64_t Plan::countStagedBytes() const {
  return locateStaged(nullptr) ? locateNotes().look * 4 + kMaxAccessBytes : 0;
}

SmallVector<BlockArgument> Plan::listLoaded() const {
  return llvm::filter_to_vector(listInputs(tiled), [&](Value input) {
    return problem->variation.getDims(input).test(tiled.columnDim) &&
           !findPatch(input) &&
           !llvm::is_contained(listStaged(tiled.columnDim), input);
  });
}

int64_t Plan::countSharedBytes() const {
  int64_t stage = countMatrixBytes(/*streamed=*/true);
  int64_t fixed = countMatrixBytes(/*streamed=*/false);
  if (tiles.engine == Engine::Wgmma) {
    stage += countStagedBytes() + Channel::kStageBytes;
    fixed += Channel::kStageBytes;
  }
  return fixed + tiles.stages * stage;
}

Bool Plan::isAligned() const {
  Bool aligned = true;
  for (const Tiled::Matrix &matrix : matrices) {
    int64_t unit = kMaxAccessBytes / getStorageBytes(matrix.element);
    // Tiles are counted back from the last column.
    Int length = matrix.sideDim == tiled.columnDim ? columns : matrix.width;
    aligned = aligned & (length % unit).equals(0) &
              softmax::isAligned(*problem, matrix.input, matrix.sideDim, unit);
  }
  for (const Tiled::Sum &sum : tiled.sums)
    for (unsigned output : sum.outputs) {
      const Buffer &buffer = problem->buffers[output];
      if (sum.factor) {
        aligned = aligned &
                  softmax::isAligned(*problem, output, sum.factor->sideDim,
                                     getStoreUnit(buffer, sum.factor->width));
      } else if (hasPatches && !tiled.reducesColumns) {
        int64_t unit = getStoreUnit(buffer, columns);
        aligned = aligned & (columns % unit).equals(0) &
                  softmax::isAligned(*problem, output, tiled.columnDim, unit);
      }
    }
  return aligned;
}

Position Plan::locate(const Int &group, const Int &walk) const {
  Domain domain = problem->domain;
  for (Int &size : domain.sizes)
    size = size.assume(0, kMaxKeys);
  Position position(domain.sizes.size());
  auto isLong = [&](unsigned dim) { return !domain.sizes[dim].is(1); };
  domain.delinearize(group, llvm::filter_to_vector(tiled.groupDims, isLong),
                     position);
  domain.delinearize(walk, llvm::filter_to_vector(tiled.walkDims, isLong),
                     position);
  for (Int &coordinate : position)
    coordinate = coordinate.assume(0, kMaxKeys);
  return position;
}

/// On tensor cores, for a thread's two lines.
static int64_t countSumRegisters(const Tiled &tiled, int64_t columns) {
  int64_t count = 0;
  for (const Tiled::Sum &sum : tiled.sums)
    count += sum.factor ? llvm::divideCeilSigned(sum.factor->width, 64) * 32
             : tiled.reducesColumns ? 0
                                    : columns / 2;
  return count;
}

SmallVector<Tiled, 1> softmax::splitSums(const Tiled &tiled) {
  SmallVector<Tiled, 1> parts;
  for (ArrayRef<Tiled::Sum> rest = tiled.sums; !rest.empty();) {
    size_t count = rest.size();
    while (count > 1 && countSumRegisters(tiled.keep(rest.take_front(count)),
                                          64) > kSumRegisters)
      --count;
    parts.push_back(tiled.keep(rest.take_front(count)));
    rest = rest.drop_front(count);
  }
  return parts;
}

/// What a thread's sums and scores take.
static int64_t countRegisters(const Plan &plan) {
  const Tiled &tiled = plan.tiled;
  const TileSchedule &tiles = plan.tiles;
  // Without a producer, threads also hold addresses and what is per column.
  int64_t perScore =
      std::ssize(tiled.dots) + (tiles.engine != Engine::Wgmma) +
      llvm::count_if(plan.listLoaded(), [&](Value input) {
        return !tiled.segments && !tiled.crossSegments &&
               plan.problem->variation.getDims(input).test(tiled.lineDim);
      });
  if (tiles.engine != Engine::Fma)
    return countSumRegisters(tiled, tiles.keys) + perScore * tiles.keys / 2;
  // A sum has its rounding error and a step's terms beside it.
  int64_t perLine = perScore * tiles.keys;
  for (const Tiled::Sum &sum : tiled.sums)
    perLine += 3 * (sum.factor ? sum.factor->width : tiles.keys);
  return perLine * tiles.queries / tiles.countThreads() *
         (tiled.type.isF64() ? 2 : 1);
}

std::optional<Plan> softmax::choosePlan(const Problem &problem,
                                        const Tiled &tiled, Engine engine,
                                        bool aligned, bool hasPatches,
                                        function_ref<bool(const Plan &)> fit) {
  using enum Engine;
  // Lines and warps, the best first.
  using Shape = std::pair<int64_t, int64_t>;
  SmallVector<Shape> shapes{{64, 8}, {32, 8}, {16, 8}, {8, 4}};
  if (engine != Fma)
    shapes = engine == Wgmma ? SmallVector<Shape>{{128, 8}, {64, 4}}
                             : SmallVector<Shape>{{64, 4}, {16, 1}};
  int64_t mostColumns = engine == Wgmma ? 128 : 64;
  for (auto [lines, warps] : shapes)
    for (int64_t columns = mostColumns; columns >= (engine == Wgmma ? 32 : 16);
         columns /= 2)
      for (int64_t stages = 1 + aligned; stages > (engine == Wgmma); --stages) {
        Plan plan(problem, tiled,
                  {engine, lines, columns, warps, stages, aligned}, hasPatches);
        bool isLast = engine == Fma ? lines <= 16 : columns <= 32;
        if ((countRegisters(plan) <= kTileRegisters || isLast) && fit(plan))
          return plan;
      }
  return std::nullopt;
}
