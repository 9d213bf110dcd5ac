// Row programs that compute the same from the same inputs.

#ifndef SOFTMAX_LIB_TRANSFORMS_TWINS_H
#define SOFTMAX_LIB_TRANSFORMS_TWINS_H

#include "softmax/Dialect/SoftmaxOps.h"

namespace mlir::softmax {

/// Lets the first of such programs in a block stand for all. Upstream's CSE
/// would also merge their destinations, which then take copies.
void mergeTwins(Block &block);

} // namespace mlir::softmax

#endif // SOFTMAX_LIB_TRANSFORMS_TWINS_H
