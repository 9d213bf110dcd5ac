// Moves a division by a sum of exponentials ahead of a product.

#ifndef SOFTMAX_LIB_TRANSFORMS_RAISE_LATEDIVISION_H
#define SOFTMAX_LIB_TRANSFORMS_RAISE_LATEDIVISION_H

#include "../Fuse/Graph.h"

namespace mlir::softmax {

/// Turns `(e @ v) / sum(e)` into `(e / sum(e)) @ v`, if `op` is that product.
/// Where the product joins no row program, only the second can be made stable.
/// Adds the ops that may now be dead to `replaced`.
bool divideFirst(Graph &graph, Operation *op, DenseSet<Operation *> &replaced);

} // namespace mlir::softmax

#endif // SOFTMAX_LIB_TRANSFORMS_RAISE_LATEDIVISION_H
