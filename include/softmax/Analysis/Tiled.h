// The parts of a row program that is tiled: (B1) to (B4) of RowOps.td. Its
// scores form a matrix of lines and columns, which no tensor holds.

#ifndef SOFTMAX_ANALYSIS_TILED_H
#define SOFTMAX_ANALYSIS_TILED_H

#include "softmax/Analysis/Walks.h"

namespace mlir::softmax {

struct Tiled {
  /// Null for a program of either form, and for one that breaks a rule.
  static std::optional<Tiled> match(RowsOp op);

  /// An input that takes part in a matrix product.
  struct Matrix {
    unsigned input;
    /// The lines or the columns, and its side dimension.
    unsigned dim, sideDim;
    int64_t width;
    Type element;

    bool operator==(const Matrix &other) const { return input == other.input; }
  };
  struct Dot {
    Value result;
    Matrix lines, columns;
  };
  /// In a program with no axes, each result counts as a sum of one term.
  struct Sum {
    Value result;
    /// Without its rounding, if it `isRounded` to the factor's type.
    Value weight;
    std::optional<Matrix> factor;
    bool isRounded = false;
    /// The operands that are computed from it.
    SmallVector<unsigned, 1> outputs;
  };

  /// The same with these sums alone, and the dots that they need.
  Tiled keep(ArrayRef<Sum> kept) const;
  /// The values that the weights are computed from, each after its own sources.
  /// It stops at dots, and at `softmax.needs_mask`.
  SmallVector<Value> listSources() const;
  SmallVector<Matrix> listMatrices() const;
  /// The 16-bit type in which tensor cores may take all products, or null.
  Type findNarrowType() const;

  RowsOp op;
  /// That of all dots and sums.
  Type type;
  unsigned lineDim, columnDim;
  bool reducesColumns;
  /// The other dimensions that are not on the side: those that are kept, and
  /// those that are reduced.
  SmallVector<unsigned> groupDims, walkDims;
  SmallVector<Dot, 2> dots;
  SmallVector<Sum, 2> sums;
  /// No column beyond one of these adds to a sum. They do not vary along
  /// `walkDims`.
  SmallVector<Limit, 2> limits;
  /// If the keys are its columns. It does not vary along `walkDims` either.
  NeedsMaskOp segments;
  /// Where a tensor says which lines each column counts for, as it does if the
  /// lines are keys: the limits along the lines, and their segments or null.
  SmallVector<Limit, 2> crossLimits;
  NeedsMaskOp crossSegments;
};

} // namespace mlir::softmax

#endif // SOFTMAX_ANALYSIS_TILED_H
