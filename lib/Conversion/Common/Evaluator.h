// Emits the scalar code of a row program at one place of its domain.

#ifndef SOFTMAX_LIB_CONVERSION_COMMON_EVALUATOR_H
#define SOFTMAX_LIB_CONVERSION_COMMON_EVALUATOR_H

#include "softmax/Dialect/Variation.h"

namespace mlir::softmax {

/// Gives each value of the body its counterpart in the generated code: a
/// scalar, or a vector for several places at once. Ops are emitted on first
/// use, so a sweep computes only what it needs.
class Evaluator {
public:
  /// Emits a value that is not simply its op on its operands: an argument, a
  /// position, a size. Returns null for any other.
  using Leaf = std::function<Value(Value)>;

  /// Values that `row` has are taken from there, so they are computed once.
  Evaluator(ImplicitLocOpBuilder &b, RowsOp op, int64_t lanes, Leaf leaf,
            const Evaluator *row = nullptr)
      : b(b), body(op.getBody()), lanes(lanes), leaf(std::move(leaf)),
        row(row) {}

  Value get(Value value);
  void bind(Value value, Value emitted) { known[value] = emitted; }

  /// Emits all values that are the same along the row and need no more than
  /// `depth` sweeps, so that no loop over the row recomputes them.
  void emitRowValues(const Variation &variation, unsigned depth);

private:
  bool resolve(Value value);
  void emit(Operation *op);

  ImplicitLocOpBuilder &b;
  Block *body;
  int64_t lanes;
  Leaf leaf;
  const Evaluator *row;
  DenseMap<Value, Value> known;
};

} // namespace mlir::softmax

#endif // SOFTMAX_LIB_CONVERSION_COMMON_EVALUATOR_H
