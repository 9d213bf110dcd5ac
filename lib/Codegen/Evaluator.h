// Emits the scalar code of a row program at one place of its domain.

#ifndef SOFTMAX_LIB_CODEGEN_EVALUATOR_H
#define SOFTMAX_LIB_CODEGEN_EVALUATOR_H

#include "softmax/Dialect/Variation.h"

namespace mlir::softmax {

/// Gives each value of the body its counterpart in the generated code: a
/// scalar, or a vector for several places at once. Ops are emitted on first
/// use, so a sweep computes only what it needs. The side dimension is unrolled:
/// a value that varies along it has a counterpart for each `side`.
class Evaluator {
public:
  /// Emits a value that is not simply its op on its operands: an argument, a
  /// position, a size. Returns null for any other.
  using Leaf = std::function<Value(Value, int64_t side)>;

  /// Values that `row` has are taken from there, so they are computed once.
  Evaluator(ImplicitLocOpBuilder &b, RowsOp op, const Variation &variation,
            int64_t lanes, Leaf leaf, const Evaluator *row = nullptr)
      : b(b), body(op.getBody()), variation(variation),
        sideSize(op.getSideSize()), loopsOnSide(op.contracts()), lanes(lanes),
        leaf(std::move(leaf)), row(row) {}

  Value get(Value value, int64_t side = 0);
  void bind(Value value, Value emitted, int64_t side = 0) {
    known[{value, side}] = emitted;
  }

  /// Emits all values that are the same along the row and need no more than
  /// `depth` sweeps, so that no loop over the row recomputes them. Where the
  /// side is a loop, as in a program that contracts, it leaves out those that
  /// vary along that.
  void emitRowValues(unsigned depth);
  /// The leaf then knows the place along the side, and emits the sums over it.
  void loopAlongSide() {
    loopsOnSide = true;
    sideSize = 1;
  }

  int64_t getLanes() const { return lanes; }
  int64_t getSideSize() const { return sideSize; }

private:
  using Key = std::pair<Value, int64_t>;

  Key getKey(Value value, int64_t side) const {
    return {value, side && variation.variesOnSide(value) ? side : 0};
  }
  SmallVector<Key> getOperands(Operation *op, int64_t side) const;
  bool resolve(Key key);
  void emit(Operation *op, int64_t side);

  ImplicitLocOpBuilder &b;
  Block *body;
  const Variation &variation;
  int64_t sideSize;
  bool loopsOnSide;
  int64_t lanes;
  Leaf leaf;
  const Evaluator *row;
  DenseMap<Key, Value> known;
};

} // namespace mlir::softmax

#endif // SOFTMAX_LIB_CODEGEN_EVALUATOR_H
