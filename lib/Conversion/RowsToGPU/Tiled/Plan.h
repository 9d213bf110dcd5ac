// What host code knows of one launch for a tiled program.
//
// A block takes a tile of lines of one group. It walks along the tiles of
// columns, and at each along the other reduced dimensions, a *step* at a time.
// Where the columns are not reduced, it has one tile of them.

#ifndef SOFTMAX_LIB_CONVERSION_ROWSTOGPU_TILED_PLAN_H
#define SOFTMAX_LIB_CONVERSION_ROWSTOGPU_TILED_PLAN_H

#include "../Tiles/TileContext.h"
#include "softmax/Analysis/Tiled.h"

namespace mlir::softmax {

struct Plan {
  Plan(const Problem &problem, Tiled tiled, const TileSchedule &tiles);

  /// Whether each step needs another tile of `matrix`.
  bool isStreamed(const Tiled::Matrix &matrix) const;
  int64_t getRows(const Tiled::Matrix &matrix) const {
    return matrix.dim == tiled.lineDim ? tiles.queries : tiles.keys;
  }
  /// Of the tiles that stay, or of one stage.
  int64_t countMatrixBytes(bool streamed) const;
  /// The inputs of the weights that span the columns, and the lines or not.
  SmallVector<BlockArgument> listInputs(bool spansLines) const;
  /// Those that span no lines and hold floats. `wgmma` has them in its stages.
  SmallVector<BlockArgument> listStaged() const;
  int64_t countSharedBytes() const;

  /// Emits whether the operands' layouts allow `tiles.aligned`.
  Bool isAligned() const;
  /// Line 0 and column 0 of a group, at a place along the walked dimensions.
  Position locate(const Int &group, const Int &walk = 0) const;

  const Problem *problem;
  Tiled tiled;
  TileSchedule tiles;
  Int groups = 1, walks = 1, lines, columns, lineTiles, columnTiles, blocks;
};

/// The parts of `tiled` whose sums fit a thread's registers.
SmallVector<Tiled, 1> splitSums(const Tiled &tiled);

/// The best tiles for `engine` that fit `sharedBytes`.
std::optional<Plan> choosePlan(const Problem &problem, const Tiled &tiled,
                               Engine engine, bool aligned, int64_t sharedBytes);

} // namespace mlir::softmax

#endif // SOFTMAX_LIB_CONVERSION_ROWSTOGPU_TILED_PLAN_H
