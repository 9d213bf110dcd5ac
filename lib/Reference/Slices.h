// Moves boxes of elements between tensors.

#ifndef SOFTMAX_LIB_REFERENCE_SLICES_H
#define SOFTMAX_LIB_REFERENCE_SLICES_H

#include "Array.h"

namespace mlir::softmax::reference {

struct Slice {
  SmallVector<int64_t> offsets, sizes, strides;
};

/// Both emit an error at `op` unless `slice` lies inside `whole`.
FailureOr<Array> readSlice(Operation *op, const Array &whole,
                           const Slice &slice);
LogicalResult writeSlice(Operation *op, const Array &part, Array &whole,
                         const Slice &slice);

} // namespace mlir::softmax::reference

#endif // SOFTMAX_LIB_REFERENCE_SLICES_H
