// What the forward pass of a row program keeps for its gradient.

#ifndef SOFTMAX_LIB_TRANSFORMS_DIFFERENTIATE_FORWARD_H
#define SOFTMAX_LIB_TRANSFORMS_DIFFERENTIATE_FORWARD_H

#include "softmax/Dialect/SoftmaxOps.h"
#include "softmax/Support/Int.h"

namespace mlir::softmax {

/// Most programs keep nothing, and are differentiated as they are written, so
/// that cotangents are stabilized like any other value. Attention is stabilized
/// first, since only its forward pass can find the maxima at no cost.
struct Forward {
  /// Replaces attention by a program that also gives each of its reductions.
  static Forward prepare(RowsOp op);

  /// Whether a gradient reads this result, where it needs the value.
  bool isReadAgain(unsigned result) const;
  /// The results of `softmax.saved`, for outputs that come from these values.
  Values listSaved(const DenseSet<Value> &needed) const;
  /// Takes the added results that are not used away again.
  void trim() const;

  RowsOp op;
  /// How many results it had.
  unsigned results;
  bool isFused = false;
  /// Whether all maxima are the stabilizer's, which any constant could replace.
  bool holdsMaxima = false;
};

} // namespace mlir::softmax

#endif // SOFTMAX_LIB_TRANSFORMS_DIFFERENTIATE_FORWARD_H
