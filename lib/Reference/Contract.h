// The numbers of docs/numerics.md.

#ifndef SOFTMAX_LIB_REFERENCE_CONTRACT_H
#define SOFTMAX_LIB_REFERENCE_CONTRACT_H

#include "mlir/IR/BuiltinTypes.h"

#include <cmath>

namespace mlir::softmax::reference {

/// The bounds for f64 are those for f32 times this.
inline double getScale(Type type) { return type.isF64() ? 1e-8 : 1; }

/// The relative error of a probability whose score is `gap` below the maximum.
inline double getProbabilityError(double gap, Type type) {
  return (4e-6 + 2e-7 * gap) * getScale(type);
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
