// The verifier of the op in AttentionOps.td, which has the numbers.

#include "ShapeChecker.h"
#include "softmax/Dialect/Indexing.h"

using namespace mlir;
using namespace mlir::softmax;

/// (N5)
static LogicalResult verifyNumbers(AttentionOp op) {
  if (FloatAttr scale = op.getScaleAttr();
      scale && !scale.getValue().isFinite())
    return op.emitOpError()
           << "expects a finite scale, but got " << scale.getValueAsDouble();
  for (auto [name, window] : {std::pair{"window_left", op.getWindowLeftAttr()},
                              {"window_right", op.getWindowRightAttr()}})
    if (window && window.getInt() < 0)
      return op.emitOpError()
             << "expects '" << name << "' to be 0 or more, but got "
             << window.getInt();
  return success();
}

namespace {
/// An operand or a result, which may be absent, and the ranks that it may have.
struct Part {
  StringRef name;
  Value tensor;
  int64_t leastRank, mostRank;
};
} // namespace

LogicalResult AttentionOp::verify() {
  int64_t rank = getQuery().getType().getRank();
  if (rank < 2) // (N1)
    return emitOpError() << "expects 'query' to have rank 2 or more, but got "
                         << getQuery().getType();
  // In the order of the operands, and then of the results.
  SmallVector<Part> parts{{"query", getQuery(), rank, rank},
                          {"key", getKey(), rank, rank},          // (N1)
                          {"value", getValue(), rank, rank},      // (N1)
                          {"mask", getMask(), 0, rank},           // (N3)
                          {"bias", getBias(), 0, rank},           // (N3)
                          {"lengths", getLengths(), 0, rank - 2}, // (N4)
                          {"result", getResult(), rank, rank},
                          {"logsumexp", getLogsumexp(), rank - 1, rank - 1}};
  llvm::erase_if(parts, [](const Part &part) { return !part.tensor; });
  for (auto [name, tensor, least, most] : parts)
    if (int64_t found = std::ssize(getShapeOf(tensor));
        found < least || found > most)
      return emitOpError() << "expects '" << name << "' to have rank " << most
                           << (least < most ? " or less" : "") << ", but got "
                           << tensor.getType();

  for (const Part &part : ArrayRef(parts).take_front(3))
    if (int64_t size = getShapeOf(part.tensor).back();
        size < 1 || size > kMaxHeadSize) // (N2)
      return emitOpError() << "expects the last size of '" << part.name
                           << "' to be static and in [1, " << kMaxHeadSize
                           << "], but got " << formatSize(size);

  Indexing indexing(*this);
  ShapeChecker shapes(*this, "query");
  for (auto [part, map] :
       llvm::zip(parts, llvm::concat<AffineMap>(indexing.operandMaps,
                                                indexing.resultMaps)))
    shapes.mapped(part.name, part.tensor, map); // (N1), (N3), (N4)
  if (failed(shapes))
    return failure();

  if (AttentionDims dims(*this); dims.keyHead) {
    int64_t heads = indexing.sizes[dims.query - 1],
            keyHeads = indexing.sizes[*dims.keyHead];
    if (ShapedType::isStatic(heads) && ShapedType::isStatic(keyHeads) &&
        (keyHeads ? heads % keyHeads : heads) != 0) // (N1)
      return emitOpError() << "expects the heads of 'key' to divide the "
                           << heads << " of 'query', but got " << keyHeads;
  }
  return verifyNumbers(*this);
}
