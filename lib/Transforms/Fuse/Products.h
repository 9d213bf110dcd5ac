// Takes a matrix product into the row program that reduces it, so that it is
// never stored whole.

#ifndef SOFTMAX_LIB_TRANSFORMS_FUSE_PRODUCTS_H
#define SOFTMAX_LIB_TRANSFORMS_FUSE_PRODUCTS_H

#include "softmax/Dialect/SoftmaxOps.h"

namespace mlir::softmax {

/// Replaces a program whose results are all per row by one that computes those
/// inputs itself that are products, and have no other reader. Null if there are
/// none.
RowsOp fuseProducts(RowsOp op);

} // namespace mlir::softmax

#endif // SOFTMAX_LIB_TRANSFORMS_FUSE_PRODUCTS_H
