// The partial states of blocks that share their queries and split the keys.

#ifndef SOFTMAX_LIB_CONVERSION_ROWSTOGPU_ATTENTION_SPLITS_H
#define SOFTMAX_LIB_CONVERSION_ROWSTOGPU_ATTENTION_SPLITS_H

#include "Query.h"

namespace mlir::softmax {

/// The bytes of workspace that they take.
Int countStateBytes(const Attention &attention, const Partition &partition);

/// Leaves what this thread has of one query's state.
void storeState(AttentionContext &context, const Query &query, const Int &split,
                const Partial &state, const Places &features, ValueRange sums);

/// The second kernel, which merges the states and stores the results.
struct SplitMergeKernel {
  static constexpr int64_t kThreads = 128;

  /// Emits host code.
  SplitMergeKernel(const Attention &attention, const Partition &partition);
  void emitKernel(AttentionContext &context) const;

  /// The lanes that share the splits of a few features of one query.
  Int peers;
  Int blocks;
};

} // namespace mlir::softmax

#endif // SOFTMAX_LIB_CONVERSION_ROWSTOGPU_ATTENTION_SPLITS_H
