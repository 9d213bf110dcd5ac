// The values that a loop or a branch passes from block to block.

#ifndef SOFTMAX_ANALYSIS_CONTROLFLOW_H
#define SOFTMAX_ANALYSIS_CONTROLFLOW_H

#include "mlir/IR/Operation.h"

namespace mlir::softmax {

/// Whether `op` is an `scf.for`, `scf.while`, `scf.if` or `scf.index_switch`.
bool isControlFlow(Operation *op);
/// Whether it also holds an op that gives a tensor or works on a buffer, or
/// passes one on. Any other is only scalar code.
bool controlsTensors(Operation *op);

/// Visits the ops of `block` in order, and after each one that controls tensors
/// those in its blocks. The op that is visited may be erased, unless it is such
/// a one.
void forEachStep(Block &block, function_ref<void(Operation *)> visit);

class ControlFlow {
public:
  /// One variable: it is written by its sources, and read as its targets. A
  /// value that an `scf.while` passes on from its test unchanged is one slot.
  struct Slot {
    /// Its number among the initial values, and among the results, or -1.
    int entry = -1, exit = -1;
  };

  explicit ControlFlow(Operation *op) : op(op) {}

  bool isLoop() const;
  SmallVector<Slot> getSlots() const;
  /// The initial value, if there is one, comes first.
  SmallVector<OpOperand *> getSources(Slot slot) const;
  /// The result, if there is one, comes last.
  SmallVector<Value> getTargets(Slot slot) const;

  void setType(Slot slot, Type type);
  /// A slot that has an entry and an exit where `model` has, and these sources.
  /// The others keep their numbers. This replaces `op`, as `erase` does.
  Slot append(Slot model, ValueRange sources);
  /// Their targets must have no use.
  void erase(ArrayRef<Slot> slots);

  Operation *op;

private:
  void rebuild(TypeRange types, const llvm::BitVector &dropped);
};

} // namespace mlir::softmax

#endif // SOFTMAX_ANALYSIS_CONTROLFLOW_H
