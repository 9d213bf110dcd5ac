// Evaluates the body of a tiled program at single places, and stores results.

#ifndef SOFTMAX_LIB_CONVERSION_ROWSTOGPU_TILED_PLACES_H
#define SOFTMAX_LIB_CONVERSION_ROWSTOGPU_TILED_PLACES_H

#include "Plan.h"

namespace mlir::softmax {

/// Evaluates the body at `position`. What `known` gives is not computed.
Evaluator evaluateAt(TileContext &context, Position position,
                     std::function<Value(Value)> known = nullptr);

/// A thread's part of a finished sum.
struct Totals {
  Places lines;
  /// Its features or its columns, in runs of `run` that one access can store.
  Places places;
  int64_t run;
  Grid values;
};

/// Stores the outputs of `sum`, for the group at `position`.
void storeOutputs(TileContext &context, const Tiled &tiled,
                  const Tiled::Sum &sum, Position position,
                  const Totals &totals, const Bool &stores = true);

} // namespace mlir::softmax

#endif // SOFTMAX_LIB_CONVERSION_ROWSTOGPU_TILED_PLACES_H
