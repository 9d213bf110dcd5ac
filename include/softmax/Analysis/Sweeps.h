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
    /// Whether a sum takes the exponential of `rate * (score - pivot)`.
    bool isPivot = false;
    Value rate;

    /// The value that `score` merely widens, or else `score`.
    Value getNarrowScore() const;
  };
  /// When pivots move, a sum gains sum number `source` times the distance that
  /// each of `maxima` has moved.
  struct Correction {
    unsigned source;
    SmallVector<unsigned, 2> maxima;
  };
  /// The sum, where `mask` holds, of `weight`, the exponential of `pivot`, and
  /// the shifted score of each of `factors`. Any of these may be absent. The
  /// numbers index `maxima`.
  struct Sum {
    Value weight, mask;
    std::optional<unsigned> pivot;
    SmallVector<unsigned, 2> factors;
    /// For a gather: the one element whose `weight` counts.
    Value position;
    SmallVector<Value, 1> results;
    SmallVector<Correction, 1> corrections;
    Type type;
  };

  SmallVector<Maximum> maxima;
  SmallVector<Sum, 0> sums;
  SmallVector<LargestOp, 1> rankings;
  SmallVector<ThresholdOp, 1> thresholds;
  SmallVector<ChoiceOp, 1> choices;
  SmallVector<SurveyOp, 1> surveys;
};

/// The sweeps that reduce, in order. Each starts as early as its operands
/// allow.
SmallVector<Sweep, 0> planSweeps(RowsOp op, const Variation &variation);

/// Whether an output has an element for each element of the row. These are all
/// written in one last sweep, so that an output may replace an input.
bool writesRows(RowsOp op);

/// All sweeps, the one that writes included.
unsigned countSweeps(RowsOp op);

} // namespace mlir::softmax

#endif // SOFTMAX_ANALYSIS_SWEEPS_H
