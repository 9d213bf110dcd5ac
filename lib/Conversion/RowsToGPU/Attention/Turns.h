// The order in which the blocks of a persistent launch take tiles of queries.

#ifndef SOFTMAX_LIB_CONVERSION_ROWSTOGPU_ATTENTION_TURNS_H
#define SOFTMAX_LIB_CONVERSION_ROWSTOGPU_ATTENTION_TURNS_H

#include "Context.h"

namespace mlir::softmax {

/// In each *round*, every block takes one turn.
///
/// Under a causal mask, the first and the last tile of a group together have as
/// many keys as any other such pair. So a block takes a pair in two rounds, and
/// few groups need the L2 cache at a time. The tiles of the last rounds go
/// longest first, there and back along the blocks, which evens out the rest.
///
/// Where a tensor says what each query sees, no order is even. Blocks then draw
/// the numbers of their turns from a counter.
class Turns {
public:
  /// Emits host code.
  Turns(const Attention &attention, const Partition &partition,
        const Int &resident);

  /// Whether a launch needs `Partition::counter`, which must start at 0.
  static bool areDrawn(const Attention &attention, const Partition &partition);

  /// Emits `body` for each of the block's tiles, for a whole warp.
  /// `awaitNeed` comes before each choice of one.
  Values
  forEach(AttentionContext &context, ValueRange carried,
          function_ref<void(ValueRange)> awaitNeed,
          function_ref<Values(const Int &group, const Int &tile, ValueRange)>
              body) const;

  Int blocks;

private:
  struct Place {
    Int group, tile;
    Bool exists;
  };
  Place locate(const Int &number) const;

  const Partition &partition;
  bool isEven;
  /// The pairs of a group, and all pairs that are taken as such.
  Int groupPairs, paired;
  /// The groups that have tiles in the last rounds.
  Int lastGroups;
  Int count;
};

} // namespace mlir::softmax

#endif // SOFTMAX_LIB_CONVERSION_ROWSTOGPU_ATTENTION_TURNS_H
