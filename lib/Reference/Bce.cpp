// Binary cross-entropy of logits, and its gradient.

#include "NamedCall.h"

using namespace mlir;
using namespace mlir::softmax;
using namespace mlir::softmax::reference;

/// A weight for each element of the input. Only a static size of 1 broadcasts.
static FailureOr<std::vector<Estimate>>
broadcast(Operation *op, const NamedCall &call, Value weight) {
  const Array &input = call[op->getOperand(0)];
  std::vector<Estimate> weights(input.size(), 1);
  if (!weight)
    return weights;
  ArrayRef<int64_t> shape = call[weight].shape;
  SmallVector<int64_t> dense = getDenseStrides(shape);
  SmallVector<int64_t> strides(input.shape.size() - shape.size());
  for (auto [dim, size] : llvm::enumerate(shape)) {
    bool repeats = cast<ShapedType>(weight.getType()).getDimSize(dim) == 1;
    if (!repeats && size != input.shape[strides.size()])
      return op->emitOpError() << "expects size " << input.shape[strides.size()]
                               << " in dynamic dimension " << dim
                               << " of a weight, but got " << size;
    strides.push_back(repeats ? 0 : dense[dim]);
  }
  forEachOffset(input.shape, strides, [&](int64_t index, int64_t offset) {
    weights[index] = call.get(weight, offset);
  });
  return weights;
}

/// Takes an element's index and logit, and the factors of `-log(sigmoid(x))`
/// and of `-log(1 - sigmoid(x))` in its loss.
using Visitor =
    function_ref<void(int64_t, const Estimate &x, const Estimate &positive,
                      const Estimate &negative)>;

template <typename Op>
static LogicalResult forEachElement(Op op, const NamedCall &call,
                                    Visitor visit) {
  auto weights = broadcast(op, call, op.getWeight());
  if (failed(weights))
    return failure();
  auto positiveWeights = broadcast(op, call, op.getPosWeight());
  if (failed(positiveWeights))
    return failure();
  for (auto [index, weight, positiveWeight] :
       llvm::enumerate(*weights, *positiveWeights)) {
    Estimate y = call.get(op.getTarget(), index);
    visit(index, call.get(op.getInput(), index), weight * positiveWeight * y,
          weight * Estimate(1 - y.value, y.bound));
  }
  return success();
}

/// `log(1 + exp(x))`
static Long softplus(Long x) {
  return std::max<Long>(x, 0) + std::log1p(std::exp(-std::abs(x)));
}

/// `factor * softplus(x)`, with the limit for an infinite `x`.
static Estimate getTerm(const Estimate &factor, const Estimate &x) {
  if (std::isinf(x.value) && factor.value == 0 && factor.bound == 0)
    return 0;
  if (!std::isfinite(x.value))
    return factor * Estimate(softplus(x.value), x.bound);
  Long value = softplus(x.value);
  return factor * Estimate(value, softplus(x.value + x.bound) - value);
}

/// The first probability of the row `[x, 0]`.
static Estimate sigmoid(const Estimate &x, Type computing) {
  Long gap = std::max<Long>(-x.value, 0);
  // The logarithm's slope is sigmoid(-x).
  Long slope = std::exp(-softplus(x.value - x.bound));
  Estimate p = exponentiate(-softplus(-x.value),
                            std::isfinite(x.bound) ? slope * x.bound : x.bound);
  if (p.value > 0)
    p.spread = p.value * gap;
  return flush(p, computing);
}

template <typename Op>
static Estimate getDivisor(Op op, const NamedCall &call) {
  return op.getReduction() == LossReduction::Mean ? call[op.getInput()].size()
                                                  : 1;
}

FailureOr<Arrays> reference::define(BceWithLogitsOp op, const NamedCall &call) {
  bool reduces = op.getReduction() != LossReduction::None;
  Array loss = reduces ? Array::zeros(op.getType().getElementType(), {})
                       : call.makeWhole(op);
  Sum total;
  auto visit = [&](int64_t index, auto &x, auto &positive, auto &negative) {
    Estimate own =
        asLogarithm(getTerm(positive, -x) + getTerm(negative, x), loss.element);
    if (reduces)
      total.add(own);
    else
      call.store(loss, index, own);
  };
  if (failed(forEachElement(op, call, visit)))
    return failure();
  if (reduces)
    call.store(loss, 0, total.get() / getDivisor(op, call));
  return listOf(std::move(loss));
}

FailureOr<Arrays> reference::define(BceWithLogitsBackwardOp op,
                                    const NamedCall &call) {
  Array dx = call.makeWhole(op);
  auto visit = [&](int64_t index, auto &x, auto &positive, auto &negative) {
    Estimate slope = negative * sigmoid(x, call.computing) -
                     positive * sigmoid(-x, call.computing);
    call.storeTerms(dx, index,
                    slope * call.get(op.getGrad(), index) /
                        getDivisor(op, call));
  };
  if (failed(forEachElement(op, call, visit)))
    return failure();
  return listOf(std::move(dx));
}
