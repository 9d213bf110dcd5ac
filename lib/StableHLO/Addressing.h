// How a gather or a scatter finds its places.

#ifndef SOFTMAX_LIB_STABLEHLO_ADDRESSING_H
#define SOFTMAX_LIB_STABLEHLO_ADDRESSING_H

#include "Fields.h"
#include "mlir/IR/AffineExpr.h"

namespace mlir::softmax {

/// The *table* is the operand that is indexed, and the *elements* are a
/// gather's result or a scatter's updates.
struct Addressing {
  /// None if the attributes do not suit these shapes.
  static std::optional<Addressing> read(const Fields &fields,
                                        ArrayRef<int64_t> table,
                                        ArrayRef<int64_t> indices,
                                        ArrayRef<int64_t> elements);

  /// Where the indices hold a start's part `number`, for a place among the
  /// elements.
  SmallVector<AffineExpr> locateStart(ArrayRef<AffineExpr> place,
                                      int64_t number,
                                      MLIRContext *context) const;

  /// The attributes: dimensions of the elements, of the table, and of the
  /// indices.
  Ints windowDims;
  Ints collapsedDims, batchDims, startDims;
  Ints indexBatchDims;
  int64_t vectorDim = 0;

  /// By the table's dimension: that of the elements which runs along it or -1,
  /// and the size of a window.
  Ints along, window;
  /// By the indices' dimension: that of the elements, or -1 for `vectorDim`.
  Ints ofIndices;
};

} // namespace mlir::softmax

#endif // SOFTMAX_LIB_STABLEHLO_ADDRESSING_H
