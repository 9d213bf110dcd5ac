// The bodies of the attention kernels. Each is emitted at the insertion point
// of its context.

#ifndef SOFTMAX_LIB_CONVERSION_ROWSTOGPU_ATTENTION_KERNELS_H
#define SOFTMAX_LIB_CONVERSION_ROWSTOGPU_ATTENTION_KERNELS_H

#include "../Tiles/Channel.h"
#include "Query.h"
#include "Turns.h"

namespace mlir::softmax {

/// For `fma` and `mma`: a block for each split of each tile of queries, whose
/// threads all copy and all multiply.
void emitMultistageKernel(AttentionContext &context);

/// For `wgmma`: host values that describe a launch of blocks that stay
/// and take tiles of queries in turn.
struct PersistentLaunch {
  /// Also emits the tensor maps.
  PersistentLaunch(ImplicitLocOpBuilder &b, const Attention &attention,
                   const Partition &partition, const Int &resident);
  /// Whether the copy engine can describe the operands.
  static Bool isPossible(const Attention &attention,
                         const Partition &partition);

  Turns turns;
  SmallVector<Box, 3> boxes;
};
void emitWarpgroupKernel(AttentionContext &context,
                         const PersistentLaunch &persistentLaunch);

} // namespace mlir::softmax

#endif // SOFTMAX_LIB_CONVERSION_ROWSTOGPU_ATTENTION_KERNELS_H
