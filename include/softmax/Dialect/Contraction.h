// The parts of a row program that has the form of attention.

#ifndef SOFTMAX_DIALECT_CONTRACTION_H
#define SOFTMAX_DIALECT_CONTRACTION_H

#include "softmax/Dialect/Forms.h"

namespace mlir::softmax {

struct Contraction {
  explicit Contraction(RowsOp op);

  /// The inputs that span both the axis and the features.
  static SmallVector<unsigned> findValues(RowsOp op);

  DotOp dot;
  /// The numbers of three inputs.
  unsigned query, key, value;
  /// Dimensions of the domain: the axis, and the two on the side.
  unsigned keyDim, depthDim, featureDim;
  int64_t depth, features;
  /// The row dimensions that neither keys nor values span.
  DimSet queryDims;
};

} // namespace mlir::softmax

#endif // SOFTMAX_DIALECT_CONTRACTION_H
