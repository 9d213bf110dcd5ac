// The integers that thresholds and choices are found in: a key for each value,
// and whole units for each weight. Sums of those are the same in any order.

#ifndef SOFTMAX_LIB_CODEGEN_KEYS_H
#define SOFTMAX_LIB_CODEGEN_KEYS_H

#include "softmax/Dialect/SoftmaxOps.h"
#include "softmax/Support/Float.h"
#include "softmax/Support/Int.h"

namespace mlir::softmax {

/// Signed integers in the order of floats, with -0 as 0 and NaN as the largest.
/// Each method takes scalars or vectors.
class Keys {
public:
  /// `source` is the value in the row program's body.
  Keys(ImplicitLocOpBuilder &b, Value source);

  Value encode(Value value) const;
  Value decode(Value key) const;
  /// A key that none of a row passes. Some CPUs flush a maximum of subnormals.
  Value getCeiling(Value max) const;
  Value constant(int64_t number, int64_t lanes = 1) const;
  Value getLowest() const { return constant(-infinity); }

  /// `top - encode(value)`, in one instruction, for a value of the same sign
  /// that is no larger. Any other number, 0 too, gives at least a positive
  /// `top`, unsigned.
  Value getDepth(Value value, Value top) const;
  /// How many keys from `top` down that serves. It serves no NaN.
  Value countShallow(Value top) const;

  IntegerType type;
  /// The bits of the fraction, and how many of them are 0 in every key.
  int64_t fraction, grain;

private:
  ImplicitLocOpBuilder &b;
  Type real;
  int64_t infinity;
};

/// An amount of units. No row has more.
inline Int asUnits(ImplicitLocOpBuilder &b, Value amount) {
  return {b, amount, 0, kMaxSelectedWidth << kWeightBits};
}

/// The units of a weight, as i64. `source` is its value in the body.
Value emitUnits(ImplicitLocOpBuilder &b, Value weight, Value source);

/// The units that `share` of `total` has, which is at least 1.
Int emitShareOf(ImplicitLocOpBuilder &b, Value share, const Int &total);
/// The unit that random `bits` choose, counted from 1.
Int emitDrawOf(ImplicitLocOpBuilder &b, Value bits, const Int &total);

} // namespace mlir::softmax

#endif // SOFTMAX_LIB_CODEGEN_KEYS_H
