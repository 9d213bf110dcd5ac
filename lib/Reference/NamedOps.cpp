// Softmax, log_softmax, logsumexp, top-k and their gradients.

#include "NamedCall.h"
#include "Ops.h"
#include "Ranking.h"

using namespace mlir;
using namespace mlir::softmax;
using namespace mlir::softmax::reference;

static void storeSoftmax(const Distribution &softmax, Row row, Array &y) {
  for (auto [column, index] : llvm::enumerate(row.indices))
    y.elements[index] = softmax.getResult(column, y.element);
}

Arrays reference::define(SoftmaxOp op, const NamedCall &call) {
  Array y = call.makeWhole(op);
  call.rows.forEach([&](Row row) {
    Distribution softmax =
        call.getSoftmax(op.getInput(), row, call.getTemperature(op, row));
    if (!op.getZeroMaskedRows() || softmax.getMax().value != -INFINITY)
      storeSoftmax(softmax, row, y);
  });
  return listOf(std::move(y));
}

Arrays reference::evaluateSoftmax(Operation *op, const Array &x, int64_t axis) {
  const Array *operand = &x;
  NamedCall call(op, operand, axis);
  Array y = call.makeWhole(op->getResult(0));
  call.rows.forEach([&](Row row) {
    storeSoftmax(call.getSoftmax(op->getOperand(0), row), row, y);
  });
  return listOf(std::move(y));
}

/// Stores `numerator(column) / T` along a row of a gradient.
template <typename Op>
static void storeOverTemperature(Op op, const NamedCall &call, Row row,
                                 Array &dx,
                                 function_ref<Estimate(int64_t)> numerator) {
  Estimate temperature = call.getTemperature(op, row).value_or(1);
  bool isSingular = !(std::abs(temperature.value) > 0);
  for (auto [column, index] : llvm::enumerate(row.indices)) {
    Estimate above = flush(numerator(column), call.computing);
    call.storeTerms(dx, index,
                    isSingular && above.value == 0 ? 0 : above / temperature);
  }
}

Arrays reference::define(SoftmaxBackwardOp op, const NamedCall &call) {
  Array dx = call.makeWhole(op);
  call.rows.forEach([&](Row row) {
    auto y = [&](int64_t i) {
      return flush(call.get(op.getOutput(), row.indices[i]), call.computing);
    };
    auto dy = [&](int64_t i) { return call.get(op.getGrad(), row.indices[i]); };
    Estimate dot = sumOver(row.size(), [&](int64_t i) {
      return flush(y(i) * dy(i), call.computing);
    });
    storeOverTemperature(op, call, row, dx,
                         [&](int64_t i) { return y(i) * (dy(i) - dot); });
  });
  return listOf(std::move(dx));
}

Arrays reference::define(LogSoftmaxOp op, const NamedCall &call) {
  Array y = call.makeWhole(op);
  call.rows.forEach([&](Row row) {
    Distribution softmax =
        call.getSoftmax(op.getInput(), row, call.getTemperature(op, row));
    for (auto [column, index] : llvm::enumerate(row.indices))
      call.storeLogarithm(y, index, softmax.getLogarithm(column));
  });
  return listOf(std::move(y));
}

Arrays reference::define(LogSoftmaxBackwardOp op, const NamedCall &call) {
  Array dx = call.makeWhole(op);
  call.rows.forEach([&](Row row) {
    auto dy = [&](int64_t i) { return call.get(op.getGrad(), row.indices[i]); };
    Estimate total = sumOver(row.size(), dy);
    storeOverTemperature(op, call, row, dx, [&](int64_t i) {
      Estimate y = call.get(op.getOutput(), row.indices[i]);
      return dy(i) -
             flush(exponentiate(y.value, y.bound), call.computing) * total;
    });
  });
  return listOf(std::move(dx));
}

Arrays reference::define(LogSumExpOp op, const NamedCall &call) {
  Array y = call.makePerRow(op);
  call.rows.forEach([&](Row row) {
    call.storeLogarithm(y, row.number,
                        call.getSoftmax(op.getInput(), row).getLogSumExp());
  });
  return listOf(std::move(y));
}

Arrays reference::define(LogSumExpBackwardOp op, const NamedCall &call) {
  Array dx = call.makeWhole(op);
  call.rows.forEach([&](Row row) {
    Distribution softmax = call.getSoftmax(op.getInput(), row);
    Estimate dy = call.get(op.getGrad(), row.number);
    for (auto [column, index] : llvm::enumerate(row.indices))
      call.storeTerms(dx, index, softmax.getProbability(column) * dy);
  });
  return listOf(std::move(dx));
}

/// For each row, the indices of its `k` places in a result of top-k.
static std::vector<int64_t> listPlaces(ArrayRef<int64_t> shape,
                                       ArrayRef<int64_t> axes) {
  std::vector<int64_t> indices;
  RowSet(shape, axes).forEach([&](Row row) {
    llvm::append_range(indices, row.indices);
  });
  return indices;
}

Arrays reference::define(TopKOp op, const NamedCall &call) {
  int64_t k = op.getK();
  SmallVector<int64_t> shape = call.rows.getShape(k);
  Array values = Array::zeros(op.getValues().getType().getElementType(), shape);
  Array indices =
      Array::zeros(op.getIndices().getType().getElementType(), shape);
  std::vector<int64_t> places = listPlaces(shape, op.getAxes());
  call.rows.forEach([&](Row row) {
    Distribution softmax =
        call.getSoftmax(op.getInput(), row, call.getTemperature(op, row));
    auto largest = findLargest(k, row.size(),
                               [&](int64_t i) { return softmax.getScore(i); });
    for (auto [rank, place] : llvm::enumerate(largest)) {
      int64_t index = places[row.number * k + rank];
      values.elements[index] =
          softmax.getResult(place.position, values.element);
      indices.set(index, makePosition(place.position, place.isCertain));
    }
  });
  return listOf(std::move(values), std::move(indices));
}

FailureOr<Arrays> reference::define(TopKBackwardOp op, const NamedCall &call) {
  ArrayRef<int64_t> sizes = call[op.getInput()].shape;
  int64_t axis = normalizeAxis(op.getAxes()[0], std::ssize(sizes));
  for (int64_t index : call[op.getIndices()].integers)
    if (failed(checkIndex(op, "index", index, 0, sizes[axis])))
      return failure();
  ArrayRef<int64_t> shape = call[op.getValues()].shape;
  int64_t k = shape[axis];
  std::vector<int64_t> places = listPlaces(shape, op.getAxes());
  Array dx = call.makeWhole(op);
  call.rows.forEach([&](Row row) {
    Distribution softmax =
        call.getSoftmax(op.getInput(), row, call.getTemperature(op, row));
    Sum total;
    std::map<int64_t, Sum> chosen;
    for (int64_t index : ArrayRef(places).slice(row.number * k, k)) {
      Estimate term = flush(call.get(op.getValues(), index), call.computing) *
                      call.get(op.getGrad(), index);
      // Its bound is infinite if the position is not known.
      total.add(term + Estimate(0, call.get(op.getIndices(), index).bound));
      chosen[call.getInteger(op.getIndices(), index)].add(term);
    }
    storeOverTemperature(op, call, row, dx, [&](int64_t i) {
      auto own = chosen.find(i);
      return (own == chosen.end() ? 0 : own->second.get()) -
             softmax.getProbability(i) * total.get();
    });
  });
  return listOf(std::move(dx));
}
