#include "Context.h"

#include "../../../Codegen/KeyRange.h"

using namespace mlir;
using namespace mlir::softmax;

/// No more blocks than this share a query, and none has fewer tiles of keys.
constexpr int64_t kMaxSplits = 64, kLeastSplitTiles = 4;

Attention::Attention(ImplicitLocOpBuilder &b, RowsOp op)
    : Problem(b, op), parts(op), walks(planWalks(op, variation)),
      keys(domain.width.assume(0, kMaxKeys)) {
  llvm::sort(domain.rowDims);
  for (unsigned dim : domain.rowDims)
    domain.sizes[dim] = domain.sizes[dim].assume(0, kMaxQueries);
}

Partition::Partition(const Attention &attention, const TileSchedule &tiles)
    : tiles(tiles) {
  const Domain &domain = attention.domain;
  for (unsigned dim : domain.rowDims)
    (attention.parts.queryDims.test(dim) ? queryDims : groupDims)
        .push_back(dim);
  // The longest runs fastest. The copy engine takes a tile from that one alone.
  llvm::sort(queryDims, [&](unsigned x, unsigned y) {
    return std::pair(domain.sizes[x].getHigh(), x) <
           std::pair(domain.sizes[y].getHigh(), y);
  });
  while (tiles.engine == Engine::Wgmma && queryDims.size() > 1) {
    groupDims.push_back(queryDims.front());
    queryDims.erase(queryDims.begin());
  }
  for (unsigned dim : groupDims)
    groups = (groups * domain.sizes[dim]).assume(0, kMaxQueries);
  for (unsigned dim : queryDims)
    queries = (queries * domain.sizes[dim]).assume(0, kMaxQueries);
  groupTiles = queries.ceilDiv(tiles.queries);
  allTiles = (groups * groupTiles).assume(0, kMaxQueries);
  Int wanted = min(tiles.splitUntil / max(allTiles, 1), kMaxSplits);
  splits =
      max(min(wanted, attention.keys / (kLeastSplitTiles * tiles.keys)), 1);
}

Position Partition::locate(const Domain &domain, const Int &group,
                           const Int &query) const {
  Position position(domain.sizes.size());
  domain.delinearize(group, groupDims, position);
  domain.delinearize(query, queryDims, position);
  // Bounds that are derived from a position then fit 32 bits too.
  for (Int &coordinate : position)
    coordinate = coordinate.assume(0, kMaxQueries);
  return position;
}

AttentionContext::AttentionContext(ImplicitLocOpBuilder &b,
                                   gpu::GPUFuncOp kernel,
                                   const Attention &attention,
                                   const Partition &partition, int64_t threads)
    : b(b), f(b), hardware(b, kernel), instructions(b), attention(attention),
      partition(partition), tiles(partition.tiles),
      thread(b, gpu::ThreadIdOp::create(b, gpu::Dimension::x), 0, threads - 1),
      lane(thread % kWarpSize) {
  for (const Buffer &buffer : attention.buffers)
    bases.push_back(buffer.getBase(hardware));
}

Value AttentionContext::getPointer(unsigned operand, const Position &position) {
  const Buffer &buffer = attention.buffers[operand];
  Int offset;
  for (auto [coordinate, stride] : llvm::zip(position, buffer.strides))
    offset = offset + coordinate * stride;
  return hardware.advance(bases[operand], buffer.element, offset);
}

Int AttentionContext::getBlock(const Int &blocks) const {
  return {b, gpu::BlockIdOp::create(b, gpu::Dimension::x), 0,
          std::min<int64_t>(blocks.getHigh(), INT32_MAX) - 1};
}

Peers AttentionContext::getLanes(const Int &count) {
  return {count, [this](Value value, const Int &distance) {
            return hardware.shuffle(value, distance);
          }};
}

Values softmax::flatten(const Grid &grid) {
  Values values;
  for (const Values &row : grid)
    values.append(row);
  return values;
}

Grid softmax::toGrid(ValueRange values, size_t rows) {
  Grid grid;
  size_t length = values.size() / rows;
  for (size_t row = 0; row < rows; ++row)
    grid.emplace_back(values.slice(row * length, length));
  return grid;
}

Places Places::inRuns(const Int &first, int64_t count, int64_t run,
                      int64_t step) {
  Places places{first};
  for (int64_t number = 0; number < count; ++number)
    places.offsets.push_back(number / run * step + number % run);
  return places;
}
