// Copies the scalar ops of a row program into generated code.

#ifndef SOFTMAX_LIB_CODEGEN_SHORTHANDS_H
#define SOFTMAX_LIB_CODEGEN_SHORTHANDS_H

#include "softmax/Dialect/SoftmaxOps.h"

namespace mlir::softmax {

/// The results of an elementwise op for `operands`, which have `lanes` lanes.
/// The dialect's own ops are written out in `arith` and `math`.
SmallVector<Value, 1> emitElementwise(ImplicitLocOpBuilder &outer,
                                      Operation *op, ValueRange operands,
                                      int64_t lanes = 1);

/// The logarithm to base 2 of the headroom for `length`.
Value emitHeadroomExponent(ImplicitLocOpBuilder &b, Value length, Type type);

} // namespace mlir::softmax

#endif // SOFTMAX_LIB_CODEGEN_SHORTHANDS_H
