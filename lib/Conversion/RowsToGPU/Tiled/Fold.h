// The exponential of a dot less its saved pivot takes one multiply-add in place
// of three instructions, where the pivot is small. That rounds as the dot
// itself was rounded, which the weights of tensor cores do not show. It needs
// no clamp, since the dot has the bits that it had in the forward pass.

#ifndef SOFTMAX_LIB_CONVERSION_ROWSTOGPU_TILED_FOLD_H
#define SOFTMAX_LIB_CONVERSION_ROWSTOGPU_TILED_FOLD_H

#include "softmax/Analysis/Tiled.h"
#include "softmax/Support/Float.h"

namespace mlir::softmax {

struct Fold {
  /// Finds `exp(min(score - pivot, 0) * rate + addend)`, with a pivot and an
  /// addend that are `staged`. The score is hidden, or is a dot that has no
  /// other use.
  static std::optional<Fold> match(const Tiled &tiled,
                                   ArrayRef<BlockArgument> staged);

  /// Whether the offset for a pivot would round by much. Such a pivot is
  /// subtracted from the dots, and takes no part in the offset.
  Value isFar(FloatBuilder &f, Value ownPivot) const;
  Value getOffset(FloatBuilder &f, Value ownPivot, Value ownAddend) const;
  Value emit(ImplicitLocOpBuilder &b, Value ownScore, Value offset) const;

  /// `addend` may be null.
  Value exponential, score, pivot, addend;
  /// Its place among the program's dots.
  size_t dot;
  /// What multiplies a score in the exponent of 2.
  double slope;
};

} // namespace mlir::softmax

#endif // SOFTMAX_LIB_CONVERSION_ROWSTOGPU_TILED_FOLD_H
