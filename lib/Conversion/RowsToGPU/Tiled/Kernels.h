// The bodies of the kernels for tiled programs, and their launches.

#ifndef SOFTMAX_LIB_CONVERSION_ROWSTOGPU_TILED_KERNELS_H
#define SOFTMAX_LIB_CONVERSION_ROWSTOGPU_TILED_KERNELS_H

#include "../Tiles/Channel.h"
#include "Companion.h"

namespace mlir::softmax {

/// For `fma` and `mma`: all threads copy, and all multiply.
void emitMultistageKernel(TileContext &context, const Plan &plan);

/// For `wgmma`. It takes a box for each matrix, and `companion` may be null.
void emitWarpgroupKernel(TileContext &context, const Plan &plan,
                         ArrayRef<Box> boxes, const Companion *companion);

/// Emits the launches for `tiled`. Gives a later program that they cover too,
/// or null.
RowsOp emitTiledDispatch(const Tiled &tiled, const Destination &destination);

} // namespace mlir::softmax

#endif // SOFTMAX_LIB_CONVERSION_ROWSTOGPU_TILED_KERNELS_H
