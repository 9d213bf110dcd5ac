#include "RowSet.h"

#include "softmax/Data/Tensor.h"

using namespace mlir;
using namespace mlir::softmax;
using namespace mlir::softmax::reference;

RowSet::RowSet(ArrayRef<int64_t> shape, ArrayRef<int64_t> axes) : shape(shape) {
  for (int64_t dim = 0, rank = std::ssize(shape); dim < rank; ++dim)
    isAxis.push_back(llvm::is_contained(axes, dim) ||
                     llvm::is_contained(axes, dim - rank));
}

SmallVector<int64_t> RowSet::getShape(int64_t size) const {
  SmallVector<int64_t> sizes;
  for (auto [own, reduced] : llvm::zip(shape, isAxis))
    sizes.push_back(reduced ? size : own);
  return sizes;
}

SmallVector<int64_t> RowSet::getOuterShape() const {
  SmallVector<int64_t> sizes;
  for (auto [own, reduced] : llvm::zip(shape, isAxis))
    if (!reduced)
      sizes.push_back(own);
  return sizes;
}

void RowSet::forEach(function_ref<void(Row)> visit) const {
  SmallVector<int64_t> outer = getShape(1), inner;
  if (llvm::is_contained(outer, 0))
    return;
  for (auto [own, reduced] : llvm::zip(shape, isAxis))
    inner.push_back(reduced ? own : 1);
  SmallVector<int64_t> strides = getDenseStrides(shape);
  std::vector<int64_t> indices;
  forEachOffset(inner, strides,
                [&](int64_t, int64_t offset) { indices.push_back(offset); });
  int64_t previous = 0;
  forEachOffset(outer, strides, [&](int64_t number, int64_t start) {
    for (int64_t &index : indices)
      index += start - previous;
    previous = start;
    visit({number, indices});
  });
}
