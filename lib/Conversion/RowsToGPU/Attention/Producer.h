// The warp that feeds `wgmma` through the copy engine, and what it shares with
// the warps that it feeds.

#ifndef SOFTMAX_LIB_CONVERSION_ROWSTOGPU_ATTENTION_PRODUCER_H
#define SOFTMAX_LIB_CONVERSION_ROWSTOGPU_ATTENTION_PRODUCER_H

#include "Kernels.h"
#include "SharedTile.h"

namespace mlir::softmax {

/// The two barriers of each stage of one operand. The producer waits until a
/// stage is empty and fills it; consumers wait until it is full and release it.
/// Both count tiles, modulo twice the stages, to know a barrier's phase.
class Channel {
public:
  Channel(AttentionContext &context, Value barriers, int64_t stages)
      : context(context), barriers(barriers), stages(stages) {}

  void initialize() const;
  Int getStage(const Int &tile) const { return tile % stages; }
  /// Gives the barrier that the copies of `bytes` report to.
  Value claim(const Int &tile, int64_t bytes) const;
  void await(const Int &tile) const;
  void release(const Int &tile) const;

private:
  Value getBarrier(const Int &tile, bool isFull) const;

  AttentionContext &context;
  Value barriers;
  int64_t stages;
};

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
