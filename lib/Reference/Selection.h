// Where a running sum of weights reaches a share of their total.

#ifndef SOFTMAX_LIB_REFERENCE_SELECTION_H
#define SOFTMAX_LIB_REFERENCE_SELECTION_H

#include "Estimate.h"
#include "Ranking.h"

namespace mlir::softmax::reference {

/// The number of the first of `weights` at which that happens, or -1 if all are
/// 0. Each is off by up to its bound, and by the unit that it is counted in.
Place findShare(ArrayRef<Estimate> weights, Long share);

/// The share that 64 random bits stand for.
inline Long toShare(uint64_t bits) { return std::ldexp(Long(bits), -64); }

} // namespace mlir::softmax::reference

#endif // SOFTMAX_LIB_REFERENCE_SELECTION_H
