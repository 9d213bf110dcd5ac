// The ops in SamplingOps.td, by a sort.

#include "NamedCall.h"
#include "Ops.h"
#include "Random.h"
#include "Selection.h"

using namespace mlir;
using namespace mlir::softmax;
using namespace mlir::softmax::reference;

Place reference::findShare(ArrayRef<Estimate> weights, Long share) {
  Long total = 0, slack = 0, sum = 0;
  for (const Estimate &weight : weights) {
    Long units = std::ldexp(weight.value, kWeightBits);
    total += std::floor(units);
    if (weight.bound > 0)
      slack += std::ldexp(weight.bound, kWeightBits) + 1;
  }
  Long limit = std::max<Long>(share * total, 1);
  // The limit is rounded, but not where it is the least one.
  slack = share > 0 ? 2 * slack + total * 0x1p-52 : 0;
  for (auto [number, weight] : llvm::enumerate(weights)) {
    Long before = sum;
    sum += std::floor(std::ldexp(weight.value, kWeightBits));
    if (sum >= limit)
      return {static_cast<int64_t>(number),
              (before == 0 || before + slack < limit) &&
                  (sum == total || limit + slack <= sum)};
  }
  return {-1, true};
}

namespace {

/// One row after its cuts.
struct Filtered {
  template <typename Op>
  LogicalResult fill(Op op, const NamedCall &call, Row row);
  void cut(ArrayRef<Place> order, int64_t kept) {
    for (const Place &place : order.drop_front(kept))
      weights[place.position] = 0;
  }
  Estimate getProbability(int64_t column) const {
    return isBad ? Estimate(NAN) : weights[column] / total;
  }

  /// Relative to the largest.
  std::vector<Estimate> weights;
  Estimate total;
  bool isBad = false, isCertain = true;
};

} // namespace

template <typename Op>
LogicalResult Filtered::fill(Op op, const NamedCall &call, Row row) {
  auto get = [&](Value setting, Long otherwise) {
    return setting ? call.get(setting, row.number).value : otherwise;
  };
  Long temperature = get(op.getTemperature(), 1), topP = get(op.getTopP(), 1),
       minP = get(op.getMinP(), 0);
  int64_t width = row.size(),
          k = op.getTopK() ? call.getInteger(op.getTopK(), row.number) : 0;
  bool areValid = temperature >= 0 && k >= -1 && 0 <= topP && topP <= 1 &&
                  0 <= minP && minP <= 1;
  if (!areValid)
    return emitError(op.getLoc(), "a setting is out of range");
  Distribution softmax = call.getSoftmax(
      op.getInput(), row, std::min<Long>(std::abs(temperature), 0x1p100));
  isBad = !std::isfinite(softmax.getMax().value);
  weights.resize(width);
  if (isBad)
    return success();
  for (auto [column, weight] : llvm::enumerate(weights))
    weight = softmax.getExponential(static_cast<int64_t>(column));

  k = temperature == 0 ? 1 : k > 0 ? std::min(k, width) : width;
  auto order =
      findLargest(width, width, [&](int64_t i) { return softmax.getScore(i); });
  isCertain = k == width || order[k - 1].isCertain;
  cut(order, k);
  if (topP < 1) {
    Place last =
        findShare(llvm::map_to_vector(order,
                                      [&](const Place &place) {
                                        return asTerms(weights[place.position],
                                                       call.computing);
                                      }),
                  topP * (1 - 0x1p-22));
    isCertain &= last.isCertain && order[last.position].isCertain;
    cut(order, last.position + 1);
  }
  for (Estimate &weight : weights) {
    isCertain &=
        minP == 0 || weight.value == 1 ||
        std::abs(weight.value - minP) > asTerms(weight, call.computing).bound;
    weight = weight.value < minP ? 0 : weight;
  }
  total = sumOver(width, [&](int64_t column) { return weights[column]; });
  return success();
}

/// Stops at the first row that fails.
template <typename Op>
static LogicalResult
forEachFiltered(Op op, const NamedCall &call,
                function_ref<LogicalResult(Row, const Filtered &)> visit) {
  LogicalResult status = success();
  call.rows.forEach([&](Row row) {
    Filtered filtered;
    if (succeeded(status))
      status = filtered.fill(op, call, row);
    if (succeeded(status))
      status = visit(row, filtered);
  });
  return status;
}

FailureOr<Arrays> reference::define(FilteredSoftmaxOp op,
                                    const NamedCall &call) {
  Array result = call.makeWhole(op.getResult());
  auto visit = [&](Row row, const Filtered &filtered) {
    for (auto [column, index] : llvm::enumerate(row.indices)) {
      Estimate p = filtered.getProbability(static_cast<int64_t>(column));
      p.bound += filtered.isCertain ? 0 : 1;
      call.storeTerms(result, index, p);
    }
    return success();
  };
  if (failed(forEachFiltered(op, call, visit)))
    return failure();
  return listOf(std::move(result));
}

FailureOr<Arrays> reference::define(SampleOp op, const NamedCall &call) {
  Arrays results;
  for (Value result : op.getResults())
    results.push_back(call.makePerRow(result));
  auto visit = [&](Row row, const Filtered &filtered) -> LogicalResult {
    uint64_t seed = call.getInteger(op.getSeed(), row.number);
    seed += op.hasOwnStreams() ? 0 : row.number * kSeedStep;
    int64_t offset =
        op.getOffset() ? call.getInteger(op.getOffset(), row.number) : 0;
    Place token =
        findShare(llvm::map_to_vector(filtered.weights,
                                      [&](const Estimate &weight) {
                                        return asTerms(weight, call.computing);
                                      }),
                  toShare(getRandomKey(seed, offset)));
    if (token.position < 0)
      return emitError(op.getLoc(), kBadRow);
    token.isCertain &= filtered.isCertain;
    results.front().set(row.number,
                        makePosition(token.position, token.isCertain));
    if (!op.getLogProb())
      return success();
    Estimate p = filtered.getProbability(token.position);
    call.storeLogarithm(
        results.back(), row.number,
        {std::log(p.value), token.isCertain ? p.bound / p.value : INFINITY});
    return success();
  };
  if (failed(forEachFiltered(op, call, visit)))
    return failure();
  return results;
}
