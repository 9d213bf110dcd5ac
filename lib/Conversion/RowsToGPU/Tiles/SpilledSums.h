// Tensor cores cut off each product at about 2^-25 of the sum that it joins,
// always towards zero, so their error grows with the number of keys. A long
// walk therefore takes its keys in runs. After each, a thread adds its sums to
// a reserve in its local memory, and starts them again from zero.

#ifndef SOFTMAX_LIB_CONVERSION_ROWSTOGPU_TILES_SPILLEDSUMS_H
#define SOFTMAX_LIB_CONVERSION_ROWSTOGPU_TILES_SPILLEDSUMS_H

#include "TileContext.h"

namespace mlir::softmax {

class SpilledSums {
public:
  /// What moves a sum of one query from one pivot to another.
  using Factor = std::function<Value(size_t query, Value from, Value to)>;

  /// `element` is the type of the values, and a walk has at most `mostKeys`.
  SpilledSums(TileContext &context, const Fragment &fragment, Type element,
              int64_t mostKeys);

  /// The tiles in a run, if a walk may have more than one.
  std::optional<int64_t> getRun() const {
    return memory ? std::optional(run) : std::nullopt;
  }
  /// Whether a run ends before the products of `tile`.
  Bool isDue(const Int &tile) const;
  /// Takes in `sums` where a run ends. Gives the sums to go on with.
  Grid deposit(const Grid &sums, ValueRange pivots, const Int &tile);
  /// `sums` and all that a walk of `count` tiles has deposited.
  Grid withdraw(const Grid &sums, ValueRange pivots, const Int &count);

  /// Empty for sums that have no pivot.
  Factor factor;

private:
  Value getStart(Value after);
  Value locate(Value start, size_t query, size_t place) const;
  Value add(const Grid &sums, ValueRange pivots, const Bool &isFirst);

  TileContext &context;
  size_t features;
  /// The tiles in a run. No memory is taken where no walk has as many.
  int64_t run = 1;
  Value memory;
};

} // namespace mlir::softmax

#endif // SOFTMAX_LIB_CONVERSION_ROWSTOGPU_TILES_SPILLEDSUMS_H
