// Brings the partial states of a row together: across a warp, a block, and a
// cluster or the grid.

#ifndef SOFTMAX_LIB_CONVERSION_ROWSTOGPU_CROSSTHREADMERGE_H
#define SOFTMAX_LIB_CONVERSION_ROWSTOGPU_CROSSTHREADMERGE_H

#include "../../Codegen/Merge.h"
#include "Kernel.h"

namespace mlir::softmax {

/// Every thread of the block must reach each of these calls. Each call has
/// scratch memory of its own.
class CrossThreadMerge {
public:
  /// `round` counts the groups that this block has finished.
  CrossThreadMerge(KernelContext &context, Int round);

  /// The threads that share this thread's row and warp.
  Peers getWarp() const;

  /// From a state that `getWarp()` agrees on, to the state of the whole row.
  Partial acrossRow(const Merger &merger, const Partial &state);

private:
  class Scratch;

  Bool isFirstOfBlock() const;
  Peers getLanes(const Int &count) const;
  Partial collect(const Merger &merger, const Scratch &scratch,
                  const Int &count);
  Partial acrossBlock(const Merger &merger, const Partial &state);
  Partial acrossCluster(const Merger &merger, const Partial &state);
  Partial acrossGrid(const Merger &merger, const Partial &state);

  KernelContext &context;
  Int round;
  /// How many threads of a row share a warp.
  Int share;
  /// One for each sweep that is yet to meet in the cluster.
  Values barriers;
  /// The bytes of each mailbox that earlier sweeps have taken.
  int64_t mailboxOffset = 0;
};

} // namespace mlir::softmax

#endif // SOFTMAX_LIB_CONVERSION_ROWSTOGPU_CROSSTHREADMERGE_H
