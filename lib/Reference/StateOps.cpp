// Partial states, and their merge.

#include "NamedCall.h"
#include "llvm/Support/CheckedArithmetic.h"

using namespace mlir;
using namespace mlir::softmax;
using namespace mlir::softmax::reference;

/// The maximum of `scores`, and their shifted exponentials' sum with `weights`,
/// which may be null.
template <typename Op>
static Arrays getState(Op op, const NamedCall &call, Value scores,
                       Value weights) {
  Array max = call.makePerRow(op.getMax()), sum = call.makePerRow(op.getSum());
  call.rows.forEach([&](Row row) {
    Distribution softmax = call.getSoftmax(scores, row);
    call.store(max, row.number, softmax.getMax());
    call.storeTerms(sum, row.number, sumOver(row.size(), [&](int64_t i) {
                      return flush(softmax.getExponential(i), call.computing) *
                             (weights ? call.get(weights, row.indices[i]) : 1);
                    }));
  });
  return listOf(std::move(max), std::move(sum));
}

Arrays reference::define(PartialOp op, const NamedCall &call) {
  return getState(op, call, op.getInput(), /*weights=*/nullptr);
}

Arrays reference::define(CrossEntropyPartialOp op, const NamedCall &call) {
  Arrays state = getState(op, call, op.getInput(), /*weights=*/nullptr);
  Array &logit = state.emplace_back(call.makePerRow(op.getLogit()));
  call.rows.forEach([&](Row row) {
    int64_t column =
        llvm::checkedSub(call.getInteger(op.getLabels(), row.number),
                         call.getInteger(op.getOffset(), row.number))
            .value_or(-1);
    bool isHere = column >= 0 && column < row.size();
    call.store(logit, row.number,
               isHere ? call.get(op.getInput(), row.indices[column]) : NAN);
  });
  return state;
}

Arrays reference::define(MergeOp op, const NamedCall &call) {
  Arrays state = getState(op, call, op.getMaxima(), op.getSums());
  if (!op.getLogits())
    return state;
  Array &logit = state.emplace_back(call.makePerRow(op.getLogit()));
  call.rows.forEach([&](Row row) {
    Estimate largest = NAN;
    for (int64_t index : row.indices)
      if (Estimate each = call.get(op.getLogits(), index);
          !std::isnan(each.value))
        largest = std::isnan(largest.value) ? each : getMaximum(largest, each);
    call.store(logit, row.number, largest);
  });
  return state;
}
