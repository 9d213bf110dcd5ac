#include "Addressing.h"

using namespace mlir;
using namespace mlir::softmax;

std::optional<Addressing> Addressing::read(const Fields &fields,
                                           ArrayRef<int64_t> table,
                                           ArrayRef<int64_t> indices,
                                           ArrayRef<int64_t> elements) {
  Addressing at{fields.get({"offset_dims", "update_window_dims"}),
                fields.get({"collapsed_slice_dims", "inserted_window_dims"}),
                fields.get({"operand_batching_dims", "input_batching_dims"}),
                fields.get({"start_index_map", "scatter_dims_to_operand_dims"}),
                fields.get({"start_indices_batching_dims",
                            "scatter_indices_batching_dims"}),
                fields.getOne({"index_vector_dim"})};
  Ints dropped = at.collapsedDims, addressed = at.startDims;
  dropped.append(at.batchDims);
  addressed.append(at.batchDims);
  Ints kept = listOthers(std::ssize(table), dropped),
       outer = listOthers(std::ssize(elements), at.windowDims),
       spanned = listOthers(std::ssize(indices), at.vectorDim);
  bool hasVector = spanned.size() < indices.size();
  if (!areDims(dropped, std::ssize(table)) ||
      !areDims(addressed, std::ssize(table)) ||
      !areDims(at.windowDims, std::ssize(elements)) ||
      !areDims(at.indexBatchDims, std::ssize(indices)) ||
      llvm::is_contained(at.indexBatchDims, at.vectorDim) ||
      kept.size() != at.windowDims.size() || outer.size() != spanned.size() ||
      at.batchDims.size() != at.indexBatchDims.size() ||
      std::ssize(at.startDims) != (hasVector ? indices[at.vectorDim] : 1))
    return std::nullopt;

  at.ofIndices.assign(indices.size(), -1);
  for (auto [own, dim] : llvm::zip(spanned, outer))
    at.ofIndices[own] = dim;
  at.along.assign(table.size(), -1);
  at.window.assign(table.size(), 1);
  for (auto [own, dim] : llvm::zip(kept, at.windowDims)) {
    at.along[own] = dim;
    at.window[own] = elements[dim];
    if (elements[dim] > table[own])
      return std::nullopt;
  }
  for (auto [own, dim] : llvm::zip(at.batchDims, at.indexBatchDims))
    at.along[own] = at.ofIndices[dim];
  return at;
}

SmallVector<AffineExpr> Addressing::locateStart(ArrayRef<AffineExpr> place,
                                                int64_t number,
                                                MLIRContext *context) const {
  return llvm::map_to_vector(ofIndices, [&](int64_t dim) {
    return dim < 0 ? getAffineConstantExpr(number, context) : place[dim];
  });
}
