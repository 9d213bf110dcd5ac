// Groups the reductions of a row program into sweeps of the row.

#ifndef SOFTMAX_ANALYSIS_SWEEPS_H
#define SOFTMAX_ANALYSIS_SWEEPS_H

#include "softmax/Dialect/Variation.h"

namespace mlir::softmax {

/// The reductions that one sweep computes, in the form that the merge needs.
/// Every value here belongs to the row program's body.
struct Sweep {
  /// The maximum of `score`.
  struct Maximum {
    Value score;
    SmallVector<Value, 1> results;
    /// Whether a sum is kept relative to it.
    bool isPivot = false;

    /// The value that `score` merely widens, or else `score`.
    Value getNarrowScore() const;
  };
  /// The sum of `weight * exp(score - pivot)`, where either factor may be
  /// absent. `pivot` indexes `maxima`.
  struct Sum {
    Value weight;
    std::optional<unsigned> pivot;
    Value result;
  };

  SmallVector<Maximum> maxima;
  SmallVector<Sum> sums;
};

/// The sweeps that reduce, in order. Each starts as early as its operands
/// allow.
SmallVector<Sweep> planSweeps(RowsOp op, const Variation &variation);

/// Whether an output has an element for each element of the row. These are all
/// written in one last sweep, so that an output may replace an input.
bool writesRows(RowsOp op);

/// All sweeps, the one that writes included.
unsigned countSweeps(RowsOp op);

} // namespace mlir::softmax

#endif // SOFTMAX_ANALYSIS_SWEEPS_H
