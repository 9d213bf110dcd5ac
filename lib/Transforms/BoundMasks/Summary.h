// A row program that looks at the masks of another one.

#ifndef SOFTMAX_LIB_TRANSFORMS_BOUNDMASKS_SUMMARY_H
#define SOFTMAX_LIB_TRANSFORMS_BOUNDMASKS_SUMMARY_H

#include "softmax/Analysis/Walks.h"

namespace mlir::softmax {

/// Tensors with an element for each row, and their map from the other's domain.
struct Summary {
  AffineMap map;
  /// The results of `softmax.survey`.
  Value begin, end, live, rough;
};

/// Emits a program before `op`, whose rows run along `keyDim`. With
/// `allowsFloors`, a number under `kFloor` hides, unless all of a row are low.
Summary emitSummary(RowsOp op, unsigned keyDim, ArrayRef<Mask> masks,
                    bool allowsFloors);

bool mayBeFloor(const Mask &mask);

} // namespace mlir::softmax

#endif // SOFTMAX_LIB_TRANSFORMS_BOUNDMASKS_SUMMARY_H
