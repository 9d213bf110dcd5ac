// The rules by which a group finds attention in upstream ops: a product with
// the values, and on the way back from it a softmax and a dot product.

#ifndef SOFTMAX_LIB_TRANSFORMS_FUSE_ATTENTIONRULES_H
#define SOFTMAX_LIB_TRANSFORMS_FUSE_ATTENTIONRULES_H

#include "Group.h"
#include "softmax/Dialect/Linearity.h"

namespace mlir::softmax {

class AttentionRules {
public:
  /// Sets up the group's domain, and the loops of its seed.
  AttentionRules(Group &group, Position &seedLoops);

  void restart();
  /// Places the loops that an op's result, or the operand of a reader, leaves
  /// open: along the keys, or the depth.
  bool complete(const Structured &op, Position &loops, bool isReader);
  /// Whether the op is worth a look. This counts against a budget.
  bool mayEnter(Member &member);
  bool close(Member &member);
  /// Whether the values are weighted by exponentials that are also summed, and
  /// nothing else needs the scores.
  bool isAttention() const;

private:
  bool followsOtherSum(const Element &operand) const;
  DenseSet<Value> findVarying(const Member &member, unsigned dim) const;
  bool takeAsMatrix(Member &member, Value scalar) const;
  bool closeAlongDepth(Member &member) const;
  bool closeDot(Member &member) const;

  Group &group;
  unsigned key, depth, features;
  Operation *dot = nullptr;
  /// Tensors that follow a sum of exponentials that is no part of this.
  DenseSet<Value> others;
  int64_t budget = 0;
};

/// Adds the results of `op` to `varying` if an operand is there.
void spreadVariation(Operation *op, DenseSet<Value> &varying);

/// `value` as a multiple of what varies. Without `takesFactors`, it looks only
/// through signs and widenings.
Multiple findMultiple(Value value, const DenseSet<Value> &varying,
                      bool takesFactors = true);

/// The dimensions that `code` reads or counts along at `loops`, in order.
Digits findSpan(const Structured &code, const Position &loops);

} // namespace mlir::softmax

#endif // SOFTMAX_LIB_TRANSFORMS_FUSE_ATTENTIONRULES_H
