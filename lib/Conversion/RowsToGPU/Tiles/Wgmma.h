// A warpgroup's products of whole tiles. Each only starts, and needs a fence
// before it and a commit after it.

#ifndef SOFTMAX_LIB_CONVERSION_ROWSTOGPU_TILES_WGMMA_H
#define SOFTMAX_LIB_CONVERSION_ROWSTOGPU_TILES_WGMMA_H

#include "Multiplier.h"

namespace mlir::softmax {

constexpr int64_t kGroupThreads = kGroupWarps * kWarpSize, kGroupQueries = 64;

/// A product's registers alternate between two queries, in pairs.
Grid byQuery(ValueRange registers);
Values byRegister(const Grid &grid);

class Wgmma {
public:
  /// For the warpgroup that has the `group`-th 64 queries of a tile.
  Wgmma(TileContext &context, const Int &group);

  Fragment getFragment(int64_t features) const;
  /// `weights` as the left operand of `startSums`.
  Values pack(const Grid &weights, Type element) const;

  /// Its queries times the transpose of `keys`.
  Values startScores(const SharedTile &queries, const SharedTile &keys) const;
  Values startSums(Values sums, ValueRange weights,
                   const SharedTile &values) const;
  /// The transpose of the first 64 columns of `weights`, times the first
  /// `features` columns of `values`.
  Values startTransposed(const SharedTile &weights, const SharedTile &values,
                         int64_t features) const;
  /// Adds the products of 64 lines and all columns, for one panel of depth. A
  /// tile that is transposed has a row for each place along that.
  Values startProduct(Values sums, const SharedTile &lines,
                      bool transposesLines, const SharedTile &columns,
                      bool transposesColumns) const;

private:
  Value describe(const SharedTile &tile, int64_t moreBytes) const;

  TileContext &context;
  Int group;
  /// The start of shared memory, in 16 bytes.
  Int origin;
};

/// Lets the first warpgroup of a block produce, with a warp's number, and the
/// others consume, with a warpgroup's. A producer keeps `few` registers.
void specializeWarps(TileContext &context, int64_t few,
                     function_ref<void(const Int &)> produce,
                     function_ref<void(const Int &)> consume);

} // namespace mlir::softmax

#endif // SOFTMAX_LIB_CONVERSION_ROWSTOGPU_TILES_WGMMA_H
