// A block's share of a tiled program: its lines, its steps, and its tiles in
// shared memory.

#ifndef SOFTMAX_LIB_CONVERSION_ROWSTOGPU_TILED_SHARE_H
#define SOFTMAX_LIB_CONVERSION_ROWSTOGPU_TILED_SHARE_H

#include "../../../Codegen/KeyRange.h"
#include "../Tiles/SharedTile.h"
#include "Plan.h"

namespace mlir::softmax {

/// All lanes of a warp must make a `Share` together, and call `findColumns`.
class Share {
public:
  /// Tiles of columns are counted back from the end of the range, so that no
  /// column past it is read. With `isOnGrid` they start at multiples of their
  /// size instead, and the lines take their turns in order.
  Share(TileContext &context, const Plan &plan, const Int &block,
        bool isOnGrid = false);

  struct Columns {
    /// Those that count for any line, and for all of them.
    KeyRange any, all;
  };
  Columns findColumns(const Int &tile) const;

  struct Step {
    Int walk, firstColumn;
    /// Of the tile's first line and column.
    Position position;
  };
  Step getStep(const Int &number) const;
  /// Whether a score of the step's tile may be hidden, or outside the matrix.
  Bool isOnEdge(const Step &step) const;

  SharedTile getTile(const Tiled::Matrix &matrix, const Int &stage = 0) const;

  TileContext &context;
  const Plan &plan;
  bool isOnGrid;
  Int group, lineTile, firstLine, steps;
  Columns columns;
  /// Where the first step's columns end.
  Int end;
};

} // namespace mlir::softmax

#endif // SOFTMAX_LIB_CONVERSION_ROWSTOGPU_TILED_SHARE_H
