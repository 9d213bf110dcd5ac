// The two products of a tile, for the engines that a warp drives by itself.

#ifndef SOFTMAX_LIB_CONVERSION_ROWSTOGPU_ATTENTION_MULTIPLIER_H
#define SOFTMAX_LIB_CONVERSION_ROWSTOGPU_ATTENTION_MULTIPLIER_H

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

std::unique_ptr<Multiplier> createFmaMultiplier(AttentionContext &context);
std::unique_ptr<Multiplier> createMmaMultiplier(AttentionContext &context);

/// The fragment of the tensor cores, for a warp that has `count` queries from
/// `first` on. Lane `4 * g + t` holds queries `g`, `g + 8`, ..., and of every 8
/// keys or features the numbers `2 * t` and `2 * t + 1`.
Fragment getMatrixFragment(AttentionContext &context, const Int &first,
                           int64_t count, int64_t features);

/// The weights of two queries, from `query` on, for the `block`-th 16 keys, as
/// the left operand of a product.
Values packWeights(AttentionContext &context, const Grid &weights, size_t query,
                   size_t block);

} // namespace mlir::softmax

#endif // SOFTMAX_LIB_CONVERSION_ROWSTOGPU_ATTENTION_MULTIPLIER_H
