// One description of how a named op or a row program ranges over its tensors.

#ifndef SOFTMAX_DIALECT_INDEXING_H
#define SOFTMAX_DIALECT_INDEXING_H

#include "softmax/Dialect/SoftmaxOps.h"

namespace mlir::softmax {

/// The domain of attention. The query's head, if any, comes before `query`.
struct AttentionDims {
  explicit AttentionDims(AttentionOp op);

  unsigned query, depth, key, features;
  /// Absent where the types show that the keys have the query's heads, or one.
  std::optional<unsigned> keyHead;
};

/// The domain of an output layer.
constexpr unsigned kTokenDim = 0, kDepthDim = 1, kWordDim = 2;

/// The domain of a named op has the dimensions of its first operand, and then
/// those that it lacks, such as top-k's side. Maps are those of a row program.
struct Indexing {
  explicit Indexing(Operation *op);

  unsigned getRank() const { return sizes.size(); }
  /// The first operand that spans `dim`, and its own dimension.
  std::pair<Value, unsigned> findOperandDim(unsigned dim) const;
  /// The size of a dimension of the domain: an attribute if any type has it.
  OpFoldResult emitSize(OpBuilder &b, unsigned dim) const;

  Operation *op;
  SmallVector<AffineMap> operandMaps, resultMaps;
  SmallVector<int64_t> sizes;
  DimSet reduced, side;
  /// Row dimensions along which a position has a meaning, as under a causal
  /// mask or in a group of heads.
  DimSet positional;
  /// Whether a result depends on all rows, as a mean does.
  bool couplesRows = false;

private:
  void describeNamed();
  void describeAttention(AttentionOp attention);
  void describeLinear();
  void learnSizes(TypeRange types, ArrayRef<AffineMap> maps);
};

/// f64 if a named op has such an operand or result, and else f32.
Type getComputingType(Operation *op);

/// A `tensor.dim` or `memref.dim`, never folded.
Value emitDim(OpBuilder &b, Location loc, Value shaped, unsigned dim);

} // namespace mlir::softmax

#endif // SOFTMAX_DIALECT_INDEXING_H
