// A block's share of a tiled program: its lines, its steps, and its tiles in
// shared memory.

#ifndef SOFTMAX_LIB_CONVERSION_ROWSTOGPU_TILED_SHARE_H
#define SOFTMAX_LIB_CONVERSION_ROWSTOGPU_TILED_SHARE_H

#include "../Tiles/Reach.h"
#include "../Tiles/SharedTile.h"
#include "Plan.h"

namespace mlir::softmax {

/// All lanes of a warp must make a `Share` together, and call `look`.
class Share {
public:
  /// For a launch with a block for each.
  Share(TileContext &context, const Plan &plan);
  Share(TileContext &context, const Plan &plan, const Int &block,
        const Int &section);
  static Int countSection(TileContext &context, const Plan &plan);

  struct Step {
    Int walk, firstColumn;
    /// Of the tile's first line and column.
    Position position;
  };
  Step getStep(const Int &number) const;
  struct Look {
    Int pack() const {
      return Int::select(isOnEdge, 1, 0) + Int::select(needsMask, 2, 0) +
             Int::select(isFar, 4, 0);
    }
    static Look unpack(const Int &word) {
      return {(word % 2).equals(1), 2 <= word % 4, 4 <= word};
    }

    /// Whether a score of the step's tile may be beyond a limit, or outside the
    /// matrix.
    Bool isOnEdge;
    Bool needsMask;
    /// Whether a column has a pivot that cannot be folded.
    Bool isFar = false;
  };
  Look look(const Step &step) const;

  /// For a launch on the grid: whether the step's columns count for these
  /// lines, and the last tile of lines before them that they count for, or -1.
  struct Queue {
    Bool counts;
    Int previous;
  };
  /// `before` is what `findColumns` gives for the tile before.
  Queue findQueue(const Step &step, const KeyRange &before) const;
  Reach findColumns(const Int &tile) const;

  SharedTile getTile(const Tiled::Matrix &matrix, const Int &stage = 0) const;

  TileContext &context;
  const Plan &plan;
  Int group, lineTile, firstLine, steps;
  Reach columns;
  Route route;
  /// Another place for the tile of an input that stays.
  struct Spare {
    unsigned input;
    int64_t offset;
    Bool isTaken;
  };
  std::optional<Spare> spare;
};

} // namespace mlir::softmax

#endif // SOFTMAX_LIB_CONVERSION_ROWSTOGPU_TILED_SHARE_H
