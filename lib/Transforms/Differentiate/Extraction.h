// Cuts a joint program into row programs.

#ifndef SOFTMAX_LIB_TRANSFORMS_DIFFERENTIATE_EXTRACTION_H
#define SOFTMAX_LIB_TRANSFORMS_DIFFERENTIATE_EXTRACTION_H

#include "Joint.h"

namespace mlir::softmax {

/// A value of the joint program, as a tensor.
struct Target {
  Value value;
  AffineMap map;
  RankedTensorType type;
  /// The reduction that it ends with, if that is to be in the same program.
  Operation *sum;
};

/// Emits programs before `anchor`, and gives a tensor for each target. Targets
/// that sum along the same dimensions share a program. What those need of each
/// row is stored, and what they need of each element is computed again.
Values extract(Joint &joint, ArrayRef<Target> targets, Operation *anchor);

} // namespace mlir::softmax

#endif // SOFTMAX_LIB_TRANSFORMS_DIFFERENTIATE_EXTRACTION_H
