// Ops that only rename the dimensions of a tensor.

#ifndef SOFTMAX_LIB_TRANSFORMS_COMMON_VIEWS_H
#define SOFTMAX_LIB_TRANSFORMS_COMMON_VIEWS_H

#include "mlir/IR/AffineMap.h"
#include "mlir/IR/Operation.h"

namespace mlir::softmax {

/// Whether `op` is a cast of shapes, or adds or drops dimensions of size 1.
bool isUnitView(Operation *op);

/// Turns a map for the result of a unit view into one for its source. Gives a
/// null map for any other op.
AffineMap mapToSource(Operation *op, AffineMap map);

} // namespace mlir::softmax

#endif // SOFTMAX_LIB_TRANSFORMS_COMMON_VIEWS_H
