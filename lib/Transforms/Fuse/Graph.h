// What the grower knows of the ops in one block.

#ifndef SOFTMAX_LIB_TRANSFORMS_FUSE_GRAPH_H
#define SOFTMAX_LIB_TRANSFORMS_FUSE_GRAPH_H

#include "Shapes.h"
#include "Structured.h"
#include <map>

namespace mlir::softmax {

class Graph {
public:
  struct Policy {
    /// Which ops may join a program: the host's, and our own programs.
    bool takesForeign = false, takesOwn = false;
    /// Whether to leave to the host what it computes just as well.
    bool sparesHost = false;
    /// Tensors that would lose their range in memory.
    DenseSet<Value> exact;
  };

  Graph(Block &block, const Policy &policy);

  /// Null for an op that cannot join a program.
  const Structured *lookup(Operation *op) const;

  /// The size of one of an op's loops.
  static Shapes::Size getLoopSize(const Structured &op, unsigned loop);

  /// The n for which `tensor` is a multiple of `exp(x)^n`, roughly: 1 for an
  /// exponential and its sum, and 0 for a probability or a logarithm. Storing a
  /// tensor with another degree than 0 would lose its range.
  int getDegree(Value tensor) const { return degrees.lookup(tensor); }
  bool isFragile(Value tensor) const {
    return getDegree(tensor) != 0 || policy.exact.contains(tensor);
  }

  /// Whether `op` asks a tensor for nothing but its size.
  static bool isSizeQuery(Operation *op);
  /// The op of the block that is `user` or holds it, or else the terminator.
  Operation *findTop(Operation *user) const;
  /// The ops of the block that use the elements of `tensor`.
  SetVector<Operation *> findReaders(Value tensor) const;
  /// Lets the ops that ask `tensor` for a size ask the op that decides it.
  void detachSizeQueries(Value tensor) const;

  Block &block;
  Policy policy;
  Shapes shapes;
  /// The host's sums of exponentials, in order.
  SetVector<Operation *> anchors;

private:
  void learnDegrees(const Structured &op);

  std::map<Operation *, Structured> structured;
  DenseMap<Value, int> degrees;
};

/// Erases those of `candidates` that are dead, with their dead users and what
/// only they needed.
void eraseDead(Block &block, DenseSet<Operation *> candidates);

} // namespace mlir::softmax

#endif // SOFTMAX_LIB_TRANSFORMS_FUSE_GRAPH_H
