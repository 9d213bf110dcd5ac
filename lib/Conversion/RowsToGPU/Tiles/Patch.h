// A *patch* is the tile of a 16-bit input that has an element for each score.
// The copy engine brings it to shared memory.

#ifndef SOFTMAX_LIB_CONVERSION_ROWSTOGPU_TILES_PATCH_H
#define SOFTMAX_LIB_CONVERSION_ROWSTOGPU_TILES_PATCH_H

#include "SharedTile.h"

namespace mlir::softmax {

/// A patch starts at a multiple of so many elements along its rows.
constexpr int64_t kPatchUnit = 8;

/// By line, a thread's elements among the `block`-th 16 columns. The rows of a
/// transposed patch are the columns.
Grid readPatch(TileContext &context, const SharedTile &patch,
               const Fragment &fragment, int64_t block, bool isTransposed);

/// Moves the dimensions that an input per score lacks to the end of `dims`. The
/// blocks that read the same elements then run together, and share them in L2.
void orderForReuse(const Problem &problem, SmallVectorImpl<unsigned> &dims,
                   unsigned lineDim, unsigned columnDim);

} // namespace mlir::softmax

#endif // SOFTMAX_LIB_CONVERSION_ROWSTOGPU_TILES_PATCH_H
