// The lowering of one op of StableHLO that has no control flow.

#ifndef SOFTMAX_LIB_STABLEHLO_OPLOWERING_H
#define SOFTMAX_LIB_STABLEHLO_OPLOWERING_H

#include "Addressing.h"
#include "Scalars.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "softmax/Dialect/SoftmaxOps.h"

namespace mlir::softmax {

/// Each lowering emits before the op, and gives its results. It gives none if
/// it has no rule for the op, or the op is malformed.
class OpLowering {
public:
  /// With `describes`, one op stands for this one, and reads its operands as
  /// they are. `operands` are signless, and all shapes are static.
  OpLowering(Operation *op, ValueRange operands, bool describes);

  Values run();

private:
  using Body = function_ref<Values(ImplicitLocOpBuilder &, ValueRange)>;
  using Exprs = SmallVector<AffineExpr>;

  // Shapes.cpp
  Values elementwise();
  Values constant();
  Values iota();
  Values broadcast();
  Values transpose();
  Values reshape();
  Values slice();
  Values concatenate();
  Values reverse();
  Values pad();
  Values forward();
  Value emitPadding(Value x, Value filler, ArrayRef<int64_t> low,
                    ArrayRef<int64_t> high, ArrayRef<int64_t> interior);

  // Indexing.cpp
  Values dynamicSlice();
  Values dynamicUpdate();
  Values gather();
  Values pick(const Addressing &at);
  Values scatter();
  SmallVector<OpFoldResult> emitOffsets(size_t first, ArrayRef<int64_t> sizes);

  // Reductions.cpp
  Values reduce();
  Values dot();
  Values convolve();
  Values reduceWindows();
  Values scan(int64_t axis, bool isReversed);
  Values sort();
  Values topK();
  Values takeSorted(int64_t axis, int64_t count, bool givesPlaces,
                    Body precedes);

  // OpLowering.cpp
  ArrayRef<int64_t> getShape(size_t operand) const {
    return cast<ShapedType>(in[operand].getType()).getShape();
  }
  int64_t getRank(size_t operand) const {
    return std::ssize(getShape(operand));
  }
  /// Whether the op has so many operands, and one result.
  bool takes(size_t count) const {
    return in.size() == count && out.size() == 1;
  }
  /// Whether the op's body is the one op of StableHLO with this name.
  bool combinesWith(StringRef name) const;
  Exprs getDims(ArrayRef<int64_t> loops);
  Exprs getFirstDims(int64_t count) {
    return getDims(llvm::to_vector(llvm::seq(count)));
  }
  Value emitEmpty(RankedTensorType type);
  Value emitFilled(RankedTensorType type, Value scalar);
  /// The element of a tensor of rank 0.
  Value emitElement(Value tensor);
  /// The element of an integer operand as an index from 0 to `most`.
  Value emitClamped(ImplicitLocOpBuilder &inner, Value x, size_t operand,
                    int64_t most) const;
  /// A structured op that reduces along the loops that `inits` do not span.
  Values emitGeneric(int64_t loops, ValueRange inputs, ValueRange inits,
                     ArrayRef<Exprs> places, Body body);
  /// With the operands that are floats, up to `count`, as its data.
  Values emitForeign(ForeignRole role, size_t count = SIZE_MAX);

  Operation *op;
  ImplicitLocOpBuilder b;
  Fields fields;
  Values in;
  SmallVector<RankedTensorType> out;
  bool describes;
};

} // namespace mlir::softmax

#endif // SOFTMAX_LIB_STABLEHLO_OPLOWERING_H
