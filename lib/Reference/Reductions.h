// The reductions of a row program, on one row.

#ifndef SOFTMAX_LIB_REFERENCE_REDUCTIONS_H
#define SOFTMAX_LIB_REFERENCE_REDUCTIONS_H

#include "Scalar.h"

namespace mlir::softmax::reference {

/// Whether a value varies along the row, and along the side dimension.
struct Span {
  bool row = false, side = false;
};

/// A value of a row program in one row. It has a single entry along a dimension
/// that it does not vary along.
struct Line {
  static Line uniform(const Scalar &entry) { return {{entry}}; }

  const Scalar &at(int64_t column, int64_t place = 0) const {
    return entries[(span.row ? column : 0) * places + (span.side ? place : 0)];
  }

  std::vector<Scalar> entries;
  Span span;
  /// The entries for each column.
  int64_t places = 1;
};

/// The values of a program that contracts.
struct ValueInput {
  /// The argument of the body.
  Value argument;
  /// For each multiple of the values: what it would be if they were 1.
  DenseMap<Value, Line> factors;
};

/// The lines of the results of `op`, a reduction. `lines` gives its operands.
SmallVector<Line, 2> reduce(Operation *op, int64_t width, int64_t sideSize,
                            const DenseMap<Value, Line> &lines,
                            const ValueInput &values);

/// The sum of `query[d] * key(d)`.
Scalar multiplyAndAdd(ArrayRef<Scalar> query, function_ref<Scalar(int64_t)> key,
                      Type type);

/// The sum of `term(0)` to `term(count - 1)`.
Scalar addUp(int64_t count, Type type, function_ref<Scalar(int64_t)> term);

} // namespace mlir::softmax::reference

#endif // SOFTMAX_LIB_REFERENCE_REDUCTIONS_H
