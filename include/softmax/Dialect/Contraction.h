// The parts of a row program that contracts, as attention does.

#ifndef SOFTMAX_DIALECT_CONTRACTION_H
#define SOFTMAX_DIALECT_CONTRACTION_H

#include "softmax/Dialect/Variation.h"

namespace mlir::softmax {

/// Needs a program that has passed its verifier.
struct Contraction {
  explicit Contraction(RowsOp op);

  DotOp dot;
  /// The numbers of three inputs.
  unsigned query, key, value;
  /// Dimensions of the domain: the axis, and the two on the side.
  unsigned keyDim, depthDim, featureDim;
  int64_t depth, features;
  /// The row dimensions that neither keys nor values span.
  DimSet queryDims;
};

/// A rule that a program breaks, and the op that breaks it.
struct Breach {
  Operation *op;
  std::string expectation;
};

/// Checks (A1) and (A2). The maps must be valid.
std::optional<Breach> findOperandBreach(RowsOp op);
/// Checks (A3), (A4) and (D4). A pass asks this before it keeps what it built.
std::optional<Breach> findBodyBreach(RowsOp op, const Variation &variation);

} // namespace mlir::softmax

#endif // SOFTMAX_DIALECT_CONTRACTION_H
