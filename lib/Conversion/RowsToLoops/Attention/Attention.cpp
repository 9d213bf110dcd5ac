// The shape alone decides the tiles, so any number of threads gives the same
// bits.

#include "Attention.h"

#include "Walker.h"
#include "softmax/Support/Storage.h"

using namespace mlir;
using namespace mlir::softmax;

/// The scores of one key, for the widest tile of queries.
constexpr int64_t kWideBytes = 256;
/// A narrow tile, for a number of queries that is not known.
constexpr int64_t kNarrowLanes = 4;

namespace {

struct Plan {
  explicit Plan(const Nest &nest)
      : nest(nest), parts(nest.op), walks(planWalks(nest.op, nest.variation)) {}

  void emitTask(Queries &queries) const;
  void emitTasks(const Spread &spread, const Bool &condition) const;

  const Nest &nest;
  Contraction parts;
  SmallVector<Walk, 0> walks;
};

} // namespace

void Plan::emitTask(Queries &queries) const {
  Lines transposed = Products(queries).transpose(parts.query, parts.depthDim,
                                                 DotOp(parts.dot).getType());
  SmallVector<Total, 1> totals;
  for (const Walk &walk : walks) {
    queries.row.emitRowValues(walk.depth);
    if (std::optional<Total> total =
            Walker(queries, parts, transposed, walk).emit())
      totals.push_back(*total);
  }
  queries.row.emitRowValues(nest.sweeps.size());
  RowsOp op = nest.op;
  queries.store(totals,
                llvm::to_vector(llvm::seq<unsigned>(op.getInputs().size(),
                                                    op.getNumOperands())),
                parts.featureDim, 0, parts.features);
}

void Plan::emitTasks(const Spread &spread, const Bool &condition) const {
  Domain tiles = nest.domain;
  if (spread.dim) {
    Int &size = tiles.sizes[*spread.dim];
    size = size.ceilDiv(spread.lanes);
  }
  // Tasks that read the same keys follow each other.
  llvm::sort(tiles.rowDims, [&](unsigned x, unsigned y) {
    return std::pair(parts.queryDims.test(x), x) <
           std::pair(parts.queryDims.test(y), y);
  });
  emitIf(nest.b, condition, [&] {
    Int tasks = 1;
    for (unsigned dim : tiles.rowDims)
      tasks = (tasks * tiles.sizes[dim]).assume(0, tiles.rows.getHigh());
    // An element of a row program takes as long as about 16 multiply-adds.
    Int elements = (min(tiles.width, kMaxKeys) + 1) *
                   llvm::divideCeilSigned(
                       spread.lanes * (parts.depth + parts.features), 16);
    Cpu(nest.b).share(tasks, elements, [&](const Int &task) {
      Position origin(tiles.sizes.size());
      tiles.delinearize(task, tiles.rowDims, origin);
      if (spread.dim)
        origin[*spread.dim] = origin[*spread.dim] * spread.lanes;
      Queries queries(nest, parts.keyDim, spread, origin);
      emitTask(queries);
    });
  });
}

void softmax::emitAttention(const Nest &nest) {
  Plan plan(nest);
  ArrayRef<Int> sizes = nest.domain.sizes;
  auto dims = llvm::filter_to_vector(nest.domain.rowDims, [&](unsigned dim) {
    return plan.parts.queryDims.test(dim);
  });
  if (dims.empty())
    return plan.emitTasks({}, true);
  llvm::sort(dims, [&](unsigned x, unsigned y) {
    return std::pair(sizes[x].getHigh(), x) < std::pair(sizes[y].getHigh(), y);
  });
  int64_t wide = kWideBytes / getStorageBytes(plan.parts.dot.getType());
  auto fit = [&](unsigned dim) {
    int64_t lanes = std::clamp<int64_t>(sizes[dim].getHigh(), 1, wide);
    return Spread{dim, int64_t{1} << llvm::Log2_64_Ceil(lanes)};
  };

  unsigned longest = dims.back();
  const Int &size = sizes[longest];
  if (size.isKnown())
    return plan.emitTasks(fit(longest), true);
  // A wide tile takes a little longer than three with an eighth of its lanes.
  int64_t medium = wide / 8;
  Bool isShort = size < kNarrowLanes, isWide = 3 * medium < size;
  plan.emitTasks({longest, wide}, isWide);
  plan.emitTasks({longest, medium}, !(isShort | isWide));

  // In decoding, it is the heads of a group that share their keys.
  unsigned other = dims.size() > 1 ? dims[dims.size() - 2] : longest;
  if (sizes[other].isKnown())
    return plan.emitTasks(fit(other), isShort);
  Bool several = 1 < sizes[other];
  plan.emitTasks({other, kNarrowLanes}, isShort & several);
  plan.emitTasks({}, isShort & !several);
}
