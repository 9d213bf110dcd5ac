// The parts of a row program that is deep: (E1) to (E3) of RowOps.td. Its
// scores are a matrix product of any depth, and all else is that product's
// epilogue.

#ifndef SOFTMAX_ANALYSIS_DEEP_H
#define SOFTMAX_ANALYSIS_DEEP_H

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "softmax/Analysis/Sweeps.h"

namespace mlir::softmax {

struct Deep {
  /// Null for a program of another form, and for one that breaks a rule.
  static std::optional<Deep> match(RowsOp op);
  /// Only (E1), with the dot and its operands.
  static std::optional<Deep> matchProduct(RowsOp op);

  /// An operand of the dot.
  struct Factor {
    unsigned input;
    /// The lines or the columns.
    unsigned dim;
    /// Whether that is its last dimension, and not the depth.
    bool isTransposed;
  };

  RowsOp op;
  DotOp dot;
  Factor lines, columns;
  unsigned depthDim;
  /// All reductions.
  Sweep sweep;
  /// A value per line that the elements need, though it follows from
  /// reductions. Its first choice does not, and so can be tried. May be null.
  arith::SelectOp guessed;
  /// Where this holds, all outputs of a line are constants. May be null.
  Value isIdle;
};

} // namespace mlir::softmax

#endif // SOFTMAX_ANALYSIS_DEEP_H
