// Writes the formula of a named op as a row program.

#ifndef SOFTMAX_LIB_TRANSFORMS_DECOMPOSE_FORMULA_H
#define SOFTMAX_LIB_TRANSFORMS_DECOMPOSE_FORMULA_H

#include "../Fuse/RowsBuilder.h"

namespace mlir::softmax {

/// Floats are read in the type that the op computes in, and integers as
/// indices. A tensor that is absent reads as null.
class ScalarFormula : public RowsBuilder {
public:
  Value constant(double number) { return f.constant(compute, number); }
  Value sum(Value value) { return SumOp::create(b, value); }

protected:
  ScalarFormula(Operation *op, unsigned rank);

  /// An element as the formula takes it, from the one that is stored.
  Value promote(Value stored);

  Type compute;
};

/// The domain has the dimensions of `model`, and then the side dimension, if
/// any.
class Formula : public ScalarFormula {
public:
  Formula(Operation *op, Value model, ArrayRef<int64_t> axes,
          bool hasSide = false);

  /// A tensor in the model's shape, or one that `broadcasts` to it as in NumPy.
  Value element(Value tensor, bool broadcasts = false);
  /// A tensor per row, or of rank 0.
  Value perRow(Value tensor);
  /// A tensor along the one axis.
  Value perColumn(Value tensor);
  /// A tensor with the side dimension in place of the one axis.
  Value perSide(Value tensor);

  /// An element that `giveGradient` differentiates for.
  Value variable(Value tensor);

  /// These add a result of `type`.
  void giveElement(Type type, Value value);
  void givePerRow(Type type, Value value);
  void givePerSide(Type type, Value value, int64_t count);
  /// The gradient of `value`, which is per row.
  void giveGradient(Type type, Value value);
  /// `rewrite` may replace the program, and gives the new one or null.
  Results finish(function_ref<RowsOp(RowsOp)> rewrite = nullptr);

  Value sideSum(Value value) {
    return SideSumOp::create(b, value, getSideDim());
  }
  /// `exp(x) / sum(exp(x))`
  Value softmax(Value x);
  /// `x * y`, where a null `y` stands for 1.
  Value times(Value x, Value y) { return y ? f.mul(x, y) : x; }
  /// The element's position along the one axis, and the size of that.
  Value column() { return IndexOp::create(b, axes.front()); }
  Value width() { return SizeOp::create(b, axes.front()); }
  /// The number of the row, with the last dimension fastest.
  Value row();
  /// How many elements a row has, and how many rows there are, as floats.
  Value countElements();
  Value countRows();

  int64_t getSideDim() const { return side.front(); }
  /// The type of an intermediate per row.
  Type getRowType() const;

private:
  Value load(Value tensor, AffineMap map) { return promote(read(tensor, map)); }
  void give(Type type, AffineMap map, Value value);
  AffineMap getRowMap(int64_t tensorRank) const;
  AffineMap getSideMap() const;
  SmallVector<int64_t> getRowDims() const;

  Value model;
  int64_t modelRank;
  SmallVector<Type> resultTypes;
  Operation *marker = nullptr;
  std::optional<unsigned> gradient;
};

/// The logits of an output layer, whose first two operands are its factors.
struct Logits {
  Logits(Operation *op, Value bias, FloatAttr softcap);

  Value read(Formula &rows) const;

  Value product, bias;
  FloatAttr softcap;
};

/// Every dimension of `tensor`.
SmallVector<int64_t> getAllAxes(Value tensor);

/// Each of these emits the row programs for a named op, and gives its results.
Results decompose(SoftmaxOp op);
Results decompose(SoftmaxBackwardOp op);
Results decompose(LogSoftmaxOp op);
Results decompose(LogSoftmaxBackwardOp op);
Results decompose(LogSumExpOp op);
Results decompose(LogSumExpBackwardOp op);
Results decompose(TopKOp op);
Results decompose(TopKBackwardOp op);
Results decompose(FilteredSoftmaxOp op);
Results decompose(SampleOp op);
Results decompose(CrossEntropyOp op);
Results decompose(CrossEntropyBackwardOp op);
Results decompose(CrossEntropyWithGradOp op);
Results decompose(LinearCrossEntropyOp op);
Results decompose(LinearLogProbsOp op);
Results decompose(BceWithLogitsOp op);
Results decompose(BceWithLogitsBackwardOp op);
Results decompose(EntropyOp op);
Results decompose(EntropyBackwardOp op);
Results decompose(KlDivergenceOp op);
Results decompose(KlDivergenceBackwardOp op);
Results decompose(PartialOp op);
Results decompose(CrossEntropyPartialOp op);
Results decompose(MergeOp op);
Results decompose(AttentionOp op);

} // namespace mlir::softmax

#endif // SOFTMAX_LIB_TRANSFORMS_DECOMPOSE_FORMULA_H
