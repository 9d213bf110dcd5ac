#include "Plan.h"

#include "../../../Codegen/KeyRange.h"
#include "../Tiles/Channel.h"

using namespace mlir;
using namespace mlir::softmax;

/// What sums may take of a thread's registers, and what they and a tile of
/// scores may.
constexpr int64_t kSumRegisters = 128, kTileRegisters = 192;

Plan::Plan(const Problem &problem, Tiled part, const TileSchedule &tiles)
    : problem(&problem), tiled(std::move(part)), tiles(tiles) {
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

bool Plan::isStreamed(const Tiled::Matrix &matrix) const {
  return matrix.dim == tiled.columnDim ||
         llvm::any_of(tiled.walkDims, [&](unsigned dim) {
           return problem->buffers[matrix.input].span.test(dim);
         });
}

int64_t Plan::countMatrixBytes(bool streamed) const {
  int64_t bytes = 0;
  for (const Tiled::Matrix &matrix : tiled.listMatrices())
    if (isStreamed(matrix) == streamed)
      bytes += countTileBytes(getRows(matrix), matrix.width, matrix.element);
  return bytes;
}

SmallVector<BlockArgument> Plan::listInputs(bool spansLines) const {
  SmallVector<BlockArgument> inputs;
  for (Value source : tiled.listSources()) {
    DimSet dims = problem->variation.getDims(source);
    if (auto input = dyn_cast<BlockArgument>(source);
        input && dims.test(tiled.columnDim) && dims.test(tiled.lineDim) == spansLines)
      inputs.push_back(input);
  }
  return inputs;
}

SmallVector<BlockArgument> Plan::listStaged() const {
  return llvm::filter_to_vector(listInputs(/*spansLines=*/false), [&](Value input) {
    return tiles.engine == Engine::Wgmma && input.getType().isF32();
  });
}

int64_t Plan::countSharedBytes() const {
  int64_t stage = countMatrixBytes(/*streamed=*/true);
  int64_t fixed = countMatrixBytes(/*streamed=*/false);
  if (tiles.engine == Engine::Wgmma) {
    stage += std::ssize(listStaged()) * tiles.keys * 4 + Channel::kStageBytes;
    fixed += Channel::kStageBytes;
  }
  return fixed + tiles.stages * stage;
}

Bool Plan::isAligned() const {
  Bool aligned = true;
  for (const Tiled::Matrix &matrix : tiled.listMatrices()) {
    int64_t unit = kMaxAccessBytes / getStorageBytes(matrix.element);
    aligned = aligned & Bool(matrix.width % unit == 0) &
              softmax::isAligned(*problem, matrix.input, matrix.sideDim, unit);
  }
  for (const Tiled::Sum &sum : tiled.sums)
    for (unsigned output : sum.outputs)
      if (sum.factor)
        aligned = aligned &
                  softmax::isAligned(*problem, output, sum.factor->sideDim, 2);
  return aligned;
}

Position Plan::locate(const Int &group, const Int &walk) const {
  Domain domain = problem->domain;
  for (Int &size : domain.sizes)
    size = size.assume(0, kMaxKeys);
  Position position(domain.sizes.size());
  auto isLong = [&](unsigned dim) { return !domain.sizes[dim].is(1); };
  domain.delinearize(group, llvm::filter_to_vector(tiled.groupDims, isLong), position);
  domain.delinearize(walk, llvm::filter_to_vector(tiled.walkDims, isLong), position);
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
    while (count > 1 &&
           countSumRegisters(tiled.keep(rest.take_front(count)), 64) > kSumRegisters)
      --count;
    parts.push_back(tiled.keep(rest.take_front(count)));
    rest = rest.drop_front(count);
  }
  return parts;
}

std::optional<Plan> softmax::choosePlan(const Problem &problem, const Tiled &tiled,
                                        Engine engine, bool aligned,
                                        int64_t sharedBytes) {
  using enum Engine;
  // Lines and warps, the best first.
  using Shape = std::pair<int64_t, int64_t>;
  SmallVector<Shape> shapes{{32, 8}, {16, 8}, {8, 4}};
  if (engine != Fma)
    shapes = engine == Wgmma ? SmallVector<Shape>{{128, 8}, {64, 4}}
                             : SmallVector<Shape>{{64, 4}, {16, 1}};
  int64_t mostColumns = engine == Wgmma ? 128 : engine == Mma ? 64 : 32;
  for (auto [lines, warps] : shapes)
    for (int64_t columns = mostColumns; columns >= (engine == Wgmma ? 32 : 16);
         columns /= 2)
      for (int64_t stages = engine == Wgmma ? 3 : 1 + aligned;
           stages > (engine == Wgmma); --stages) {
        Plan plan(problem, tiled, {engine, lines, columns, warps, stages, aligned});
        int64_t perScore = std::ssize(tiled.dots) + std::ssize(plan.listInputs(true));
        // Without a producer, threads also hold addresses and what is per column.
        int64_t registers = countSumRegisters(tiled, columns) +
                            (perScore + (engine != Wgmma)) * columns / 2;
        if ((registers <= kTileRegisters || columns <= 32) &&
            plan.countSharedBytes() <= sharedBytes)
          return plan;
      }
  return std::nullopt;
}
