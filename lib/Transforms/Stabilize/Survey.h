// Which tensors of a block must keep their range on the way to another op.

#ifndef SOFTMAX_LIB_TRANSFORMS_STABILIZE_SURVEY_H
#define SOFTMAX_LIB_TRANSFORMS_STABILIZE_SURVEY_H

#include "../Fuse/Structured.h"
#include "Magnitudes.h"

namespace mlir::softmax {

enum class Demand : uint8_t {
  None,
  /// It must be right beside the largest exponential that went into it.
  Share,
  Whole
};

/// An op that is linear in `data` or in its logarithms, with weights of 0
/// and 1.
struct Carrier {
  static std::optional<Carrier> match(Operation *op);

  ForeignRole role;
  SmallVector<OpOperand *, 2> data;
};

/// Whether `op` sums products, and no operand spans all of its loops.
bool isContraction(const Structured &op);

class Survey {
public:
  /// Changes no IR. With `followsControl`, it also covers the blocks of loops
  /// and branches. Otherwise what they take and give are ordinary numbers.
  explicit Survey(Block &block, bool followsControl = false);

  /// As an op that reads it as its input `number` sees it.
  Magnitude read(Value tensor, size_t number) const;
  /// The same for all inputs of a program.
  SmallVector<Magnitude> readInputs(RowsOp op) const;
  void set(Value tensor, const Magnitude &magnitude);
  /// Moves what is known of a tensor to the one that takes its place.
  void rename(Value from, Value to);

  Demand getDemand(Value tensor) const { return demands.lookup(tensor); }
  Hazard getHazard(Operation *op) const { return hazards.lookup(op); }
  /// Whether `op` is wrong as it is written, or its result is demanded.
  bool isInvolved(Operation *op) const;

  /// The ops at which a range is lost, outside of our own programs.
  llvm::SetVector<Location> losses;
  /// The inner blocks that demand a tensor from outside, with that tensor.
  llvm::SetVector<std::pair<Block *, Value>> captures;

private:
  using Read = SmallVector<Value, 2>;

  /// An op with the tensors that it reads, by their numbers as inputs.
  using Step = std::pair<Operation *, Read>;

  void visitBlock(Block &block);
  void visitControl(Operation *op);
  bool mergeSlots(Operation *op);
  bool demand(Operation *reader, Value tensor, Demand level);
  bool passDemandsOn(const Step &step);
  Read visit(Operation *op);
  Read visitProgram(RowsOp op);
  Read visitStructured(const Structured &op);
  Read visitCarrier(Operation *op, const Carrier &carrier);
  void visitUnknown(Operation *op);

  bool followsControl;
  std::vector<Step> steps;
  DenseMap<Value, Magnitude> magnitudes;
  DenseMap<Value, Demand> demands;
  DenseMap<Operation *, Hazard> hazards;
};

} // namespace mlir::softmax

#endif // SOFTMAX_LIB_TRANSFORMS_STABILIZE_SURVEY_H
