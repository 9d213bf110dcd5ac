// Ops that only rename or regroup the dimensions of a tensor.

#ifndef SOFTMAX_LIB_TRANSFORMS_FUSE_VIEWS_H
#define SOFTMAX_LIB_TRANSFORMS_FUSE_VIEWS_H

#include "mlir/Dialect/Utils/ReshapeOpsUtils.h"
#include "mlir/IR/Builders.h"

namespace mlir::softmax {

/// Whether `op` is a cast of shapes, or adds or drops dimensions of size 1.
bool isUnitView(Operation *op);

/// Whether `op` gives the elements of a tensor, in order, another shape.
bool isReshape(Operation *op);

/// Turns a map for the result of a unit view into one for its source. Gives a
/// null map for any other op.
AffineMap mapToSource(Operation *op, AffineMap map);

/// `tensor` with its dimensions split into `sizes`, as `groups` say.
Value emitExpansion(ImplicitLocOpBuilder &b, Value tensor,
                    ArrayRef<ReassociationIndices> groups,
                    ArrayRef<OpFoldResult> sizes);

/// The way back, to a tensor of `type`.
Value emitCollapse(ImplicitLocOpBuilder &b, Value tensor,
                   ArrayRef<ReassociationIndices> groups, Type type);

} // namespace mlir::softmax

#endif // SOFTMAX_LIB_TRANSFORMS_FUSE_VIEWS_H
