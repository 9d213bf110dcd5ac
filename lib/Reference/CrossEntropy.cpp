// Cross-entropy and its gradient.

#include "NamedCall.h"
#include "Ops.h"

using namespace mlir;
using namespace mlir::softmax;
using namespace mlir::softmax::reference;

namespace {

/// A row's loss is `-sum_i factor_i * log_softmax(x)_i`.
class CrossEntropy {
public:
  template <typename Op>
  CrossEntropy(Op op, const NamedCall &call)
      : CrossEntropy(op, call, op.getWeight(), nullptr) {}
  template <typename Op>
  CrossEntropy(Op op, const NamedCall &call, Value weight, FloatAttr zLoss)
      : call(call), input(op.getInput()), target(op.getTarget()),
        weight(weight), zLoss(zLoss ? zLoss.getValueAsDouble() : 0),
        reduction(op.getReduction()),
        hasLabels(call[target].element.isInteger()) {
    if (IntegerAttr attr = op.getIgnoreIndexAttr())
      ignored = attr.getInt();
    if (FloatAttr attr = op.getLabelSmoothingAttr())
      smoothing = attr.getValueAsDouble();
  }

  /// The others need this to succeed.
  LogicalResult checkLabels(Operation *op) const;
  Array getLoss(Value result) const;
  /// A null `grad` stands for 1.
  Array getGradient(Value result, Value grad) const;

private:
  int64_t getLabel(Row row) const {
    return call.getInteger(target, row.number);
  }
  bool isIgnored(Row row) const {
    return hasLabels && getLabel(row) == ignored;
  }
  Estimate getWeight(int64_t column) const {
    return weight ? call.get(weight, column) : 1;
  }
  bool hasTerm(Row row, int64_t column) const {
    return !hasLabels || smoothing != 0 || column == getLabel(row);
  }
  Estimate getFactor(Row row, int64_t column) const;
  Estimate getRowLoss(Row row, Type type) const;
  Estimate getDivisor() const;

  const NamedCall &call;
  Value input, target, weight;
  Long zLoss;
  LossReduction reduction;
  bool hasLabels;
  int64_t ignored = kDefaultIgnoreIndex;
  Long smoothing = 0;
};

} // namespace

LogicalResult CrossEntropy::checkLabels(Operation *op) const {
  LogicalResult result = success();
  call.rows.forEach([&](Row row) {
    if (succeeded(result) && hasLabels && !isIgnored(row))
      result = checkIndex(op, "label", getLabel(row), 0, row.size());
  });
  return result;
}

Estimate CrossEntropy::getFactor(Row row, int64_t column) const {
  if (!hasTerm(row, column))
    return 0;
  Estimate share = hasLabels ? Estimate(column == getLabel(row) ? 1 : 0)
                             : call.get(target, row.indices[column]);
  return getWeight(column) * (share * (1 - smoothing) + smoothing / row.size());
}

Estimate CrossEntropy::getRowLoss(Row row, Type type) const {
  if (isIgnored(row))
    return 0;
  Distribution softmax = call.getSoftmax(input, row);
  Estimate loss = sumOver(row.size(), [&](int64_t i) {
    return hasTerm(row, i) ? getFactor(row, i) * -softmax.getLogarithm(i) : 0;
  });
  // Smoothing sums the whole row before it divides by the number of classes.
  if (smoothing != 0) {
    Estimate all = sumOver(row.size(), [&](int64_t i) {
      return getWeight(i) * softmax.getLogarithm(i);
    });
    loss.peak = std::max(loss.peak, all.peak);
  }
  if (zLoss != 0) {
    Estimate log = asLogarithm(softmax.getLogSumExp(), type);
    loss = loss + log * log * zLoss;
  }
  return asLogarithm(loss, type);
}

Estimate CrossEntropy::getDivisor() const {
  if (reduction != LossReduction::Mean)
    return 1;
  Sum total;
  call.rows.forEach([&](Row row) {
    if (!isIgnored(row))
      total.add(hasLabels ? getWeight(getLabel(row)) : 1);
  });
  return total.get();
}

Array CrossEntropy::getLoss(Value result) const {
  if (reduction == LossReduction::None) {
    Array losses = call.makePerRow(result);
    call.rows.forEach([&](Row row) {
      call.store(losses, row.number, getRowLoss(row, losses.element));
    });
    return losses;
  }
  Array loss = Array::zeros(getElementTypeOrSelf(result), {});
  Sum sum;
  call.rows.forEach([&](Row row) { sum.add(getRowLoss(row, loss.element)); });
  Estimate total = sum.get(), divisor = getDivisor();
  // Weights of 0 give losses of exactly 0, and so a mean of NaN.
  if (divisor.size == 0 && total.size == 0)
    total = 0;
  call.store(loss, 0, total / divisor);
  return loss;
}

Array CrossEntropy::getGradient(Value result, Value grad) const {
  Array dx = call.makeWhole(result);
  Estimate divisor = getDivisor();
  call.rows.forEach([&](Row row) {
    if (isIgnored(row))
      return;
    Distribution softmax = call.getSoftmax(input, row);
    Estimate scale = (grad ? call.get(grad, row.number) : 1) / divisor;
    Estimate total =
        sumOver(row.size(), [&](int64_t i) { return getFactor(row, i); });
    for (auto [i, index] : llvm::enumerate(row.indices))
      call.storeTerms(dx, index,
                      (softmax.getProbability(i) * total - getFactor(row, i)) *
                          scale);
  });
  return dx;
}

FailureOr<Arrays> reference::define(CrossEntropyOp op, const NamedCall &call) {
  CrossEntropy loss(op, call);
  if (failed(loss.checkLabels(op)))
    return failure();
  return listOf(loss.getLoss(op));
}

FailureOr<Arrays> reference::define(CrossEntropyBackwardOp op,
                                    const NamedCall &call) {
  CrossEntropy loss(op, call);
  if (failed(loss.checkLabels(op)))
    return failure();
  return listOf(loss.getGradient(op, op.getGrad()));
}

FailureOr<Arrays> reference::define(CrossEntropyWithGradOp op,
                                    const NamedCall &call) {
  CrossEntropy both(op, call);
  if (failed(both.checkLabels(op)))
    return failure();
  return listOf(both.getLoss(op.getLoss()),
                both.getGradient(op.getGradient(), /*grad=*/nullptr));
}

FailureOr<Arrays> reference::define(LinearCrossEntropyOp op,
                                    const NamedCall &whole) {
  FailureOr<Array> logits =
      findLogits(op, whole, op.getBias(), op.getSoftcapAttr());
  if (failed(logits))
    return failure();
  NamedCall call = whole.withRowsOf(*logits);
  CrossEntropy loss(op, call, op.getClassWeight(), op.getZLossAttr());
  if (failed(loss.checkLabels(op)))
    return failure();
  return listOf(loss.getLoss(op));
}
