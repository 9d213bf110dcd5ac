// Where a tensor says which lines each column counts for, a block cannot tell
// from its own lines which columns it needs. So a launch before it finds the
// `Reach` of each tile of columns along the lines, and blocks search these.

#ifndef SOFTMAX_LIB_CONVERSION_ROWSTOGPU_TILED_CROSSINGS_H
#define SOFTMAX_LIB_CONVERSION_ROWSTOGPU_TILED_CROSSINGS_H

#include "../Tiles/Reach.h"
#include "Plan.h"

namespace mlir::softmax {

/// Host code. The first takes their place in the workspace, if `plan` needs
/// any.
void reserveCrossings(ImplicitLocOpBuilder &b, Plan &plan);
void launchCrossings(ImplicitLocOpBuilder &b, const Destination &destination,
                     const Plan &plan);

/// Of the tile that starts at `firstColumn`.
Reach readCrossing(TileContext &context, const Plan &plan, const Int &group,
                   const Int &walk, const Int &firstColumn);

/// How many tiles of columns count for a line, in the mean of a sample. All
/// lanes of a warp must call this.
Int estimateCrossedTiles(TileContext &context, const Plan &plan);

/// The tiles of columns that count for the lines from `firstLine` on. All lanes
/// of a warp must call this.
Route findCrossedRoute(TileContext &context, const Plan &plan, const Int &group,
                       const Int &firstLine);

} // namespace mlir::softmax

#endif // SOFTMAX_LIB_CONVERSION_ROWSTOGPU_TILED_CROSSINGS_H
