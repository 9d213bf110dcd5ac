#include "Slices.h"

using namespace mlir;
using namespace mlir::softmax;
using namespace mlir::softmax::reference;

/// The indices of the elements of `slice`, in row-major order.
static FailureOr<SmallVector<int64_t>>
listSlice(Operation *op, ArrayRef<int64_t> shape, const Slice &slice) {
  if (llvm::any_of(slice.sizes, [](int64_t size) { return size < 0; }))
    return emitError(op->getLoc()) << "a size is negative";
  if (llvm::is_contained(slice.sizes, 0))
    return SmallVector<int64_t>();
  if (failed(Array::checkFits(op, slice.sizes)))
    return failure();
  SmallVector<int64_t> indices{0};
  for (auto [extent, offset, size, stride] :
       llvm::zip(shape, slice.offsets, slice.sizes, slice.strides)) {
    __int128_t last = offset + static_cast<__int128_t>(size - 1) * stride;
    if (offset < 0 || offset >= extent || last < 0 || last >= extent)
      return op->emitOpError()
             << "expects a slice inside shape " << formatShape(shape);
    SmallVector<int64_t> longer;
    for (int64_t outer : indices)
      for (int64_t step = 0; step < size; ++step)
        longer.push_back(outer * extent + offset + step * stride);
    indices = std::move(longer);
  }
  return indices;
}

static void copyElement(const Array &from, int64_t source, Array &to,
                        int64_t target) {
  to.elements[target] = from.elements[source];
  if (!to.integers.empty())
    to.integers[target] = from.integers[source];
}

FailureOr<Array> reference::readSlice(Operation *op, const Array &whole,
                                      const Slice &slice) {
  FailureOr<SmallVector<int64_t>> indices = listSlice(op, whole.shape, slice);
  if (failed(indices))
    return failure();
  Array part = Array::zeros(whole.element, slice.sizes);
  for (int64_t own = 0; own < part.size(); ++own)
    copyElement(whole, (*indices)[own], part, own);
  return part;
}

LogicalResult reference::writeSlice(Operation *op, const Array &part,
                                    Array &whole, const Slice &slice) {
  FailureOr<SmallVector<int64_t>> indices = listSlice(op, whole.shape, slice);
  if (failed(indices))
    return failure();
  auto isLong = [](int64_t size) { return size != 1; };
  if (!llvm::equal(llvm::make_filter_range(part.shape, isLong),
                   llvm::make_filter_range(slice.sizes, isLong)))
    return op->emitOpError() << "expects shape " << formatShape(slice.sizes)
                             << ", but got " << formatShape(part.shape);
  for (int64_t own = 0; own < part.size(); ++own)
    copyElement(part, own, whole, (*indices)[own]);
  return success();
}
