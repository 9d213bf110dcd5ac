// The sizes of a row program's domain, and positions in it.

#ifndef SOFTMAX_LIB_CODEGEN_DOMAIN_H
#define SOFTMAX_LIB_CODEGEN_DOMAIN_H

#include "softmax/Dialect/SoftmaxOps.h"
#include "softmax/Support/Int.h"

namespace mlir::softmax {

/// A coordinate for each dimension of the domain.
using Position = SmallVector<Int>;

struct Domain {
  /// Reads the sizes off the memrefs that `op` works on.
  Domain(ImplicitLocOpBuilder &b, RowsOp op);

  /// Sets the coordinates along `dims`, outermost first, from their flat index.
  void delinearize(Int flat, ArrayRef<unsigned> dims, Position &position) const;

  Bool hasColumn(const Int &column) const {
    Bool started = 0 <= column;
    return started & (column < width);
  }

  SmallVector<Int> sizes;
  /// The side dimension, and those whose size is known to be 1, are in neither
  /// list.
  SmallVector<unsigned> rowDims, reducedDims;
  Int rows = 1, width = 1;
};

} // namespace mlir::softmax

#endif // SOFTMAX_LIB_CODEGEN_DOMAIN_H
