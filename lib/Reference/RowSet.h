// The rows of a dense tensor.

#ifndef SOFTMAX_LIB_REFERENCE_ROWSET_H
#define SOFTMAX_LIB_REFERENCE_ROWSET_H

#include "mlir/Support/LLVM.h"
#include "llvm/ADT/SmallVector.h"

namespace mlir::softmax::reference {

struct Row {
  int64_t size() const { return std::ssize(indices); }

  /// The row's index in a tensor that has one element per row.
  int64_t number;
  /// Its elements' indices in the whole tensor, with the last axis fastest.
  ArrayRef<int64_t> indices;
};

class RowSet {
public:
  /// A negative axis counts from the end. Rank 0 is one row of one element.
  RowSet(ArrayRef<int64_t> shape, ArrayRef<int64_t> axes);

  /// The shape, with `size` along each axis.
  SmallVector<int64_t> getShape(int64_t size) const;
  /// The shape without the axes.
  SmallVector<int64_t> getOuterShape() const;
  void forEach(function_ref<void(Row)> visit) const;

private:
  SmallVector<int64_t> shape;
  SmallVector<bool> isAxis;
};

} // namespace mlir::softmax::reference

#endif // SOFTMAX_LIB_REFERENCE_ROWSET_H
