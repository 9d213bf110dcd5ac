// What StableHLO's elementwise ops do to one element.

#ifndef SOFTMAX_LIB_STABLEHLO_SCALARS_H
#define SOFTMAX_LIB_STABLEHLO_SCALARS_H

#include "softmax/Support/Int.h"

namespace mlir::softmax {

/// `type` with signless integers, as arith needs them.
Type makeSignless(Type type);

/// `op` on scalars. Null if it is not elementwise, or not valid.
Value emitScalar(ImplicitLocOpBuilder &b, Operation *op, ValueRange operands);

/// The body of a reduction or the like on scalars. Empty if it has another op.
Values emitBody(ImplicitLocOpBuilder &b, Region &body, ValueRange arguments);

/// `x` as `to`. The types say which integers are unsigned.
Value emitConversion(ImplicitLocOpBuilder &b, Value x, Type from, Type to);

/// The elements of a constant of StableHLO or of arith, or null.
DenseElementsAttr findElements(Value tensor);

} // namespace mlir::softmax

#endif // SOFTMAX_LIB_STABLEHLO_SCALARS_H
