// The three warps that feed `wgmma` through the copy engine, and what they
// share with the warps that they feed.

#ifndef SOFTMAX_LIB_CONVERSION_ROWSTOGPU_ATTENTION_PRODUCER_H
#define SOFTMAX_LIB_CONVERSION_ROWSTOGPU_ATTENTION_PRODUCER_H

#include "Kernels.h"

namespace mlir::softmax {

/// What both sides know.
struct Pipeline {
  Pipeline(AttentionContext &context, const PersistentLaunch &persistentLaunch);

  /// A tile of queries, and how many tiles have gone through the channels.
  struct Turn {
    Int tile;
    Work work;
    Route route;
    /// Its tiles of keys. If it sees none, it has one of zeros.
    Int count;
    Int queryTile, keyTile;
  };
  /// Emits `body` for each of the block's tiles of queries, and threads
  /// `carried` through it. Gives that, and the `keyTile` after the last.
  std::pair<Values, Int>
  forEachTurn(ValueRange carried,
              function_ref<Values(const Turn &, ValueRange)> body);
  Work getWork(const Int &group, const Int &tile) const;
  /// One warp chooses the turns and brings their queries.
  void lead();
  /// One brings the keys, and one the values.
  void supply(bool isValues);

  AttentionContext &context;
  const PersistentLaunch &persistentLaunch;
  SharedTiles shared;
  Channel notes, queries, keys, values;

private:
  Value getLiveNote() const;
  void copy(ArrayRef<Box> boxes, Position position, const Channel &channel,
            const Int &tile, ArrayRef<SharedTile> targets);

  /// The group, the tile and the route of the next turn.
  Value note;
};

} // namespace mlir::softmax

#endif // SOFTMAX_LIB_CONVERSION_ROWSTOGPU_ATTENTION_PRODUCER_H
