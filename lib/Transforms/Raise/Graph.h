// What raising knows of the ops in one block.

#ifndef SOFTMAX_LIB_TRANSFORMS_RAISE_GRAPH_H
#define SOFTMAX_LIB_TRANSFORMS_RAISE_GRAPH_H

#include "../Builder/Structured.h"
#include "Shapes.h"
#include <map>

namespace mlir::softmax {

class Graph {
public:
  explicit Graph(Block &block);

  /// Null for an op that cannot be raised, or has been.
  const Structured *lookup(Operation *op) const;
  void markRaised(Operation *op) { raised.insert(op); }
  bool isRaised(Operation *op) const { return raised.contains(op); }

  /// The size of one of an op's loops.
  static Shapes::Size getLoopSize(const Structured &op, unsigned loop);

  /// Rises through the block. MLIR's own order is rebuilt for the whole block
  /// after a few insertions, which would make raising quadratic.
  double getPosition(Operation *op) const { return positions.lookup(op); }
  /// Gives positions to the ops that are now between these two.
  void renumber(Operation *before, Operation *after);

  /// Whether `op` asks a tensor for nothing but its size.
  static bool isSizeQuery(Operation *op);
  /// The ops of the block that use the elements of `tensor`, also through
  /// views.
  SetVector<Operation *> findReaders(Value tensor) const;
  /// Lets the ops that ask `tensor` or its views for a size ask its
  /// destination.
  void detachSizeQueries(Value tensor);

  Block &block;
  Shapes shapes;
  /// The sums of exponentials, in order.
  SetVector<Operation *> anchors;

private:
  /// Calls `visit` with each user of `tensor` and of its views, and its
  /// ancestor in the block.
  void
  forEachUser(Value tensor,
              function_ref<void(Operation *user, Operation *top)> visit) const;

  std::map<Operation *, Structured> structured;
  DenseMap<Operation *, double> positions;
  DenseSet<Operation *> raised;
};

} // namespace mlir::softmax

#endif // SOFTMAX_LIB_TRANSFORMS_RAISE_GRAPH_H
