// A schedule as plain numbers, and the limits that make one legal.

#ifndef SOFTMAX_DIALECT_SCHEDULE_H
#define SOFTMAX_DIALECT_SCHEDULE_H

#include "softmax/Dialect/SoftmaxOps.h"
#include "softmax/Support/Storage.h"

namespace mlir::softmax {

constexpr int64_t kWarpSize = 32;
constexpr int64_t kMaxBlockThreads = 1024;
constexpr int64_t kBlockRegisters = 65536;
constexpr int64_t kMaxAccessBytes = 16;
constexpr int64_t kMaxClusterBlocks = 16;
/// Every sm_90 device can run a cluster of this size.
constexpr int64_t kPortableClusterBlocks = 8;
constexpr int64_t kMaxSharedBytes = 48 << 10;
/// The most workspace that the blocks of one launch may use to meet.
constexpr int64_t kMaxExchangeBytes = 1'000'000;

/// From this many places, a long row is ranked faster by a threshold and a sort
/// than by lists in registers.
constexpr int64_t kLongRanking = 16;

/// What the choice and the legality of a schedule depend on.
struct RowProfile {
  explicit RowProfile(RowsOp op);

  /// The number of rows and their length, each of which may be dynamic.
  int64_t rows, width;
  /// The row dimension that `lanes = row` runs along, and its size.
  std::optional<unsigned> laneDim;
  int64_t laneSize = 1;
  /// The axis that is contiguous when the largest operand is dense.
  Lanes contiguous = Lanes::Reduced;
  /// The largest element among the operands that span the whole domain.
  int64_t elementBytes = 1;
  /// Per element of the domain: bytes of inputs and outputs that span it.
  int64_t inputBytes = 0, outputBytes = 0;
  /// The largest accumulator, and the partial state of all reductions.
  int64_t accumulatorBytes = 4, stateBytes = 0;
  /// The operands, the ops of the body other than constants, and those of them
  /// that run for each element.
  int64_t operands, ops = 0, elementOps = 0;
  /// The operands that vary along a row, and that several rows share.
  int64_t sharedOperands = 0;
  /// How many of the largest values of a row it keeps, or 0.
  int64_t ranked = 0;
  /// Whether it only gathers, and so never visits the whole of a row.
  bool onlyGathers = false;
  bool surveys = false;
};

/// The fields of a `ScheduleAttr`; docs/schedules.md explains each.
struct Schedule {
  static Schedule from(ScheduleAttr attr);
  ScheduleAttr toAttr(MLIRContext *context) const;

  bool streams() const { return keep == Keep::Nothing; }
  /// Whether vectors are aligned on an address, which leaves a row two ends.
  bool hasEnds() const {
    return access == Access::Ragged || access == Access::Skewed;
  }
  bool usesCluster() const {
    return blocks > 1 && exchange == Exchange::Cluster;
  }
  bool usesWorkspace() const {
    return blocks > 1 && exchange == Exchange::Workspace;
  }
  /// Whether a device may be too small to run all the blocks of a row at once.
  bool needsRoom() const;

  /// The elements that a thread computes on at once. A staged schedule uses its
  /// vectors only to fill and drain shared memory.
  int64_t getTileLanes() const { return access == Access::Staged ? 1 : vector; }
  /// The elements of one row in a tile.
  int64_t getTileWidth() const {
    return lanes == Lanes::Row ? 1 : getTileLanes();
  }
  /// The rows in a tile.
  int64_t getTileRows() const { return lanes == Lanes::Row ? vector : 1; }
  /// The longest row that fits on chip. A streaming schedule has no limit.
  int64_t getMaxWidth() const;
  /// How many threads of one row share a warp, at most.
  int64_t getWarpShare() const {
    return lanes == Lanes::Row ? std::max<int64_t>(kWarpSize / rows, 1)
                               : kWarpSize;
  }
  /// The 32-bit registers of a thread that hold its part of the row.
  int64_t countRowRegisters(const RowProfile &profile) const;
  /// The workspace that one block needs to meet the others of its rows.
  int64_t getExchangeBytes(const RowProfile &profile) const;

  /// The first limit that the schedule breaks, whatever it is applied to.
  std::optional<std::string> findFault() const;
  /// The first limit that it breaks on a given row program.
  std::optional<std::string> findFault(const RowProfile &profile) const;

  Lanes lanes = Lanes::Reduced;
  Access access = Access::Aligned;
  int64_t vector = 1, vectors = 1, threads = kWarpSize;
  int64_t rows = 1, batch = 1, blocks = 1;
  Exchange exchange = Exchange::Cluster;
  Keep keep = Keep::Nothing;
  int64_t registers = 0;
  bool elastic = false;
  int64_t maxWidth = 0, maxRows = 0;
};

} // namespace mlir::softmax

#endif // SOFTMAX_DIALECT_SCHEDULE_H
