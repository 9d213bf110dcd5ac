// Stabilizes the ops of a block in order. A tensor that must keep its range
// passes from one to the next as a pair.

#ifndef SOFTMAX_LIB_TRANSFORMS_STABILIZE_CROSSING_H
#define SOFTMAX_LIB_TRANSFORMS_STABILIZE_CROSSING_H

#include "Pair.h"
#include "Scaled.h"
#include "Segments.h"
#include "Sigmoid.h"
#include "Survey.h"

namespace mlir::softmax {

class Stabilizer;

class Crossing {
public:
  Crossing(Block &block, Survey &survey);

  /// Whether it has left small programs that are worth joining.
  bool hasPairs() const { return !pairs.empty(); }

  Remarks remarks;

private:
  void visit(Operation *op);
  void visitProgram(RowsOp op);
  void visitSplit(SplitOp op);
  SmallVector<Algebra::Alternative, 0> readPairs(RowsOp op);
  void assumeCeilings(RowsOp op, Exponents &exponents) const;
  Value findCeilingAhead(RowsOp op, unsigned number) const;
  void writePairs(RowsOp op, Stabilizer &stabilizer);
  void replace(Value tensor, Value replacement);
  void finishCarried(Operation *op, const Pair &pair, bool isExact);
  Pair lookup(Operation *reader, Value tensor);

  Survey &survey;
  Segments segments;
  DenseMap<Value, Pair> pairs;
  /// Ops that may be dead in the end.
  DenseSet<Operation *> leftovers;
};

} // namespace mlir::softmax

#endif // SOFTMAX_LIB_TRANSFORMS_STABILIZE_CROSSING_H
