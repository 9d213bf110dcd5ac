// Takes exponents into and out of loops and branches.

#ifndef SOFTMAX_LIB_TRANSFORMS_STABILIZE_BOUNDARIES_H
#define SOFTMAX_LIB_TRANSFORMS_STABILIZE_BOUNDARIES_H

#include "Survey.h"

namespace mlir::softmax {

/// Where a tensor that must keep its range passes from one block to another,
/// the first gets a `softmax.internal.split`, and the second computes
/// `significand * exp(exponent)`. Each block can then be stabilized alone.
/// `survey` is that of `block` with the blocks in it.
void splitAtBoundaries(Block &block, const Survey &survey);

} // namespace mlir::softmax

#endif // SOFTMAX_LIB_TRANSFORMS_STABILIZE_BOUNDARIES_H
