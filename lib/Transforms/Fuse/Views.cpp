#include "Views.h"

#include "mlir/Dialect/Tensor/IR/Tensor.h"

using namespace mlir;
using namespace mlir::softmax;

/// The one dimension of each group of a reshape that is not of size 1.
template <typename ReshapeOp>
static std::optional<SmallVector<int64_t>>
findWideDims(ReshapeOp op, RankedTensorType expanded) {
  SmallVector<int64_t> wide;
  for (const ReassociationIndices &group : op.getReassociationIndices()) {
    auto dims = llvm::filter_to_vector(
        group, [&](int64_t dim) { return expanded.getDimSize(dim) != 1; });
    if (dims.size() > 1)
      return std::nullopt;
    wide.push_back(dims.empty() ? group.front() : dims.front());
  }
  return wide;
}

AffineMap softmax::mapToSource(Operation *op, AffineMap map) {
  if (auto cast = dyn_cast<tensor::CastOp>(op))
    return cast.getSource().getType().hasRank() ? map : AffineMap();
  SmallVector<AffineExpr> results;
  if (auto expand = dyn_cast<tensor::ExpandShapeOp>(op)) {
    auto wide = findWideDims(expand, expand.getResultType());
    if (!wide)
      return {};
    for (int64_t dim : *wide)
      results.push_back(map.getResult(dim));
  } else if (auto collapse = dyn_cast<tensor::CollapseShapeOp>(op)) {
    auto wide = findWideDims(collapse, collapse.getSrcType());
    if (!wide)
      return {};
    results.assign(collapse.getSrcType().getRank(),
                   getAffineConstantExpr(0, op->getContext()));
    for (auto [dim, result] : llvm::zip(*wide, map.getResults()))
      results[dim] = result;
  } else {
    return {};
  }
  return AffineMap::get(map.getNumDims(), 0, results, op->getContext());
}

bool softmax::isReshape(Operation *op) {
  return isa<tensor::CollapseShapeOp, tensor::ExpandShapeOp, tensor::ReshapeOp>(
      op);
}

bool softmax::isUnitView(Operation *op) {
  auto type = op->getNumResults() == 1
                  ? dyn_cast<RankedTensorType>(op->getResult(0).getType())
                  : nullptr;
  return type && mapToSource(op, AffineMap::getMultiDimIdentityMap(
                                     type.getRank(), op->getContext()));
}

Value softmax::emitExpansion(ImplicitLocOpBuilder &b, Value tensor,
                             ArrayRef<ReassociationIndices> groups,
                             ArrayRef<OpFoldResult> sizes) {
  RankedTensorType type = cast<RankedTensorType>(tensor.getType())
                              .clone(decomposeMixedValues(sizes).first);
  tensor = b.createOrFold<tensor::CastOp>(
      tensor::CollapseShapeOp::inferCollapsedType(type, groups), tensor);
  if (groups.size() == sizes.size())
    return tensor;
  return b.createOrFold<tensor::ExpandShapeOp>(type, tensor, groups, sizes);
}

Value softmax::emitCollapse(ImplicitLocOpBuilder &b, Value tensor,
                            ArrayRef<ReassociationIndices> groups, Type type) {
  if (std::ssize(groups) != cast<ShapedType>(tensor.getType()).getRank())
    tensor = tensor::CollapseShapeOp::create(b, tensor, groups);
  return b.createOrFold<tensor::CastOp>(type, tensor);
}
