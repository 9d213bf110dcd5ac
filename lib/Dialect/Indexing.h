// One description of how a named op or a row program ranges over its tensors.

#ifndef SOFTMAX_LIB_DIALECT_INDEXING_H
#define SOFTMAX_LIB_DIALECT_INDEXING_H

#include "softmax/Dialect/SoftmaxOps.h"

namespace mlir::softmax {

/// The domain of a named op has the dimensions of its first operand, and then,
/// for top-k, one on the side. Maps are those of a row program.
struct Indexing {
  explicit Indexing(Operation *op);

  unsigned getRank() const { return sizes.size(); }
  /// The size of a dimension of the domain: an attribute if any type has it.
  OpFoldResult emitSize(OpBuilder &b, unsigned dim) const;

  Operation *op;
  SmallVector<AffineMap> operandMaps, resultMaps;
  SmallVector<int64_t> sizes;
  DimSet reduced, side;
  /// Whether a result depends on all rows, as a mean does.
  bool couplesRows = false;

private:
  void describeNamed();
  void learnSizes(TypeRange types, ArrayRef<AffineMap> maps);
};

/// A `tensor.dim` or `memref.dim`, never folded.
Value emitDim(OpBuilder &b, Location loc, Value shaped, unsigned dim);

} // namespace mlir::softmax

#endif // SOFTMAX_LIB_DIALECT_INDEXING_H
