// What host code knows of one launch for a tiled program.
//
// A block takes a tile of lines of one group. It walks along the tiles of
// columns, and at each along the other reduced dimensions, a *step* at a time.
// Where the columns are not reduced, it has one tile of them.

#ifndef SOFTMAX_LIB_CONVERSION_ROWSTOGPU_TILED_PLAN_H
#define SOFTMAX_LIB_CONVERSION_ROWSTOGPU_TILED_PLAN_H

#include "../Tiles/TileContext.h"
#include "Fold.h"

namespace mlir::softmax {

struct Plan {
  /// With `hasPatches`, 16-bit operands per score are taken to be dense: the
  /// copy engine brings *patches* of the inputs, and outputs are stored in
  /// pairs.
  Plan(const Problem &problem, Tiled tiled, const TileSchedule &tiles,
       bool hasPatches);

  /// The patch of `input`, or null.
  const Tiled::Matrix *findPatch(Value input) const;

  /// Whether each step needs another tile of `matrix`.
  bool isStreamed(const Tiled::Matrix &matrix) const;
  int64_t getRows(const Tiled::Matrix &matrix) const {
    return matrix.dim == tiled.lineDim ? tiles.queries : tiles.keys;
  }
  /// Of the tiles that stay, or of one stage.
  int64_t countMatrixBytes(bool streamed) const;
  /// The inputs of the weights that change from step to step and hold a word
  /// for each place along `dim`. `wgmma` has them in its stages.
  SmallVector<BlockArgument> listStaged(unsigned dim) const;
  /// The place of one among a stage's words, or with null their number.
  int64_t locateStaged(Value input) const;
  /// The places of the words that follow them: for each column the fold's
  /// offset and the lines that it counts for, and then the step's `Look`.
  struct Notes {
    int64_t offsets, begins, ends, look;
  };
  Notes locateNotes() const;
  int64_t countStagedBytes() const;
  /// The inputs along the columns that each thread loads by itself.
  SmallVector<BlockArgument> listLoaded() const;
  int64_t countSharedBytes() const;

  /// Emits whether the operands' layouts allow `tiles.aligned`.
  Bool isAligned() const;
  /// Line 0 and column 0 of a group, at a place along the walked dimensions.
  Position locate(const Int &group, const Int &walk = 0) const;

  const Problem *problem;
  Tiled tiled;
  TileSchedule tiles;
  bool hasPatches;
  /// The tiles in shared memory. The rows of a patch run along its `sideDim`.
  SmallVector<Tiled::Matrix> matrices;
  std::optional<Fold> fold;
  Int groups = 1, walks = 1, lines, columns, lineTiles, columnTiles, blocks;
  /// Tiles of columns are counted back from the end of a range, so that no
  /// column past it is read. With this they start at multiples of their size
  /// instead, and the lines take their turns in order.
  bool isOnGrid = false;
  /// See Crossings.h. May be null.
  Value crossings;
};

/// The parts of `tiled` whose sums fit a thread's registers.
SmallVector<Tiled, 1> splitSums(const Tiled &tiled);

/// The best tiles for `engine` that `fit`.
std::optional<Plan> choosePlan(const Problem &problem, const Tiled &tiled,
                               Engine engine, bool aligned, bool hasPatches,
                               function_ref<bool(const Plan &)> fit);

} // namespace mlir::softmax

#endif // SOFTMAX_LIB_CONVERSION_ROWSTOGPU_TILED_PLAN_H
