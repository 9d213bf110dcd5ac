// Takes reshapes out from between row programs, by splitting dimensions of a
// domain. A split is a view of any operand, whereas merging dimensions may need
// a copy.

#ifndef SOFTMAX_LIB_TRANSFORMS_DECOMPOSE_RESHAPES_H
#define SOFTMAX_LIB_TRANSFORMS_DECOMPOSE_RESHAPES_H

#include "softmax/Dialect/SoftmaxOps.h"

namespace mlir::softmax {

/// Lets `op` read what a `collapse_shape` among its inputs was given.
void absorbCollapse(RowsOp op);

/// Lets `op` write the shape that the only user of its result expands it to.
void absorbExpansion(RowsOp op);

} // namespace mlir::softmax

#endif // SOFTMAX_LIB_TRANSFORMS_DECOMPOSE_RESHAPES_H
