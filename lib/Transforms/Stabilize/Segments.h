// The maxima of a scatter's segments, which later ops on the same segments use
// again.

#ifndef SOFTMAX_LIB_TRANSFORMS_STABILIZE_SEGMENTS_H
#define SOFTMAX_LIB_TRANSFORMS_STABILIZE_SEGMENTS_H

#include "softmax/Dialect/SoftmaxOps.h"

namespace mlir::softmax {

/// A *ceiling* gives each of some scores the maximum of its segment.
class Segments {
public:
  void add(ForeignOp ceiling, Value scores) { known[ceiling] = scores; }

  /// The scores of a ceiling, or null for any other tensor.
  Value findScores(Value ceiling) const { return known.lookup(ceiling); }

  /// Whether `op` adds to, or reads, the segments of `ceiling`.
  bool isOver(Operation *op, Value ceiling) const {
    auto own = dyn_cast<ForeignOp>(op);
    auto other =
        known.contains(ceiling) ? ceiling.getDefiningOp<ForeignOp>() : nullptr;
    return own && other && own.getLabel() == other.getLabel() &&
           llvm::equal(own.getOthers(), other.getOthers());
  }

  /// What `op` would read from `maxima`, if that is a ceiling. Else null.
  Value findCeiling(Operation *op, Value maxima) const {
    for (Operation *user : maxima.getUsers())
      if (isa<ForeignOp>(user) && isOver(op, user->getResult(0)))
        return user->getResult(0);
    return nullptr;
  }

private:
  DenseMap<Value, Value> known;
};

} // namespace mlir::softmax

#endif // SOFTMAX_LIB_TRANSFORMS_STABILIZE_SEGMENTS_H
