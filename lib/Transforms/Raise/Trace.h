// The ops around the second product of an attention that fit into one program.

#ifndef SOFTMAX_LIB_TRANSFORMS_RAISE_TRACE_H
#define SOFTMAX_LIB_TRANSFORMS_RAISE_TRACE_H

#include "Graph.h"
#include "SplitDomain.h"

namespace mlir::softmax {

/// One element of a tensor, and how the program comes by it.
struct Node {
  enum class Kind : uint8_t { Input, Copy, Code, Dot, Softmax };

  Value tensor;
  Position position;
  Kind kind = Kind::Input;
  /// Of a copy or a softmax.
  SmallVector<const Node *, 2> operands;
  /// Of code and of the dot.
  const Structured *code = nullptr;
  Position loops;
  /// Scalars of `code` that stand for queries, keys or values and are not in
  /// memory. Each needs a program of its own.
  SmallVector<Value, 2> stored;

  bool variesAlongDepth = false;
  /// Whether it depends on the dot, on an exponential of that, and on their
  /// sum.
  bool followsDot = false, followsExp = false, followsSum = false;
  /// Whether it depends on a sum of exponentials that is no part of this.
  bool followsOtherSum = false;
};

/// Goes back from the product with the values, through what it reads, to a dot
/// product. Then it goes forward through what reads anything on that way.
class Trace {
public:
  /// `loops` is the product's position. No reader at or after `limit` joins.
  /// Without `movesFactors`, queries and keys are read with their factors.
  Trace(const Graph &graph, SplitDomain &domain, const Structured &product,
        const Position &loops, double limit, bool movesFactors);

  /// Whether the values are weighted by exponentials, which are also summed.
  bool isAttention() const;
  /// Needs an element that a node reads.
  const Node &get(Value tensor, const Position &position) const {
    return nodes.at({tensor.getImpl(), position});
  }
  /// The ops of the block that need the elements of `tensor`.
  SetVector<Operation *> findReaders(Value tensor) const;

  bool movesFactors;
  /// Each comes after those that it reads.
  SmallVector<const Node *> order;
  /// The ops of the nodes that follow the dot.
  SetVector<Operation *> members;

private:
  const Node &visit(Value tensor, const Position &position);
  const Node &read(Node &reader, Value tensor, const Position &position);
  bool expand(Node &node, Operation *op);
  bool expandSoftmax(Node &node, SoftmaxOp op);
  bool expandElementwise(Node &node);
  bool expandReduction(Node &node, unsigned loop);
  bool expandDot(Node &node, unsigned loop);
  void readOperands(Node &node);
  DenseSet<Value> findVarying(const Node &node, unsigned dim) const;
  bool takeAsMatrix(Node &node, Value scalar) const;
  bool follow(Operation *reader, const Node &node);

  const Graph &graph;
  SplitDomain &domain;
  const Structured &product;
  const Node *root = nullptr;
  Operation *dot = nullptr;
  std::map<std::pair<void *, Position>, Node> nodes;
  /// How many more ops may be looked at. This keeps raising linear.
  int64_t budget = 512;
};

/// `core`, times and over factors that do not vary as it does.
struct Multiple {
  /// Without `takesFactors`, it looks only through signs and widenings.
  Multiple(Value value, const DenseSet<Value> &varying,
           bool takesFactors = true);

  Value core;
  SmallVector<Value> factors, divisors;
  bool isNegated = false;
};

/// Adds the results of `op` to `varying` if an operand is there.
void spreadVariation(Operation *op, DenseSet<Value> &varying);

/// The dimensions that `code` reads or counts along at `loops`, in order.
Digits findSpan(const Structured &code, const Position &loops);

} // namespace mlir::softmax

#endif // SOFTMAX_LIB_TRANSFORMS_RAISE_TRACE_H
