// Takes pairs through ops that stay with the host compiler. Each function emits
// before the op, and gives the pair for its result.

#ifndef SOFTMAX_LIB_TRANSFORMS_STABILIZE_CARRIERS_H
#define SOFTMAX_LIB_TRANSFORMS_STABILIZE_CARRIERS_H

#include "Pair.h"
#include "Segments.h"
#include "Survey.h"

namespace mlir::softmax {

/// `data` has a pair for each of the carrier's. `survey` learns of the parts.
Pair carry(Operation *op, const Carrier &carrier, ArrayRef<Pair> data,
           Survey &survey, Segments &segments);

/// A matrix product as one of significands, where that loses nothing. With
/// `takesShares`, it may lose what is negligible beside a row's largest
/// exponential.
std::optional<Pair> carryProduct(const Structured &op, ArrayRef<Pair> operands,
                                 bool takesShares);

} // namespace mlir::softmax

#endif // SOFTMAX_LIB_TRANSFORMS_STABILIZE_CARRIERS_H
