// The power of two that keeps a sum of values in range.
//
// As written, probabilities add up to 1 before they meet the values. An online
// sum takes exponentials that may each be near 1, and so would overflow on
// values whose mean does not. Its weight has this factor, and its quotient by
// the normalizer has the inverse.

#ifndef SOFTMAX_ANALYSIS_HEADROOM_H
#define SOFTMAX_ANALYSIS_HEADROOM_H

#include "softmax/Dialect/SoftmaxOps.h"

namespace mlir::softmax {

struct Headroom {
  /// Below a quarter of the reciprocal of the row's length.
  Value factor;
  Value inverse;
};

Headroom emitHeadroom(ImplicitLocOpBuilder &b, RowsOp op, Type type);

/// Whether `value` is such a factor: a constant, or `math.exp2` of an integer
/// in [-66, -2].
bool isHeadroom(Value value);

} // namespace mlir::softmax

#endif // SOFTMAX_ANALYSIS_HEADROOM_H
