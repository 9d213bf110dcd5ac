// The op in AttentionOps.td, by its stable definition. Its inner loops work on
// plain doubles, so that long rows can be checked.

#include "Contract.h"
#include "NamedCall.h"
#include "mlir/IR/TypeUtilities.h"

#include <numbers>

using namespace mlir;
using namespace mlir::softmax;
using namespace mlir::softmax::reference;

namespace {

/// The numbers of an operand, and the errors that they come with.
struct Numbers {
  explicit Numbers(const Array &array) {
    values.reserve(array.size());
    bounds.reserve(array.size());
    for (const Element &element : array.elements) {
      values.push_back(static_cast<double>(element.getValue()));
      bounds.push_back(static_cast<double>(element.getBound()));
      isFinite &= std::isfinite(values.back());
    }
  }

  std::vector<double> values, bounds;
  bool isFinite = true;
};

/// The score of one key, which is `-inf` if the key is hidden.
struct Score {
  double value = -INFINITY, bound = 0;
};

/// What one key adds to a row that has not been normalized.
struct Weight {
  double value, bound;
};

class Attention {
public:
  Attention(AttentionOp op, const NamedCall &call);

  Arrays run();

private:
  int64_t findFirstKey(const Array &array) const;
  bool isInWindow(int64_t key, int64_t length);
  Score getScore(int64_t query, int64_t key) const;
  void addBias(Score &score, const Estimate &bias) const;
  std::vector<Score> getScores(int64_t row);
  void evaluateRow(int64_t row);
  void storeMeans(int64_t row, ArrayRef<Weight> weights, Long total,
                  double totalError);
  void storeSpecial(int64_t row, const Estimate &max);

  AttentionOp op;
  const NamedCall &call;
  const Array &queryArray, &keyArray, &valueArray;
  Numbers queries, keys, values;
  int64_t rank, depth, features, width;
  double scale;
  /// The place in the scores: `[..., head, query, key]`.
  SmallVector<int64_t> position;
  Array result, logsumexp;
};

} // namespace

Attention::Attention(AttentionOp op, const NamedCall &call)
    : op(op), call(call), queryArray(call[op.getQuery()]),
      keyArray(call[op.getKey()]), valueArray(call[op.getValue()]),
      queries(queryArray), keys(keyArray), values(valueArray),
      rank(std::ssize(queryArray.shape)), depth(queryArray.shape.back()),
      features(valueArray.shape.back()), width(keyArray.shape[rank - 2]),
      scale(op.getScaleAttr() ? op.getScaleAttr().getValueAsDouble()
                              : 1 / std::sqrt(static_cast<double>(depth))),
      position(rank) {}

/// The row-major index of `coordinates`, of which a size of 1 takes no notice.
static int64_t locate(const Array &array, ArrayRef<int64_t> coordinates) {
  int64_t index = 0;
  for (auto [size, coordinate] : llvm::zip(array.shape, coordinates))
    index = index * size + (size == 1 ? 0 : coordinate);
  return index;
}

/// The number of the first key or value of this row, counted through `array`.
int64_t Attention::findFirstKey(const Array &array) const {
  SmallVector<int64_t> leading(position.begin(), position.end() - 2);
  if (rank > 2)
    leading.back() /= queryArray.shape[rank - 3] / array.shape[rank - 3];
  return locate(array, leading) * width;
}

bool Attention::isInWindow(int64_t key, int64_t length) {
  int64_t ahead = key - position[rank - 2];
  if (op.getBottomRight())
    ahead -= length - queryArray.shape[rank - 2];
  IntegerAttr left = op.getWindowLeftAttr(), right = op.getWindowRightAttr();
  return !(op.getCausal() && ahead > 0) && !(left && -ahead > left.getInt()) &&
         !(right && ahead > right.getInt());
}

/// Takes the numbers of a query and a key, counted through their tensors.
Score Attention::getScore(int64_t query, int64_t key) const {
  const double *q = &queries.values[query * depth],
               *dq = &queries.bounds[query * depth],
               *k = &keys.values[key * depth], *dk = &keys.bounds[key * depth];
  double dot = 0, size = 0, inherited = 0;
  for (int64_t d = 0; d < depth; ++d) {
    dot += q[d] * k[d];
    size += std::abs(q[d] * k[d]);
    inherited += dq[d] * std::abs(k[d]) + (std::abs(q[d]) + dq[d]) * dk[d];
  }
  double value = scale * dot;
  // An infinite element gives an exact score, unless an error is unknown.
  if (!std::isfinite(size)) {
    auto isUnknown = [](double bound) { return std::isinf(bound); };
    bool unknown = std::any_of(dq, dq + depth, isUnknown) ||
                   std::any_of(dk, dk + depth, isUnknown);
    return {value, unknown || scale == 0 ? INFINITY : 0};
  }
  if (std::max(size, std::abs(value)) > getLargest(call.computing))
    return {value, INFINITY};
  // The scale is rounded, and so is the product with it.
  return {value, std::abs(scale) * (inherited +
                                    size * getDotError(depth, call.computing)) +
                     2 * getRoundoff(call.computing) * std::abs(value)};
}

void Attention::addBias(Score &score, const Estimate &bias) const {
  double reach = std::abs(score.value) + score.bound;
  score.value += static_cast<double>(bias.value);
  // A bias such as -M absorbs the rest, in every type and in the reference.
  if (reach < 0x1p-60 * std::abs(bias.value))
    score.bound = 0;
  else if (std::isfinite(score.value))
    score.bound += std::abs(score.value) > getLargest(call.computing)
                       ? INFINITY
                       : getRoundoff(call.computing) * std::abs(score.value);
  score.bound += static_cast<double>(bias.bound);
}

/// One for each key within the length.
std::vector<Score> Attention::getScores(int64_t row) {
  auto find = [&](Value operand) { return operand ? &call[operand] : nullptr; };
  auto locateScore = [&](const Array &array) {
    return locate(array, ArrayRef(position).take_back(array.shape.size()));
  };
  const Array *mask = find(op.getMask()), *bias = find(op.getBias());
  int64_t length = width, first = findFirstKey(keyArray);
  if (const Array *lengths = find(op.getLengths()))
    length = std::clamp<int64_t>(lengths->integers[locate(*lengths, position)],
                                 0, width);
  std::vector<Score> scores(length);
  for (int64_t key = 0; key < length; ++key) {
    position.back() = key;
    if (!isInWindow(key, length) ||
        (mask && !mask->integers[locateScore(*mask)]))
      continue;
    scores[key] = getScore(row, first + key);
    if (bias)
      addBias(scores[key], bias->elements[locateScore(*bias)]);
  }
  return scores;
}

/// `totalError` is the relative error that the scores bring into `total`.
void Attention::storeMeans(int64_t row, ArrayRef<Weight> weights, Long total,
                           double totalError) {
  // Short sums in double go into long ones in long double.
  constexpr size_t kBlock = 16;
  std::vector<Long> sums(features);
  std::vector<double> partial(features), bounds(features), sizes(features);
  // A weight that is 0, or may become 0, may hide a NaN or an infinity.
  DimSet hidden(features), faint(features);
  double least = 2 * getWeightUnderflow(valueArray.element, call.computing,
                                        weights.size());
  int64_t start = findFirstKey(valueArray) * features;
  for (auto [key, weight] : llvm::enumerate(weights)) {
    auto [w, dw] = weight;
    const double *v = &values.values[start], *dv = &values.bounds[start];
    for (int64_t e = 0, end = dw == 0 ? 0 : features; e < end; ++e) {
      partial[e] += w * v[e];
      bounds[e] += dw * std::abs(v[e]) + (w + dw) * dv[e];
      sizes[e] += w * std::abs(v[e]);
    }
    for (int64_t e = 0; !values.isFinite && w < least && e < features; ++e)
      if (!std::isfinite(v[e]))
        (dw == 0 ? hidden : faint).set(e);
    if ((key + 1) % kBlock == 0 || key + 1 == weights.size())
      for (int64_t e = 0; e < features; ++e)
        sums[e] += std::exchange(partial[e], 0);
    start += features;
  }
  for (int64_t e = 0; e < features; ++e) {
    Estimate mean(sums[e] / total);
    if (std::isfinite(mean.value)) {
      mean.bound = bounds[e] / total + mean.size * totalError;
      // A pivot that lags the maximum makes the sum up to e times as large.
      mean.peak = hidden[e] ? INFINITY : std::numbers::e * sizes[e];
      // With no sign of its own, the sum may overflow in either direction.
      mean.size = INFINITY;
    } else if (values.isFinite || faint[e] ||
               (hidden[e] && std::isinf(mean.value))) {
      mean.bound = INFINITY;
    }
    call.store(result, row * features + e, mean);
  }
}

/// A row whose maximum is not finite, or of which nothing is known.
void Attention::storeSpecial(int64_t row, const Estimate &max) {
  for (int64_t e = 0; e < features; ++e)
    call.store(result, row * features + e,
               {max.value == -INFINITY ? 0 : NAN, max.bound});
  if (op.getLogsumexp())
    call.store(logsumexp, row, max);
}

/// With scores off by `d`, the mean `o` moves by
/// `sum(p * (exp(d) - 1) * (v - o)) / sum(p * exp(d))`.
void Attention::evaluateRow(int64_t row) {
  std::vector<Score> scores = getScores(row);
  double max = -INFINITY;
  bool isKnown = true;
  for (auto [value, bound] : scores) {
    max = value > max || std::isnan(value) ? value : max;
    isKnown &= std::isfinite(bound);
  }
  if (!std::isfinite(max) || !isKnown)
    return storeSpecial(row, {max, isKnown ? 0 : INFINITY});

  std::vector<Weight> weights;
  Long total = 0, least = 0, gained = 0;
  for (auto [value, bound] : scores) {
    Estimate power = exponentiate(value - max, bound);
    weights.push_back(
        {static_cast<double>(power.value), static_cast<double>(power.bound)});
    total += power.value;
    gained += power.bound;
    least += std::exp(value - max - bound);
  }
  double rounding = getWeightRoundoff(valueArray.element),
         underflow = getWeightUnderflow(valueArray.element, call.computing,
                                        weights.size());
  for (auto [weight, score] : llvm::zip(weights, scores)) {
    if (score.value == -INFINITY)
      continue;
    Long own = weight.value == 0
                   ? 0
                   : getProbabilityError(max - score.value, result.element);
    Long bound = weight.bound * total / least +
                 weight.value * (own + rounding) +
                 std::min(weight.value, underflow);
    // Only a hidden key has no error at all.
    weight.bound = std::max(static_cast<double>(bound), DBL_MIN);
  }
  storeMeans(row, weights, total, static_cast<double>(gained / least));
  if (op.getLogsumexp())
    call.storeLogarithm(logsumexp, row,
                        {max + std::log(total), std::log1p(gained / total)});
}

Arrays Attention::run() {
  auto shape = llvm::to_vector(llvm::drop_end(queryArray.shape));
  if (op.getLogsumexp())
    logsumexp = Array::zeros(getElementTypeOrSelf(op.getLogsumexp()), shape);
  shape.push_back(features);
  result = Array::zeros(getElementTypeOrSelf(op.getResult()), shape);
  for (int64_t row = 0; row < queryArray.size() / depth; ++row) {
    for (int64_t dim = rank - 2, rest = row; dim >= 0; rest /= shape[dim--])
      position[dim] = rest % shape[dim];
    evaluateRow(row);
  }
  return op.getLogsumexp() ? listOf(std::move(result), std::move(logsumexp))
                           : listOf(std::move(result));
}

/// A size that is 1 only at run time does not broadcast.
static LogicalResult checkNoLateBroadcast(AttentionOp op,
                                          const NamedCall &call) {
  SmallVector<int64_t> scores(call[op.getQuery()].shape);
  size_t rank = scores.size();
  scores.back() = call[op.getKey()].shape[rank - 2];
  // The heads of keys and values have a rule of their own.
  ArrayRef<int64_t> batch =
      ArrayRef(scores).take_front(rank > 3 ? rank - 3 : 0);
  using Part = std::tuple<StringRef, Value, bool>;
  for (auto [name, operand, isScore] :
       {Part{"key", op.getKey(), false}, Part{"value", op.getValue(), false},
        Part{"mask", op.getMask(), true}, Part{"bias", op.getBias(), true}}) {
    if (!operand)
      continue;
    ArrayRef<int64_t> found = call[operand].shape;
    for (auto [dim, expected] : llvm::enumerate(
             isScore ? ArrayRef(scores).take_back(found.size()) : batch))
      if (found[dim] != expected &&
          cast<ShapedType>(operand.getType()).isDynamicDim(dim))
        return op.emitOpError()
               << "expects size " << expected << " in dimension " << dim
               << " of '" << name << "', but got " << found[dim];
  }
  return success();
}

FailureOr<Arrays> reference::define(AttentionOp op, const NamedCall &call) {
  SmallVector<int64_t> shape(call[op.getQuery()].shape);
  shape.back() = call[op.getValue()].shape.back();
  if (failed(checkNoLateBroadcast(op, call)) ||
      failed(Array::checkFits(op, shape)))
    return failure();
  return Attention(op, call).run();
}
