// A row program whose operands are added while its body is written.

#ifndef SOFTMAX_LIB_TRANSFORMS_FUSE_ROWSBUILDER_H
#define SOFTMAX_LIB_TRANSFORMS_FUSE_ROWSBUILDER_H

#include "softmax/Dialect/Operands.h"
#include "softmax/Support/Float.h"

namespace mlir::softmax {

class RowsBuilder {
public:
  /// `finish` puts the op before `anchor`.
  RowsBuilder(Operation *anchor, unsigned rank, ArrayRef<int64_t> axes,
              ArrayRef<int64_t> side = {});
  RowsBuilder(const RowsBuilder &) = delete;

  /// An element of `tensor`, as it is stored.
  Value read(Value tensor, AffineMap map);
  /// The same, but always an argument of the body.
  Value addInput(Value tensor, AffineMap map);
  /// `value` in the type `element`. A float is rounded in a way that fusion may
  /// drop again.
  Value round(Value value, Type element);
  /// Adds an output, and rounds `value` for it.
  void write(Value init, AffineMap map, Value value);

  AffineMap getMap(BlockArgument input) const {
    return inputs[input.getArgNumber()].map;
  }
  /// Whether an operand spans this dimension.
  bool spans(unsigned dim) const;
  bool contracts() const { return side.size() == 2; }
  /// Whether an input with `map` holds queries, keys or values.
  bool isContracted(AffineMap map) const;
  /// Leaves out the inputs that are not needed.
  RowsOp finish();
  /// The same, or null if the program would break a rule of RowOps.td, or suit
  /// no generator.
  RowsOp finishIfLegal();

  /// These emit into the body, and before the anchor.
  ImplicitLocOpBuilder b, outside;
  FloatBuilder f;

protected:
  unsigned rank;
  SmallVector<int64_t> axes, side;

private:
  struct Operand {
    Value tensor;
    AffineMap map;
  };
  /// With an empty body.
  RowsOp createOp(OpBuilder &builder) const;
  bool hasLegalOperands() const;
  void dropUnusedInputs();

  std::unique_ptr<Block> body;
  SmallVector<Operand> inputs, outputs;
  SmallVector<Value> yielded;
};

using Results = SmallVector<Value>;

/// The value that `value` merely rounds for storage, or else `value`.
Value stripRounding(Value value);

/// The destination that gives a result its shape, as far back as there is one.
Value findShapeSource(Value tensor);

/// A size of `tensor`, from the op that decides it. That keeps no op alive for
/// its shape alone.
Value emitSize(ImplicitLocOpBuilder &b, Value tensor, unsigned dim);

/// A tensor of `type` to write into, which takes dynamic sizes from `model`.
Value emitInit(ImplicitLocOpBuilder &b, Type type, Value model);

/// Replaces the results of `op`, where null stands for one that is not used.
/// Then erases `op`, and the ops that only it needed.
void replaceAndErase(Operation *op, ArrayRef<Value> results);

} // namespace mlir::softmax

#endif // SOFTMAX_LIB_TRANSFORMS_FUSE_ROWSBUILDER_H
