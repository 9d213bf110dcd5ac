// Numbers whose exponential factors are carried as symbols.
//
// A value is a sum of terms `significand * exp(exponent)`. Products multiply
// out, so that factors cancel by identity. Terms are *aligned* to one, under
// their larger exponent, only for an op that needs that.

#ifndef SOFTMAX_LIB_TRANSFORMS_STABILIZE_SCALED_H
#define SOFTMAX_LIB_TRANSFORMS_STABILIZE_SCALED_H

#include "Exponents.h"
#include "Magnitudes.h"

namespace mlir::softmax {

/// A term is 0 unless `condition` is as `holds` says.
struct Condition {
  bool operator==(const Condition &other) const {
    return condition == other.condition && holds == other.holds;
  }

  Value condition;
  bool holds;
  /// Whether it also hides a division, and so must be applied last.
  bool isOuter = false;
};

/// `product(above) / product(below) * exp(exponent)`. The factors are f32 or
/// f64, whatever the type of the value that it stands for.
struct ScaledTerm {
  using Factors = SmallVector<Value, 2>;

  Factors above, below;
  Exponent exponent;
  SmallVector<Condition, 1> conditions;
  /// Whether a sum went into it.
  bool summed = false;
};

/// With no terms it is 0.
using Scaled = SmallVector<ScaledTerm, 1>;

/// Arithmetic on such numbers. What it emits in vain is left dead.
class Algebra {
public:
  using Term = ScaledTerm;

  Algebra(RowsOp op, ImplicitLocOpBuilder &b, const Variation &variation,
          Magnitudes &magnitudes);

  // Scaled.cpp
  Scaled lift(Value plain);
  Scaled add(Scaled x, const Scaled &y);
  Scaled negate(Scaled x);
  Scaled multiply(Scaled x, Scaled y);
  Scaled divide(const Scaled &x, Term y);
  /// `x` to the power of a constant, or of a value.
  Term raise(Term x, double power);
  Term raise(const Term &x, Value power);
  Term abs(Term x);
  Scaled mask(Scaled x, Value condition, bool holds) const;

  // Alignment.cpp
  /// Two terms as multiples of one.
  struct Aligned {
    Term unit;
    Value first, second;
  };
  Aligned align(Term x, Term y);
  Term align(const Scaled &x);
  Term select(Value condition, Term x, Term y);
  /// The larger or the smaller of two terms, as the op `written` would choose.
  Term choose(Operation *written, const Term &x, const Term &y);
  Value compare(arith::CmpFPredicate predicate, const Scaled &x,
                const Scaled &y);

  // Sums.cpp
  Scaled sum(const Scaled &x, Type type);
  Term max(Term x);

  // Evaluation.cpp
  struct Evaluated {
    Value value;
    /// Whether no exponential in it can overflow.
    bool isBounded;
  };
  Evaluated evaluate(const Scaled &x, Type type);
  bool isBounded(const Term &x);
  Term meetCeilings(Term x);
  /// A significand, and one exponent. Each is null if there is none.
  std::pair<Value, Value> split(Term x);
  /// Null for 1.
  Value emitSignificand(const Term &x);

  /// The multiple of `ceiling` in the exponent, and the value of the rest of
  /// the term. Null unless that cannot overflow.
  std::pair<Value, double> splitAt(Term x, const Symbol &ceiling);

  /// A sum under its own pivot, and under `times` one that counts more
  /// elements.
  struct Alternative {
    Symbol own, shared;
    Value ownTotal, sharedTotal;
    double times = 1;
  };
  SmallVector<Alternative, 0> alternatives;
  Exponents exponents;
  /// Ops that a second run of the pass would take for a hazard.
  SmallVector<Operation *> repairs;

private:
  /// A maximum that was taken over `exponent`, where no condition failed and
  /// none of `weights` was 0.
  struct Ceiling {
    Symbol top;
    Exponent exponent;
    Symbol score;
    SmallVector<Condition, 1> conditions;
    Term::Factors weights;
  };
  Value one(Type type) const { return f.widen(f.constant(type, 1)); }
  Value orOne(Value value) const { return value ? value : one(b.getF32Type()); }
  bool mayBeZero(Value factor);
  Value emitIsZero(Value factor);
  Value multiplyAll(ArrayRef<Value> factors, Value first = nullptr) const;
  Value applyCondition(const Condition &condition, Value value) const;
  Term multiply(Term x, const Term &y);
  Term invert(Term x);
  Term flatten(const Term &x);
  static constexpr double kSlack = 0x1p15;
  Term moveIntoExponent(Term x, double slack = kSlack);
  void cancelAtPosition(Term &x) const;

  Term takeCommon(Term &x, Term &y) const;
  std::pair<Symbol, Symbol> emitSymbols(Term &x, Term &y);
  Symbol hide(Symbol score, ArrayRef<Condition> conditions,
              ArrayRef<Value> weights);

  bool holdsValues(Value value) const;
  Term::Factors findSharedFactors(ArrayRef<Value> weights);
  Term sum(const Term &x, Type type, bool isAlone);
  Power findScore(Term &inside, Term &outside);

  Term guard(Term x);
  Term sharePivots(const Term &own);
  bool isBounded(const Pairing &pairing);
  Value emitExponential(const Symbol &small, const Symbol &large, double times);
  Value divideByAll(Value value, ArrayRef<Value> factors);
  Value weigh(Value exponential, const Term &x);
  Value evaluateBounded(const Term &x);
  Value evaluateInHalves(const Term &x);

  RowsOp op;
  ImplicitLocOpBuilder &b;
  FloatBuilder f;
  const Variation &variation;
  Magnitudes &magnitudes;
  /// If so, each place along the sides has a pivot of its own anyway.
  bool isGeneral;
  DenseMap<Value, Value> zeroTests, hiddenTests;
  DenseMap<Value, Term> tinyConstants;
  SmallVector<Ceiling, 0> ceilings;
  /// `exp(small - large)`, where an alignment has it already.
  DenseMap<std::pair<Value, Value>, Value> shares;
  /// Comparisons with 0, and the symbol of what they test.
  DenseMap<Value, Value> tested;
};

} // namespace mlir::softmax

#endif // SOFTMAX_LIB_TRANSFORMS_STABILIZE_SCALED_H
