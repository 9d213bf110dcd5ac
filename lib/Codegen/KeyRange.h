// The keys that count for a query, by the limits of a walk.

#ifndef SOFTMAX_LIB_CODEGEN_KEYRANGE_H
#define SOFTMAX_LIB_CODEGEN_KEYRANGE_H

#include "Evaluator.h"
#include "softmax/Analysis/Walks.h"
#include "softmax/Support/Int.h"

namespace mlir::softmax {

/// A row has no more keys than this, and a program no more rows, so that all
/// arithmetic on them fits 32 bits.
constexpr int64_t kMaxKeys = int64_t{1} << 30, kMaxQueries = int64_t{1} << 30;

/// From `begin` up to `end`. It is empty unless `begin < end`.
struct KeyRange {
  /// `row` evaluates one row, which has `keys` keys.
  static KeyRange find(ImplicitLocOpBuilder &b, ArrayRef<Limit> limits,
                       Evaluator &row, const Int &keys);

  Int begin, end;
};

} // namespace mlir::softmax

#endif // SOFTMAX_LIB_CODEGEN_KEYRANGE_H
