// A thread's results for one line, as the vectors that it stores.

#ifndef SOFTMAX_LIB_CONVERSION_ROWSTOGPU_TILES_RUNS_H
#define SOFTMAX_LIB_CONVERSION_ROWSTOGPU_TILES_RUNS_H

#include "TileContext.h"

namespace mlir::softmax {

/// The elements that an aligned output must come in, along `width` of them.
int64_t getStoreUnit(const Buffer &output, const Int &width);

struct Runs {
  /// Joins `elements`, which lie at `places`, in runs of `length` neighbours.
  Runs(TileContext &context, const Places &places, ValueRange elements,
       int64_t length);

  /// If these are pairs of a matrix fragment, four lanes trade them for runs of
  /// `unit`: a pair fills only an eighth of a sector. The whole warp must call
  /// this. Unless it `endsLine`, only whole runs of all four lanes will do.
  void widen(int64_t unit, bool endsLine);
  /// Stores those within `width`. `line` points to place 0.
  void store(Value line, const Int &stride, const Int &width) const;

  TileContext &context;
  /// Where each run starts.
  Places starts;
  Values vectors;
};

} // namespace mlir::softmax

#endif // SOFTMAX_LIB_CONVERSION_ROWSTOGPU_TILES_RUNS_H
