// What the contract asks of a narrowing cast, given how it is used.

#ifndef SOFTMAX_LIB_REFERENCE_ROUNDING_H
#define SOFTMAX_LIB_REFERENCE_ROUNDING_H

#include "mlir/Dialect/Arith/IR/Arith.h"

namespace mlir::softmax::reference {

enum class Rounding : uint8_t {
  /// The cast is the only use of its source, so computing on without it is
  /// allowed.
  Optional,
  /// The source has another use, but the copy is a result or may be a factor of
  /// attention's values, where a kernel rounds at another scale.
  Meant,
  /// The source has another use, and the copy must be the rounded value.
  Required
};

Rounding getRounding(arith::TruncFOp cast);

} // namespace mlir::softmax::reference

#endif // SOFTMAX_LIB_REFERENCE_ROUNDING_H
