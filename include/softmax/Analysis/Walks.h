// Plans the walks along the keys of a program that contracts, and finds the
// keys that they can leave out.

#ifndef SOFTMAX_ANALYSIS_WALKS_H
#define SOFTMAX_ANALYSIS_WALKS_H

#include "softmax/Analysis/Sweeps.h"
#include "softmax/Dialect/Contraction.h"
#include "softmax/Dialect/Linearity.h"

namespace mlir::softmax {

/// An integer that is `slope * key`, plus values per row that each have a sign.
struct Linear {
  int64_t slope = 0;
  SmallVector<std::pair<Value, int64_t>, 2> terms;

  /// Positions are taken not to wrap around in 32 bits or more.
  static std::optional<Linear> match(Value value, const Variation &variation);
};

/// A comparison that hides the keys on one side of a bound, which is
/// `offset` plus the `terms`. A key counts if it is below an upper bound, and
/// not below a lower one.
struct Limit {
  Value comparison;
  /// What the comparison gives where the key counts.
  bool holds;
  bool isUpper;
  int64_t offset;
  SmallVector<std::pair<Value, int64_t>, 2> terms;
};

/// A number this low hides a score beside any that is not near it. The lowest
/// of f32 and of bf16 are below it.
constexpr double kFloor = -0x1p127;

/// A value that hides scores, and that no dot product or reduction goes into.
struct Mask {
  /// A float is added to the scores. A condition keeps those for which it
  /// `holds`.
  Value value;
  bool holds = true;
  /// For a condition that leaves a number under `kFloor`, the select that does.
  Value floored;

  bool operator==(const Mask &) const = default;
};

/// One walk along the keys. A sweep takes one for each of its sums of values.
struct Walk {
  /// How many sweeps come before it.
  unsigned depth;
  /// The reductions that do not vary along the features.
  Sweep sweep;
  /// The sum of values. Its pivot is one of the sweep's maxima.
  std::optional<Sweep::Sum> product;
  /// No key beyond one of these adds to any of the reductions.
  SmallVector<Limit, 2> limits;
  /// The power of two that keeps the sum of values in range, or null.
  Value headroom;
  /// Whether the values have no other factor than that, and an exponential
  /// under its pivot.
  bool hasBareValues;
  /// Whether each sum is of a plain exponential, or of that times the values.
  /// A score of -inf is then all that it takes to hide a key.
  bool isPlain;
  /// Random masks on bare values.
  SmallVector<LinearStep, 1> dropouts;
};

std::optional<Limit> matchLimit(arith::CmpIOp compare, bool holds,
                                const Variation &variation);

/// The limits beyond which all `scores` are -inf and all `weights` are 0.
SmallVector<Limit, 2> findLimits(ValueRange scores, ValueRange weights,
                                 const Variation &variation);

/// The same for masks of any kind.
SmallVector<Mask, 2> findMasks(ValueRange scores, ValueRange weights,
                               const Variation &variation);
/// Those that all walks of attention have.
SmallVector<Mask, 2> findMasks(ArrayRef<Walk> walks,
                               const Variation &variation);

/// The program's `softmax.needs_mask`, if its keys run along `dim`. May be
/// null.
NeedsMaskOp findSegments(RowsOp op, unsigned dim);

/// The inputs that `limits` depend on, such as the lengths.
SmallVector<Value> listLoads(ArrayRef<Limit> limits);

SmallVector<Walk, 0> planWalks(RowsOp op, const Variation &variation);

/// Whether the weights of the values stay within the range of the operands'
/// type. In f16 the largest of a row must be near 1, which a mask or a factor
/// after the exponential does not promise.
bool canRoundWeights(RowsOp op, ArrayRef<Walk> walks);

} // namespace mlir::softmax

#endif // SOFTMAX_ANALYSIS_WALKS_H
