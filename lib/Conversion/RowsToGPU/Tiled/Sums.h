// The sums that a thread carries from step to step, and their results.

#ifndef SOFTMAX_LIB_CONVERSION_ROWSTOGPU_TILED_SUMS_H
#define SOFTMAX_LIB_CONVERSION_ROWSTOGPU_TILED_SUMS_H

#include "../Tiles/SpilledSums.h"
#include "Share.h"

namespace mlir::softmax {

class Sums {
public:
  /// A fragment for each sum. `countPerSum` is as in `Multiplier`.
  Sums(const Share &share, SmallVector<Fragment, 2> fragments,
       int64_t countPerSum);

  /// A grid for each sum.
  using State = SmallVector<Grid>;
  static Values join(const State &state);
  /// `values` in the shape of `state`.
  static State split(ValueRange values, State state);
  /// Emits all steps.
  State walk(function_ref<State(const Int &step, State)> body);
  void store(const State &state);

  /// Adds a step's weights to a sum that has no factor.
  Grid add(Grid sums, const Grid &weights) const;

private:
  State begin() const;
  void store(size_t number, Grid totals) const;

  const Share &share;
  TileContext &context;
  const Tiled &tiled;
  SmallVector<Fragment, 2> fragments;
  int64_t countPerSum;
  SmallVector<std::optional<SpilledSums>, 2> spilled;
};

} // namespace mlir::softmax

#endif // SOFTMAX_LIB_CONVERSION_ROWSTOGPU_TILED_SUMS_H
