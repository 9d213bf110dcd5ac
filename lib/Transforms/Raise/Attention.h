// Turns two products with a softmax between them into one row program.

#ifndef SOFTMAX_LIB_TRANSFORMS_RAISE_ATTENTION_H
#define SOFTMAX_LIB_TRANSFORMS_RAISE_ATTENTION_H

#include "Graph.h"

namespace mlir::softmax {

/// The reductions with several inputs that may read exponentials, in order.
SmallVector<Operation *> findWeightedSums(Block &block);

/// Replaces the attention that has `op` as its product with the values, if
/// there is one. Adds the ops that may now be dead to `replaced`.
bool raiseAttention(Graph &graph, Operation *op,
                    DenseSet<Operation *> &replaced);

} // namespace mlir::softmax

#endif // SOFTMAX_LIB_TRANSFORMS_RAISE_ATTENTION_H
