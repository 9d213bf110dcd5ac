// One evaluation of a named op: its operands, its rows, and how its results are
// stored.

#ifndef SOFTMAX_LIB_REFERENCE_NAMEDCALL_H
#define SOFTMAX_LIB_REFERENCE_NAMEDCALL_H

#include "Distribution.h"
#include "softmax/Dialect/SoftmaxOps.h"

namespace mlir::softmax::reference {

/// The operands' shapes must agree. Rows are those of the first operand.
class NamedCall {
public:
  NamedCall(Operation *op, ArrayRef<const Array *> operands,
            ArrayRef<int64_t> axes);

  /// The same call with `matrix` for its first operand, along its last axis.
  NamedCall withRowsOf(const Array &matrix) const;

  const Array &operator[](Value operand) const;
  /// An operand of rank 0 is the same at every index.
  Estimate get(Value operand, int64_t index) const;
  int64_t getInteger(Value operand, int64_t index) const;

  template <typename Op>
  std::optional<Estimate> getTemperature(Op named, Row row) const {
    return getTemperature(named.getTemperature(),
                          named.getConstantTemperatureAttr(), row);
  }
  std::optional<Estimate> getTemperature(Value operand, FloatAttr constant,
                                         Row row) const;
  Distribution
  getSoftmax(Value logits, Row row,
             std::optional<Estimate> temperature = std::nullopt) const {
    return {(*this)[logits], row, computing, temperature};
  }

  /// Zeros for a result in the input's shape, or for one per row.
  Array makeWhole(Value result) const;
  Array makePerRow(Value result) const;

  /// Adds to the bound of `x` only what the result's type costs.
  void store(Array &result, int64_t index, const Estimate &x) const;
  void storeTerms(Array &result, int64_t index, const Estimate &x) const {
    store(result, index, asTerms(x, result.element));
  }
  void storeLogarithm(Array &result, int64_t index, const Estimate &x) const {
    store(result, index, asLogarithm(x, result.element));
  }

  const RowSet rows;
  /// f32 or f64.
  const Type computing;

private:
  Operation *op;
  SmallVector<const Array *> operands;
};

// NamedOps.cpp
Arrays define(SoftmaxOp op, const NamedCall &call);
Arrays define(SoftmaxBackwardOp op, const NamedCall &call);
Arrays define(LogSoftmaxOp op, const NamedCall &call);
Arrays define(LogSoftmaxBackwardOp op, const NamedCall &call);
Arrays define(LogSumExpOp op, const NamedCall &call);
Arrays define(LogSumExpBackwardOp op, const NamedCall &call);
Arrays define(TopKOp op, const NamedCall &call);
FailureOr<Arrays> define(TopKBackwardOp op, const NamedCall &call);

// CrossEntropy.cpp
FailureOr<Arrays> define(CrossEntropyOp op, const NamedCall &call);
FailureOr<Arrays> define(CrossEntropyBackwardOp op, const NamedCall &call);
FailureOr<Arrays> define(CrossEntropyWithGradOp op, const NamedCall &call);
FailureOr<Arrays> define(LinearCrossEntropyOp op, const NamedCall &whole);

// Linear.cpp
FailureOr<Array> findLogits(Operation *op, const NamedCall &call, Value bias,
                            FloatAttr softcap);
FailureOr<Arrays> define(LinearLogProbsOp op, const NamedCall &whole);

// Sampling.cpp
FailureOr<Arrays> define(FilteredSoftmaxOp op, const NamedCall &call);
FailureOr<Arrays> define(SampleOp op, const NamedCall &call);

// Bce.cpp
FailureOr<Arrays> define(BceWithLogitsOp op, const NamedCall &call);
FailureOr<Arrays> define(BceWithLogitsBackwardOp op, const NamedCall &call);

// Entropy.cpp
Estimate getEntropy(const Distribution &p, Row row);
Arrays define(EntropyOp op, const NamedCall &call);
Arrays define(EntropyBackwardOp op, const NamedCall &call);
Arrays define(KlDivergenceOp op, const NamedCall &call);
Arrays define(KlDivergenceBackwardOp op, const NamedCall &call);

// Attention.cpp
FailureOr<Arrays> define(AttentionOp op, const NamedCall &call);

// StateOps.cpp
Arrays define(PartialOp op, const NamedCall &call);
Arrays define(CrossEntropyPartialOp op, const NamedCall &call);
Arrays define(MergeOp op, const NamedCall &call);

} // namespace mlir::softmax::reference

#endif // SOFTMAX_LIB_REFERENCE_NAMEDCALL_H
