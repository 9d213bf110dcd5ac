// The two products of a tile, for the engines that a warp drives by itself.

#ifndef SOFTMAX_LIB_CONVERSION_ROWSTOGPU_TILES_MULTIPLIER_H
#define SOFTMAX_LIB_CONVERSION_ROWSTOGPU_TILES_MULTIPLIER_H

#include "SharedTile.h"

namespace mlir::softmax {

class Multiplier {
public:
  virtual ~Multiplier() = default;

  virtual Fragment getFragment() const = 0;
  virtual Grid emitScores(const SharedTile &queries,
                          const SharedTile &keys) const = 0;
  /// How many numbers a sum of values takes. Each row of `sums` has first the
  /// sums themselves, and all that follows scales with them.
  virtual int64_t countPerSum() const { return 1; }
  virtual Grid accumulate(Grid sums, const Grid &weights,
                          const SharedTile &values) const = 0;
};

/// `values` gives the features of the fragment, and `type` is that of the
/// scores.
std::unique_ptr<Multiplier>
createFmaMultiplier(TileContext &context, const SharedTile &values, Type type);
std::unique_ptr<Multiplier> createMmaMultiplier(TileContext &context,
                                                const SharedTile &values);
inline std::unique_ptr<Multiplier>
createMultiplier(TileContext &context, const SharedTile &values, Type type) {
  return context.tiles.engine == Engine::Fma
             ? createFmaMultiplier(context, values, type)
             : createMmaMultiplier(context, values);
}

/// The fragment of the tensor cores, for a warp that has `count` queries from
/// `first` on. Lane `4 * g + t` holds queries `g`, `g + 8`, ..., and of every 8
/// keys or features the numbers `2 * t` and `2 * t + 1`.
Fragment getMatrixFragment(TileContext &context, const Int &first,
                           int64_t count, int64_t features);

/// The weights of two queries, from `query` on, for the `block`-th 16 keys, as
/// the left operand of a product.
Values packWeights(TileContext &context, const Grid &weights, Type element,
                   size_t query, size_t block);

} // namespace mlir::softmax

#endif // SOFTMAX_LIB_CONVERSION_ROWSTOGPU_TILES_MULTIPLIER_H
