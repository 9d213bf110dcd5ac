// Stabilizes one row program.
//
// One pass over the body gives each value that comes from an exponential a
// scaled form beside the ops that were written. Those stay for as long as they
// are right. At a hazard, the op's result is evaluated from its form instead.

#ifndef SOFTMAX_LIB_TRANSFORMS_STABILIZE_STABILIZER_H
#define SOFTMAX_LIB_TRANSFORMS_STABILIZE_STABILIZER_H

#include "../Roundings.h"
#include "Scaled.h"
#include "Sigmoid.h"

namespace mlir::softmax {

class Stabilizer {
public:
  /// `inputs` has what is known of each. Remarks are collected and not emitted.
  /// `inform` may tell the algebra how they relate.
  Stabilizer(RowsOp op, ArrayRef<Magnitude> inputs,
             function_ref<void(Algebra &)> inform = nullptr);

  Magnitude getOutput(unsigned number);
  /// A significand and an exponent of an output, and what is known of them.
  /// Each is null if there is none.
  std::array<std::pair<Value, Magnitude>, 2> split(unsigned number);
  /// As `Algebra::splitAt`, for an output and an input.
  std::pair<Value, double> splitAt(unsigned number, Value ceiling);
  /// Erases what was emitted in vain, but for `kept`.
  void finish(ValueRange kept = {});

  /// That of all its ops, as they were written.
  Hazard hazard;
  Remarks remarks;

private:
  using Term = ScaledTerm;
  /// `offset + rest`, kept apart because a large offset would round `rest`
  /// away.
  struct Logarithm {
    Exponent offset;
    Value rest;
  };

  void visit(Operation *inner);
  std::optional<Scaled> propagate(Operation *inner);
  Scaled exponentiate(Value power, double logOfBase = 1);
  Scaled round(arith::TruncFOp cast);
  Scaled gather(GatherOp op);
  Scaled keepTiny(Value result, Value operand);
  Value hide(Operation *inner, unsigned hiding);
  Value replace(Value value, Value replacement);
  bool hasForm(Value value) const { return forms.contains(stripCasts(value)); }
  bool isRaw(Value value) const { return raw.contains(stripCasts(value)); }
  bool isRawSum(Value value) const;
  Scaled lookup(Value value);
  /// The same as one term, which later ops then see too.
  Term lookupTerm(Value value);

  // Logarithms.cpp
  bool normalizeSoftmax(Value value);
  Value takeLogOfStable(Value value);
  Value takeLog(const Term &x);
  void visitLog(Operation *log, bool isHazard);
  Value findLogarithm(Value value, const Term &x);
  Value guardOverflow(Value offset, Value rest);
  void combineLogs(Operation *inner);

  RowsOp op;
  Variation variation;
  Magnitudes magnitudes;
  ImplicitLocOpBuilder b;
  FloatBuilder f;
  Algebra algebra;
  Exponents &exponents;
  /// These three are by values without their casts.
  DenseMap<Value, Scaled> forms;
  /// Values whose ops as written take an exponential of an unshifted score.
  DenseSet<Value> raw;
  DenseMap<Value, Logarithm> logarithms;
  /// The natural logarithm of a value, where the program takes it.
  DenseMap<Value, Value> takenLogs;
  /// For a comparison that may stay as written, the one that is always right.
  DenseMap<Value, Value> exactTests;
  /// For the remarks: the sums of raw values, and results that were replaced.
  SmallVector<Operation *> sums;
  DenseSet<Value> balanced;
  bool isSplit = false;
  SmallVector<std::pair<Location, Value>> carried;
};

/// Gathers what comes before the exponentials and reductions, and computes the
/// rest again from that. The exponent then shows, and it takes no second sweep.
void sinkGathers(RowsOp op);

} // namespace mlir::softmax

#endif // SOFTMAX_LIB_TRANSFORMS_STABILIZE_STABILIZER_H
