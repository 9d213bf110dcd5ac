// The numbers of docs/numerics.md.

#ifndef SOFTMAX_LIB_REFERENCE_CONTRACT_H
#define SOFTMAX_LIB_REFERENCE_CONTRACT_H

#include "mlir/IR/BuiltinTypes.h"
#include "llvm/ADT/APFloat.h"

#include <cfloat>
#include <cmath>

namespace mlir::softmax::reference {

/// The bounds for f64 are those for f32 times this.
inline double getScale(Type type) { return type.isF64() ? 1e-8 : 1; }

/// The relative error of a probability whose score is `gap` below the maximum.
inline long double getProbabilityError(long double gap, Type type) {
  return (4e-6 + 2e-7 * gap) * getScale(type);
}

/// What dividing by a temperature adds to that: one more rounding of the gap.
inline long double getDivisionError(long double gap, Type type) {
  return 0x1p-23 * gap * getScale(type);
}

/// The absolute error of a log-domain value.
inline long double getLogarithmError(long double value, Type type) {
  return (4e-6 + 4e-7 * std::abs(value)) * getScale(type);
}

/// A magnitude under this may become 0.
inline double getSmallestNormal(Type type) {
  return type.isF64() ? 0x1p-1022 : 0x1p-126;
}

/// The relative error of one rounding to f32 or f64.
inline double getRoundoff(Type type) { return 0x1p-24 * getScale(type); }

/// The error of a dot product, as a share of its terms' magnitudes. Summing in
/// any order takes `depth` roundings, and tensor cores truncate.
inline double getDotError(int64_t depth, Type type) {
  return static_cast<double>(depth + 4) * getRoundoff(type);
}

/// The relative error of a weight that is rounded to the type of the values.
inline double getWeightRoundoff(Type values) {
  return values.isF16() ? 0x1p-11 : values.isBF16() ? 0x1p-8 : 0;
}

/// Its absolute error, where the largest weight of the row is 1.
/// Weights of bf16 are scaled down by up to 8 times the number of keys, which
/// keeps their sum of values in range.
inline double getWeightUnderflow(Type values, Type computing, size_t keys) {
  double headroom = values.isBF16() ? 8 * static_cast<double>(keys) : 1;
  return values.isF16() ? 0x1p-25 : headroom * getSmallestNormal(computing);
}

inline double getLargest(Type type) {
  if (type.isF32() || type.isF64())
    return type.isF64() ? DBL_MAX : FLT_MAX;
  return APFloat::getLargest(cast<FloatType>(type).getFloatSemantics())
      .convertToDouble();
}

inline double roundToNearest(double value, Type type) {
  APFloat number(value);
  bool inexact = false;
  number.convert(cast<FloatType>(type).getFloatSemantics(),
                 APFloat::rmNearestTiesToEven, &inexact);
  return number.convertToDouble();
}

/// One unit in the last place of `type`, at `value`.
inline double getUlp(double value, Type type) {
  const llvm::fltSemantics &format = cast<FloatType>(type).getFloatSemantics();
  int exponent =
      std::max<int>(std::ilogb(value), APFloat::semanticsMinExponent(format));
  if (!std::isfinite(value))
    return 0;
  return std::ldexp(
      1, exponent + 1 - static_cast<int>(APFloat::semanticsPrecision(format)));
}

/// What a result gains on top of its f32 bound by being stored as `type`.
inline double getStorageError(double value, Type type) {
  return type.getIntOrFloatBitWidth() == 16 ? getUlp(value, type) : 0;
}

} // namespace mlir::softmax::reference

#endif // SOFTMAX_LIB_REFERENCE_CONTRACT_H
