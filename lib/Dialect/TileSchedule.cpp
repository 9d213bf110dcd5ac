// The verifier of #softmax.tiles. The numbers are those in docs/schedules.md.

#include "softmax/Dialect/TileSchedule.h"

#include "softmax/Dialect/Schedule.h"
#include "llvm/Support/FormatVariadic.h"

using namespace mlir;
using namespace mlir::softmax;
using llvm::formatv;

TileSchedule TileSchedule::from(TilesAttr attr) {
  return {attr.getEngine(),     attr.getQueries(),    attr.getKeys(),
          attr.getWarps(),      attr.getStages(),     attr.getAligned(),
          attr.getSplitUntil(), attr.getMaxQueries(), attr.getMinBlocks()};
}

TilesAttr TileSchedule::toAttr(MLIRContext *context) const {
  return TilesAttr::get(context, engine, queries, keys, warps, stages, aligned,
                        splitUntil, maxQueries, minBlocks);
}

LogicalResult TilesAttr::verify(function_ref<InFlightDiagnostic()> emitError,
                                Engine engine, int64_t queries, int64_t keys,
                                int64_t warps, int64_t stages, bool aligned,
                                int64_t splitUntil, int64_t maxQueries,
                                int64_t minBlocks) {
  TileSchedule tiles{engine,  queries,    keys,       warps,    stages,
                     aligned, splitUntil, maxQueries, minBlocks};
  if (std::optional<std::string> fault = tiles.findFault())
    return emitError() << "illegal schedule: " << *fault;
  return success();
}

int64_t TileSchedule::countThreads() const {
  return kWarpSize * (warps + (engine == Engine::Wgmma ? kGroupWarps : 0));
}

int64_t softmax::countTileBytes(int64_t rows, int64_t width, Type element) {
  return rows * kPanelBytes *
         llvm::divideCeilSigned(width * getStorageBytes(element), kPanelBytes);
}

int64_t TileSchedule::countSharedBytes(RowsOp op) const {
  Contraction parts(op);
  auto count = [&](int64_t rows, int64_t width, unsigned input) {
    return countTileBytes(rows, width,
                          op.getBody()->getArgument(input).getType());
  };
  // Each tile of the producer has a barrier for "full" and one for "empty". So
  // does the note that says which queries are next, which is twice as large.
  int64_t barriers = engine == Engine::Wgmma ? 16 * (2 * stages + 5) : 0;
  return count(queries, parts.depth, parts.query) + barriers +
         stages * (count(keys, parts.depth, parts.key) +
                   count(keys, parts.features, parts.value));
}

std::optional<std::string> TileSchedule::findFault() const {
  using Bound = std::tuple<const char *, int64_t, int64_t, int64_t>;
  for (auto [name, value, least, most] :
       {Bound{"queries", queries, 1, 256}, Bound{"keys", keys, 16, 256},
        Bound{"warps", warps, 1, 16}, Bound{"stages", stages, 1, 8},
        Bound{"split_until", splitUntil, 0, 4096},
        Bound{"max_queries", maxQueries, 0, INT32_MAX},
        Bound{"min_blocks", minBlocks, 0, INT32_MAX}})
    if (value < least || value > most)
      return formatv("(T1) expected {0} in [{1}, {2}], but found {3}", name,
                     least, most, value);
  if (keys % 16 != 0 ||
      (engine != Engine::Wgmma && !llvm::isPowerOf2_64(warps)))
    return formatv("(T2) expected a multiple of 16 keys, and without wgmma a "
                   "power of two of warps, but found {0} and {1}",
                   keys, warps);
  int64_t unit = engine == Engine::Fma ? kWarpSize / kFmaPeers : 16;
  int64_t most = engine == Engine::Fma ? 4 : engine == Engine::Mma ? 2 : 1;
  if (queries % (warps * unit) != 0 || queries > warps * unit * most)
    return formatv("(T3) expected each warp of {0} to have a multiple of {1} "
                   "queries, at most {2}, but found {3} for {4} warps",
                   stringifyEngine(engine), unit, unit * most, queries, warps);
  if (engine == Engine::Wgmma && (warps % kGroupWarps != 0 || warps > 12 ||
                                  stages < 2 || !aligned || splitUntil))
    return "(T4) expected wgmma to have 4, 8 or 12 warps, at least 2 stages, "
           "aligned operands and no split";
  return std::nullopt;
}

std::optional<std::string> TileSchedule::findFault(RowsOp op) const {
  Contraction parts(op);
  auto getType = [&](unsigned input) {
    return op.getBody()->getArgument(input).getType();
  };
  Type element = getType(parts.query);
  if (engine != Engine::Fma &&
      (element.getIntOrFloatBitWidth() != 16 || getType(parts.key) != element ||
       getType(parts.value) != element ||
       llvm::any_of(op.getOps(), [](Operation &inner) {
         return (inner.hasTrait<Reduction>() || isa<DotOp>(inner)) &&
                inner.getResult(0).getType().isF64();
       })))
    return formatv("(T5) expected {0} to have queries, keys and values of one "
                   "16-bit type, and sums in f32",
                   stringifyEngine(engine));
  for (auto [input, width] : {std::pair{parts.query, parts.depth},
                              {parts.key, parts.depth},
                              {parts.value, parts.features}})
    if (aligned && width * getStorageBytes(getType(input)) % kMaxAccessBytes)
      return formatv("(T6) expected aligned heads to be a multiple of {0} "
                     "bytes, but input {1} has {2} elements",
                     kMaxAccessBytes, input, width);
  if (int64_t bytes = countSharedBytes(op); bytes > kMaxTileBytes)
    return formatv("(T7) expected at most {0} bytes of shared memory, but the "
                   "tiles take {1}",
                   kMaxTileBytes, bytes);
  if (engine != Engine::Wgmma && !splitUntil)
    return std::nullopt;
  Variation variation(op);
  int64_t products = 0, sweeps = 0;
  for (Operation &inner : op.getOps()) {
    if (!inner.hasTrait<Reduction>())
      continue;
    products += variation.variesOnSide(inner.getResults().back());
    sweeps = std::max<int64_t>(sweeps, variation.getDepth(inner.getResult(0)));
  }
  if (products != 1 || sweeps != 1)
    return formatv("(T8) expected wgmma or a split to have one sweep and one "
                   "sum of values, but found {0} and {1}",
                   sweeps, products);
  return std::nullopt;
}
