// The warp that feeds `wgmma` through the copy engine, and what it shares with
// the warps that it feeds.

#ifndef SOFTMAX_LIB_CONVERSION_ROWSTOGPU_ATTENTION_PRODUCER_H
#define SOFTMAX_LIB_CONVERSION_ROWSTOGPU_ATTENTION_PRODUCER_H

#include "Kernels.h"

namespace mlir::softmax {

/// What both sides know.
struct Pipeline {
  Pipeline(AttentionContext &context, const PersistentLaunch &persistentLaunch);

  /// A tile of queries, and how many tiles have gone through the channels.
  struct Turn {
    Work work;
    KeyRange range;
    Int count, queryTile, keyTile;
  };
  /// Emits `body` for each of the block's tiles of queries.
  void forEachTurn(function_ref<void(const Turn &)> body);
  void produce();

  AttentionContext &context;
  const PersistentLaunch &persistentLaunch;
  SharedTiles shared;
  Channel queries, keys, values;
};

} // namespace mlir::softmax

#endif // SOFTMAX_LIB_CONVERSION_ROWSTOGPU_ATTENTION_PRODUCER_H
