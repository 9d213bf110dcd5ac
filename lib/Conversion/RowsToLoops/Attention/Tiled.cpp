// A task has a tile of lines, one in each lane, and makes all their sums in
// order. So any number of threads gives the same bits.

#include "Attention.h"

#include "../../../Codegen/Merge.h"
#include "Products.h"
#include "softmax/Support/Storage.h"

using namespace mlir;
using namespace mlir::softmax;

/// The scores of one column.
constexpr int64_t kTileBytes = 128;

namespace {

class Task {
public:
  /// It sums over the columns of `own`, or has a sum for each of them.
  Task(const Nest &nest, const Tiled &tiled, const Spread &spread,
       const Position &origin, const KeyRange &own);
  void emit();

private:
  SmallVector<Lines> emitWeights(Queries &lines, DenseMap<Value, Lines> inputs,
                                 const KeyTile &tile) const;
  void add(const Products &products, size_t number, const Lines &weights,
           const KeyTile &tile) const;
  Bool counts(Position position, const Int &start) const;
  void walkColumns(const Position &position, const KeyRange &range) const;

  const Nest &nest;
  const Tiled &tiled;
  ImplicitLocOpBuilder &b;
  FloatBuilder f;
  Spread spread;
  Position origin;
  KeyRange own;
  Queries first;
  SmallVector<ValueSums> sums;
};

} // namespace

static Int countPlaces(const Nest &nest, ArrayRef<unsigned> dims) {
  Int count = 1;
  for (unsigned dim : dims)
    count = (count * nest.domain.sizes[dim]).assume(0, kMaxKeys);
  return count;
}

Task::Task(const Nest &nest, const Tiled &tiled, const Spread &spread,
           const Position &origin, const KeyRange &own)
    : nest(nest), tiled(tiled), b(nest.b), f(b), spread(spread), origin(origin),
      own(own), first(nest, tiled.columnDim, spread, origin) {
  for (const Tiled::Sum &sum : tiled.sums)
    sums.push_back(Products(first).beginSums(
        tiled.type, sum.factor             ? sum.factor->width
                    : tiled.reducesColumns ? 1
                                           : kTileKeys));
}

/// For each sum, by column. `inputs` has the dots.
SmallVector<Lines> Task::emitWeights(Queries &lines,
                                     DenseMap<Value, Lines> inputs,
                                     const KeyTile &tile) const {
  for (Value source : tiled.listSources())
    if (auto input = dyn_cast<BlockArgument>(source);
        input && nest.variation.getDims(input).test(tiled.columnDim))
      inputs.try_emplace(input, lines.read(lines.getPatch(
                                    input.getArgNumber(), tiled.columnDim,
                                    tile.first, tile.count)));
  auto weights = llvm::map_to_vector(tiled.sums, [&](const Tiled::Sum &) {
    return Lines::allocate(Cpu(b), tiled.type, kTileKeys, spread.lanes);
  });
  emitFor(b, 0, tile.count, 1, [&](const Int &column) {
    auto leaf = [&](Value value, int64_t) -> Value {
      if (auto found = inputs.find(value); found != inputs.end())
        return found->second.load(b, column);
      return value.getDefiningOp<IndexOp>()
                 ? (tile.first + column).emit(b, b.getIndexType())
                 : nullptr;
    };
    Evaluator element(b, nest.op, nest.variation, spread.lanes, leaf,
                      &lines.row);
    for (auto [sum, stored] : llvm::zip(tiled.sums, weights)) {
      Value weight = element.get(sum.weight);
      stored.store(b,
                   sum.factor ? flushWeight(f, weight, /*mayBeNegative=*/true)
                              : weight,
                   column);
    }
  });
  return weights;
}

void Task::add(const Products &products, size_t number, const Lines &weights,
               const KeyTile &tile) const {
  const ValueSums &total = sums[number];
  if (const std::optional<Tiled::Matrix> &factor = tiled.sums[number].factor)
    return products.accumulate(total, /*factor=*/nullptr, weights,
                               products.stage(factor->input, factor->sideDim,
                                              tile, tiled.type,
                                              /*isValues=*/true),
                               tile.count);
  emitFor(b, 0, tile.count, 1, [&](const Int &column) {
    Int place = tiled.reducesColumns ? 0 : tile.first - own.begin + column;
    auto [sum, excess] =
        addCompensated(f, total.sums.load(b, place),
                       total.excess.load(b, place), weights.load(b, column));
    total.sums.store(b, sum, place);
    total.excess.store(b, excess, place);
  });
}

/// Whether the tile of columns from `start` on may count for any of the lines.
Bool Task::counts(Position position, const Int &start) const {
  if (tiled.crossLimits.empty())
    return true;
  Int line = std::exchange(position[tiled.lineDim], 0);
  position[tiled.columnDim] = start;
  KeyRange lines =
      Queries(nest, tiled.lineDim, {tiled.columnDim, kTileKeys}, position)
          .findRange(tiled.crossLimits);
  return (lines.begin < line + spread.lanes) & (line < lines.end);
}

void Task::walkColumns(const Position &position, const KeyRange &range) const {
  Queries lines(nest, tiled.columnDim, spread, position);
  Products products(lines);
  for (Value source : tiled.listSources())
    if (!nest.variation.getDims(source).test(tiled.columnDim))
      lines.row.get(source);
  auto transposed = llvm::map_to_vector(tiled.dots, [&](const Tiled::Dot &dot) {
    return products.transpose(dot.lines.input, dot.lines.sideDim, tiled.type);
  });
  auto visit = [&](const Int &start) {
    KeyTile tile{start, min(range.end - start, kTileKeys).assume(1, kTileKeys)};
    DenseMap<Value, Lines> dots;
    for (auto [dot, left] : llvm::zip(tiled.dots, transposed)) {
      Lines right = products.stage(dot.columns.input, dot.columns.sideDim, tile,
                                   tiled.type,
                                   /*isValues=*/false);
      dots.try_emplace(dot.result, products.emitDots(left, right, tile.count));
    }
    SmallVector<Lines> weights = emitWeights(lines, dots, tile);
    for (auto [number, each] : llvm::enumerate(weights))
      add(products, number, each, tile);
  };
  emitFor(b, range.begin, range.end, kTileKeys, [&](const Int &start) {
    emitIf(b, counts(position, start), [&] { visit(start); });
  });
}

void Task::emit() {
  Int walks = countPlaces(nest, tiled.walkDims);
  KeyRange range = first.findRange(tiled.limits);
  range = {max(range.begin, own.begin), min(range.end, own.end)};
  emitFor(b, 0, walks, 1, [&](const Int &walk) {
    Position position = origin;
    nest.domain.delinearize(walk, tiled.walkDims, position);
    walkColumns(position, range);
  });
  for (auto [sum, total] : llvm::zip(tiled.sums, sums)) {
    Total whole{sum.result, total.sums, /*factor=*/nullptr};
    if (sum.factor)
      first.store(whole, sum.outputs, sum.factor->sideDim, 0,
                  sum.factor->width);
    else
      first.store(whole, sum.outputs, tiled.columnDim, own.begin,
                  min(own.end - own.begin, kTileKeys).assume(0, kTileKeys));
  }
}

void softmax::emitTiled(const Nest &nest, const Tiled &tiled) {
  Int lines = countPlaces(nest, tiled.lineDim),
      columns = countPlaces(nest, tiled.columnDim);
  int64_t lanes = std::clamp<int64_t>(lines.getHigh(), 1,
                                      kTileBytes / getStorageBytes(tiled.type));
  Spread spread{tiled.lineDim, int64_t{1} << llvm::Log2_64_Ceil(lanes)};
  Domain tiles = nest.domain;
  tiles.sizes[tiled.lineDim] = lines.ceilDiv(spread.lanes);
  tiles.sizes[tiled.columnDim] =
      tiled.reducesColumns ? 1 : columns.ceilDiv(kTileKeys);
  SmallVector<unsigned> dims = tiled.groupDims;
  dims.append({tiled.lineDim, tiled.columnDim});
  Int tasks = 1;
  for (unsigned dim : dims)
    tasks = (tasks * tiles.sizes[dim]).assume(0, kMaxKeys * kMaxQueries);
  int64_t width = 0;
  for (const Tiled::Matrix &matrix : tiled.listMatrices())
    width += matrix.width;
  // An element of a row program takes as long as about 16 multiply-adds.
  Int steps = (tiled.reducesColumns ? columns : kTileKeys) *
              countPlaces(nest, tiled.walkDims);
  Int elements = (min(steps, kMaxKeys) + 1) * (spread.lanes * width / 16 + 1);
  Cpu(nest.b).share(tasks, elements, [&](const Int &task) {
    Position origin(tiles.sizes.size());
    tiles.delinearize(task, dims, origin);
    origin[tiled.lineDim] = origin[tiled.lineDim] * spread.lanes;
    Int begin = std::exchange(origin[tiled.columnDim], 0).assume(0, kMaxKeys) *
                kTileKeys;
    KeyRange own = tiled.reducesColumns
                       ? KeyRange{0, columns}
                       : KeyRange{begin, min(begin + kTileKeys, columns)};
    Task(nest, tiled, spread, origin, own).emit();
  });
}
