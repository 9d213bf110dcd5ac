// The state of --softmax-stabilize in one row program.

#ifndef SOFTMAX_LIB_TRANSFORMS_STABILIZE_STABILIZER_H
#define SOFTMAX_LIB_TRANSFORMS_STABILIZE_STABILIZER_H

#include "../Roundings.h"
#include "Scaled.h"
#include "Sigmoid.h"
#include "softmax/Dialect/Forms.h"

namespace mlir::softmax {

/// `sum(up) - sum(down) + rest`, kept apart because a large offset would round
/// `rest` away.
struct Logarithm {
  Exponents up, down;
  Value rest;
};

class Stabilizer {
public:
  explicit Stabilizer(RowsOp op)
      : op(op), variation(op), b(op.getLoc(), op.getContext()), f(b),
        algebra(b, variation), isGeneral(getForm(op) == Form::General) {}

  void run(bool remarks);

private:
  void visit(Operation *inner);
  std::optional<Scaled> propagate(Operation *inner);
  std::optional<Scaled> add(Operation *inner);
  std::optional<Scaled> combineUnderLarger(Operation *inner);
  std::optional<Scaled> mask(arith::SelectOp select);
  std::optional<Scaled> sum(SumOp sum, const Scaled &term);
  Scaled round(arith::TruncFOp cast);
  bool needsOwnPivot(SumOp sum, const Exponent &score);
  void compareWithConstant(arith::CmpFOp compare);
  bool normalizeSoftmax(Value value);
  bool takeLogOfOdds(math::LogOp log);
  void takeLog(math::LogOp log);
  Value guardOverflow(Value offset, Value rest);
  void combineLogs(Operation *inner);
  Value replace(Value value, Value replacement);

  Scaled lookup(Value value);
  Value orOne(Value value, Type type) {
    return value ? value : f.widen(f.constant(type, 1));
  }
  /// Whether `value` is a multiple of the values, as in rule (A4).
  bool holdsValues(Value value) const {
    return value && !isGeneral && variation.variesInRow(value) &&
           variation.variesOnSide(value);
  }
  Value findSharedFactor(Value weight);
  Value maskScore(Value score, Value weight);
  Value evaluate(Scaled value, Type type);
  void noteLostFactor(Operation *inner);
  Operation *findBlocker(SumOp sum, const DenseSet<Operation *> &live) const;
  void report();

  RowsOp op;
  Variation variation;
  ImplicitLocOpBuilder b;
  FloatBuilder f;
  Algebra algebra;
  /// If so, each place along the sides may have a pivot of its own.
  bool isGeneral;
  /// These three are by values without their casts.
  DenseMap<Value, Scaled> scaled;
  /// The forms of values that were replaced, for a logarithm to use.
  DenseMap<Value, Scaled> balanced;
  /// Logarithms that hold a maximum.
  DenseMap<Value, Logarithm> logarithms;
  /// What is summed, and the exponents of those that have no weight.
  DenseSet<Value> plainTerms;
  Exponents plainScores;
  DenseMap<Value, Value> pivotOfScore;
  /// Pivots taken only over the elements whose weight is not 0.
  DenseSet<Value> maskedPivots;
  /// The same for two terms that are added.
  DenseSet<Value> maskedPairs;
  /// Numerators between 1 and the number of terms that were added in them.
  DenseSet<Value> bounded;
  SmallVector<SumOp> expSums;
  SmallVector<Location> repairedLogs;
  /// Ops that use a value that still has its factor.
  DenseSet<Operation *> blockers;
  /// Multiples of an exponential, and the op that kept it from being shifted.
  DenseMap<Value, Operation *> lost;
};

} // namespace mlir::softmax

#endif // SOFTMAX_LIB_TRANSFORMS_STABILIZE_STABILIZER_H
