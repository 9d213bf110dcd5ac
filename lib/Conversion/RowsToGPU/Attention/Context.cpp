#include "Context.h"

#include "../../../Codegen/KeyRange.h"
#include "../Tiles/Patch.h"

using namespace mlir;
using namespace mlir::softmax;

/// No more blocks than this share a query, and none has fewer tiles of keys.
constexpr int64_t kMaxSplits = 64, kLeastSplitTiles = 4;

Attention::Attention(ImplicitLocOpBuilder &b, RowsOp op)
    : Problem(b, op), parts(op), walks(planWalks(op, variation)),
      segments(findSegments(op, parts.keyDim)),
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
  if (!queryDims.empty())
    orderForReuse(attention, groupDims, queryDims.back(),
                  attention.parts.keyDim);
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

SharedTiles::SharedTiles(AttentionContext &context)
    : queries(context, context.hardware.getLaunchedShared(),
              context.attention.parts.query, context.attention.parts.depthDim,
              context.tiles.queries, context.attention.parts.depth),
      keys(context, getQueries(context.partition.queryStages).getStart(),
           context.attention.parts.key, context.attention.parts.depthDim,
           context.tiles.keys, context.attention.parts.depth),
      // The lanes of the plain engine read along a row of values, not down it.
      values(context, keys.getEnd(), context.attention.parts.value,
             context.attention.parts.featureDim, context.tiles.keys,
             context.attention.parts.features,
             /*isSwizzled=*/context.tiles.engine != Engine::Fma),
      stageBytes(keys.countBytes() + values.countBytes()) {
  for (unsigned input : context.partition.patches) {
    patches.emplace_back(context, keys.after(stageBytes).getStart(), input,
                         context.attention.parts.keyDim, context.tiles.queries,
                         context.tiles.keys);
    stageBytes += patches.back().countBytes();
  }
}

SharedTile SharedTiles::getQueries(const Int &stage) const {
  return queries.after(stage * queries.countBytes());
}

SharedTile SharedTiles::getKeys(const Int &stage) const {
  return keys.after(stage * stageBytes);
}

SharedTile SharedTiles::getValues(const Int &stage) const {
  return values.after(stage * stageBytes);
}

SmallVector<SharedTile, 1> SharedTiles::getPatches(const Int &stage) const {
  return llvm::map_to_vector<1>(patches, [&](const SharedTile &patch) {
    return patch.after(stage * stageBytes);
  });
}
