// The logits of an output layer, and its log-probabilities.

#include "Contract.h"
#include "NamedCall.h"
#include "Ops.h"

using namespace mlir;
using namespace mlir::softmax;
using namespace mlir::softmax::reference;

FailureOr<Array> reference::findLogits(Operation *op, const NamedCall &call,
                                       Value bias, FloatAttr softcap) {
  const Array &input = call[op->getOperand(0)],
              &weight = call[op->getOperand(1)];
  int64_t words = weight.shape[0], depth = weight.shape[1];
  if (failed(Array::checkFits(op, {input.shape[0], words})))
    return failure();
  Array logits = Array::zeros(call.computing, {input.shape[0], words});
  Long roundoff = getRoundoff(call.computing);
  for (auto [index, logit] : llvm::enumerate(logits.elements)) {
    int64_t token = static_cast<int64_t>(index) / words,
            word = static_cast<int64_t>(index) % words;
    Estimate x = sumOver(depth, [&](int64_t d) {
      return Estimate(input.elements[token * depth + d]) *
             weight.elements[word * depth + d];
    });
    if (bias)
      x = x + call.get(bias, word);
    if (std::isfinite(x.size))
      x.bound += x.size > getLargest(call.computing)
                     ? INFINITY
                     : x.size * getDotError(depth, call.computing);
    if (softcap) {
      // Two products, two rounded constants and the tanh.
      Long cap = softcap.getValueAsDouble();
      x.value = cap * std::tanh(x.value / cap);
      x.bound += 8 * roundoff * std::abs(x.value);
    }
    logit = Element::from(x.value, x.bound);
  }
  return logits;
}

FailureOr<Arrays> reference::define(LinearLogProbsOp op,
                                    const NamedCall &whole) {
  FailureOr<Array> logits =
      findLogits(op, whole, op.getBias(), op.getSoftcapAttr());
  if (failed(logits))
    return failure();
  NamedCall call = whole.withRowsOf(*logits);
  Array logs = call.makePerRow(op.getLogProbs()),
        entropies = call.makePerRow(op.getEntropy());
  auto ignored =
      static_cast<int64_t>(op.getIgnoreIndex().value_or(kDefaultIgnoreIndex));
  LogicalResult result = success();
  call.rows.forEach([&](Row row) {
    int64_t label = call.getInteger(op.getTarget(), row.number);
    if (failed(result) || label == ignored)
      return;
    result = checkIndex(op, "label", label, 0, row.size());
    if (failed(result))
      return;
    Distribution p = call.getSoftmax(
        op.getInput(), row,
        call.getTemperature(nullptr, op.getTemperatureAttr(), row));
    call.storeLogarithm(logs, row.number, p.getLogarithm(label));
    call.storeLogarithm(entropies, row.number, getEntropy(p, row));
  });
  if (failed(result))
    return failure();
  return listOf(std::move(logs), std::move(entropies));
}
