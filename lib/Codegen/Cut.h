// Finds thresholds and choices.
//
// A threshold is a radix selection. Each round adds the weights of a range of
// keys to a histogram, and narrows the range to the bin where the running sum
// reaches its limit. The first range has only the eight octaves below the
// maximum, where most thresholds lie: it has a bin for each bf16, and few
// elements contend for one. Among equal values, a threshold is found as a
// choice is: in the order of the columns.

#ifndef SOFTMAX_LIB_CODEGEN_CUT_H
#define SOFTMAX_LIB_CODEGEN_CUT_H

#include "TeamRow.h"

namespace mlir::softmax {

/// The value and the position of a `softmax.threshold`, where `cuts` holds.
/// `value` and `weight` belong to the body, and without a weight each element
/// counts 1. `max` is the row's.
Values emitThreshold(TeamRow &row, Value value, Value weight, Value max,
                     const Bool &cuts, Team::Limit getLimit);

/// The position of a `softmax.choice`.
Int emitChoice(TeamRow &row, Value weight, Value bits);

/// Whether any lane of an i1 holds.
Bool emitAny(ImplicitLocOpBuilder &b, Value lanes);

} // namespace mlir::softmax

#endif // SOFTMAX_LIB_CODEGEN_CUT_H
