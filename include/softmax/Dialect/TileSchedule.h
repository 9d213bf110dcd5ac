// The schedule of a program that contracts, and its limits.

#ifndef SOFTMAX_DIALECT_TILESCHEDULE_H
#define SOFTMAX_DIALECT_TILESCHEDULE_H

#include "softmax/Dialect/Contraction.h"

namespace mlir::softmax {

/// A tile in shared memory is cut into panels of this many bytes per row.
constexpr int64_t kPanelBytes = 128;
/// The warps that issue a `wgmma` together.
constexpr int64_t kGroupWarps = 4;
/// The threads that share a query with `engine = fma`.
constexpr int64_t kFmaPeers = 16;
/// The most shared memory that a block can have on sm_90.
constexpr int64_t kMaxTileBytes = 227 << 10;

/// The fields of `#softmax.tiles`, which docs/schedules.md describes.
struct TileSchedule {
  Engine engine;
  int64_t queries, keys, warps, stages = 2;
  bool aligned = true;
  int64_t splitUntil = 0, maxQueries = 0, minBlocks = 0;

  static TileSchedule from(TilesAttr attr);
  TilesAttr toAttr(MLIRContext *context) const;

  /// The limit that it breaks, by itself or for `op`.
  std::optional<std::string> findFault() const;
  std::optional<std::string> findFault(RowsOp op) const;

  /// All of a block's threads, the producer's included.
  int64_t countThreads() const;
  int64_t countSharedBytes(RowsOp op) const;
};

/// What a tile of `rows` rows of `width` elements takes in shared memory.
int64_t countTileBytes(int64_t rows, int64_t width, Type element);

} // namespace mlir::softmax

#endif // SOFTMAX_DIALECT_TILESCHEDULE_H
