// The kernels and launches for a deep program.

#ifndef SOFTMAX_LIB_CONVERSION_ROWSTOGPU_DEEP_KERNELS_H
#define SOFTMAX_LIB_CONVERSION_ROWSTOGPU_DEEP_KERNELS_H

#include "../Tiles/Channel.h"
#include "Layout.h"

namespace mlir::softmax {

/// Emits the launches before the program.
void emitDeepDispatch(const Deep &deep, const Destination &destination);

/// For `fma` and `mma`, with a block for each job.
void emitMultistageKernel(TileContext &context, const DeepLayout &layout);
/// For `wgmma`. Each cluster takes job after job. `boxes` has those of the
/// lines and of the columns.
void emitWarpgroupKernel(TileContext &context, const DeepLayout &layout,
                         ArrayRef<Box> boxes, const Batch &batch);

} // namespace mlir::softmax

#endif // SOFTMAX_LIB_CONVERSION_ROWSTOGPU_DEEP_KERNELS_H
