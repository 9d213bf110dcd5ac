// How tiles pass from the warps that produce them to those that consume them.

#ifndef SOFTMAX_LIB_CONVERSION_ROWSTOGPU_TILES_CHANNEL_H
#define SOFTMAX_LIB_CONVERSION_ROWSTOGPU_TILES_CHANNEL_H

#include "SharedTile.h"

namespace mlir::softmax {

/// The two barriers of each stage of one operand. The producer waits until a
/// stage is empty and fills it; consumers wait until it is full and release it.
/// Both count tiles, modulo twice the stages, to know a barrier's phase.
class Channel {
public:
  static constexpr int64_t kStageBytes = 16;

  /// Each thread that reads or writes a tile by itself arrives by itself, as
  /// compute-sanitizer wants. One lane speaks for a warp's products or copies.
  enum class Readers : uint8_t { Units, Threads };
  /// The blocks of a `cluster` fill each other's stages, so a stage is empty
  /// once the consumers of all of them have released it.
  Channel(TileContext &context, Value barriers, int64_t stages,
          Readers readers = Readers::Units, const Int &cluster = 1)
      : context(context), barriers(barriers), stages(stages), readers(readers),
        cluster(cluster) {}

  /// With how many warps claim each tile, publish it, and release it.
  void initialize(int64_t copiers, int64_t storers, int64_t consumers) const;
  Int getStage(const Int &tile) const { return tile % stages; }
  void awaitEmpty(const Int &tile) const;
  /// Gives the barrier that the copies of `bytes` report to.
  Value announce(const Int &tile, int64_t bytes) const;
  /// Both of those.
  Value claim(const Int &tile, int64_t bytes) const;
  /// For a warp that has stored its part of the tile by itself.
  void publish(const Int &tile) const;
  void await(const Int &tile, bool sleeps = false) const;
  void release(const Int &tile) const;

private:
  Value getBarrier(const Int &tile, bool isFull) const;

  TileContext &context;
  Value barriers;
  int64_t stages;
  Readers readers;
  Int cluster;
};

/// An input as the copy engine sees it.
class Box {
public:
  /// A copy takes `rows` places along `rowDim`, which a lone row lacks. Those
  /// of `outerDims` that the input spans follow, the last one first.
  Box(const Problem &problem, unsigned input, unsigned sideDim,
      std::optional<unsigned> rowDim, ArrayRef<unsigned> outerDims,
      int64_t rows);

  /// These two emit host code.
  Bool isPossible() const;
  void emitMap(ImplicitLocOpBuilder &b);

  /// Starts to copy the rows from `position` on, to each block of `cluster`.
  void copy(TileContext &context, const Position &position,
            const SharedTile &to, Value barrier, const Int &cluster = 1) const;

private:
  /// Whether the map has one place along `dim`.
  Bool isRepeated(unsigned dim) const;

  const Problem *problem;
  unsigned input, sideDim;
  int64_t rows;
  /// Those of the tensor map, after the contiguous one.
  SmallVector<std::optional<unsigned>> dims;
  Value map;
};

} // namespace mlir::softmax

#endif // SOFTMAX_LIB_CONVERSION_ROWSTOGPU_TILES_CHANNEL_H
