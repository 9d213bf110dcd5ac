// Evaluates scalar arith and math ops, and tracks how far a correct
// implementation may stray from each result.

#ifndef SOFTMAX_LIB_REFERENCE_SCALAR_H
#define SOFTMAX_LIB_REFERENCE_SCALAR_H

#include "Real.h"
#include "mlir/IR/Operation.h"

namespace mlir::softmax::reference {

/// What a value comes from, since the last logarithm. `Weighted` is an
/// exponential with a factor, or with other terms.
enum class Origin : uint8_t { Plain, Exponential, Weighted };

struct Scalar {
  Real value, bound;
  /// For an integer or index type, extended by its sign. An i1 is 0 or 1.
  int64_t integer = 0;
  Origin origin = Origin::Plain;
};

/// A result with the given bound. A value that is not finite is exact, and a
/// bound that is undefined allows anything.
Scalar makeFloat(const Real &value, const Real &bound);

/// A value that is not finite as evaluated here, but might be anything: it came
/// from past the range of `Real`, or from a pole within an operand's bound.
inline Scalar makeUnknown(const Real &value) { return {value, INFINITY}; }

/// `result`, which is unknown too if an operand is.
Scalar inheritUnknown(Scalar result, ArrayRef<const Scalar *> operands);

/// An index into a row, or the outcome of a comparison, which is unknown unless
/// it `isCertain`.
Scalar makePosition(int64_t position, bool isCertain);

/// Adds one rounding to `type` to the bound.
Scalar addRounding(const Scalar &x, Type type);

/// `magnitude * bound`, where no error stays none even at infinity.
Real scaleBound(const Real &magnitude, const Real &bound);

/// The larger value, or NaN if either is.
Scalar getMaximum(const Scalar &x, const Scalar &y);

/// `exp(x)`, as a term whose row has `top` as its largest exponent.
Scalar exponentiate(const Scalar &x, const Real &top, Type type);

Scalar multiply(const Scalar &x, const Scalar &y, Type type);

/// Adds a term to a sum along a row.
Scalar accumulate(const Scalar &sum, const Scalar &term, Type type);

using ScalarFunction = std::function<Scalar(ArrayRef<const Scalar *>)>;

/// The meaning of an op with one result, on one element of each operand, or
/// null if it is not known.
ScalarFunction getScalarFunction(Operation *op);
/// The part of `getScalarFunction` for ops on integers alone.
ScalarFunction getIntegerFunction(Operation *op);

/// The second operand of such an op must pass `checkDivisor`.
bool isIntegerDivision(Operation *op);
LogicalResult checkDivisor(Operation *op, const Scalar &divisor);

/// `number` in the representation that `Scalar::integer` has for `type`.
Scalar makeInteger(const APInt &number, Type type);
APInt toAPInt(const Scalar &scalar, Type type);

} // namespace mlir::softmax::reference

#endif // SOFTMAX_LIB_REFERENCE_SCALAR_H
