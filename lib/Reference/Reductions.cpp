#include "Reductions.h"

#include "Contract.h"
#include "Ranking.h"
#include "softmax/Dialect/SoftmaxOps.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace mlir::softmax;
using namespace mlir::softmax::reference;
using Lines = SmallVector<Line, 2>;

Scalar reference::addUp(int64_t count, Type type,
                        function_ref<Scalar(int64_t)> term) {
  Scalar sum;
  for (int64_t index = 0; index < count; ++index)
    sum = accumulate(sum, term(index), type);
  return sum;
}

namespace {

/// A line less its pivot.
struct Shifted {
  Scalar at(int64_t column) const {
    const Scalar &entry = line.at(column);
    return inheritUnknown(
        makeFloat(entry.value - pivot.value, entry.bound + pivot.bound),
        {&entry, &pivot});
  }

  const Line &line;
  Scalar max, pivot;
};

struct Reducer {
  Scalar getMax(Value value) const;
  Shifted shift(Value value) const;
  Scalar getExponential(const Shifted &scores, Value rate,
                        int64_t column) const;
  Scalar weigh(const Scalar &term, Value weight, int64_t column) const;

  Lines reduce(MaxOp op) const {
    return {Line::uniform(getMax(op.getValue()))};
  }
  Lines reduce(SumOp op) const;
  Lines reduce(OnlineSumOp op) const;
  Lines reduce(OnlineMomentOp op) const;
  Lines reduce(GatherOp op) const;
  Lines reduce(LargestOp op) const;

  int64_t width, sideSize;
  Type type;
  const DenseMap<Value, Line> &lines;
};

} // namespace

Scalar Reducer::getMax(Value value) const {
  const Line &line = lines.at(value);
  Scalar top{-INFINITY};
  for (int64_t column = 0; column < width; ++column)
    top = getMaximum(top, line.at(column));
  return top;
}

Shifted Reducer::shift(Value value) const {
  Scalar max = getMax(value);
  return {lines.at(value), max, getMaximum(max, {-getLargest(type)})};
}

Scalar Reducer::getExponential(const Shifted &scores, Value rate,
                               int64_t column) const {
  Scalar exponent = scores.at(column);
  if (rate) {
    const Scalar &factor = lines.at(rate).at(0);
    // At the pivot, the exponent is 0 even for an infinite rate.
    exponent = exponent.value.isZero()
                   ? makeFloat(0, scaleBound(factor.value, exponent.bound))
                   : multiply(exponent, factor, type);
  }
  return exponentiate(exponent, 0, type);
}

Scalar Reducer::weigh(const Scalar &term, Value weight, int64_t column) const {
  return weight ? multiply(term, lines.at(weight).at(column), type) : term;
}

Lines Reducer::reduce(SumOp op) const {
  const Line &line = lines.at(op.getValue());
  return {Line::uniform(
      addUp(width, type, [&](int64_t column) { return line.at(column); }))};
}

Lines Reducer::reduce(OnlineSumOp op) const {
  Shifted scores = shift(op.getScore());
  Scalar sum = addUp(width, type, [&](int64_t column) {
    return weigh(getExponential(scores, op.getRate(), column), op.getWeight(),
                 column);
  });
  return {Line::uniform(scores.max), Line::uniform(sum)};
}

/// An exponential that may become 0 takes its whole term with it.
static Scalar applyExponential(const Scalar &term, const Scalar &exponential,
                               Type type) {
  if (exponential.value.isZero())
    return {0, exponential.bound};
  Scalar product = multiply(term, exponential, type);
  if (!(exponential.value < getSmallestNormal(type)))
    return product;
  if (!product.value.isFinite())
    return makeUnknown(product.value);
  return {product.value, product.bound + product.value.abs()};
}

Lines Reducer::reduce(OnlineMomentOp op) const {
  std::vector<Shifted> factors;
  for (Value factor : op.getFactors())
    factors.push_back(shift(factor));
  std::optional<Shifted> scores;
  if (op.getScore())
    scores.emplace(shift(op.getScore()));
  return {Line::uniform(addUp(width, type, [&](int64_t column) -> Scalar {
    if (op.getMask() && !lines.at(op.getMask()).at(column).integer)
      return {};
    Scalar term = weigh({1}, op.getWeight(), column);
    for (const Shifted &factor : factors)
      term = multiply(term, addRounding(factor.at(column), type), type);
    if (!scores)
      return term;
    return applyExponential(term, getExponential(*scores, op.getRate(), column),
                            type);
  }))};
}

Lines Reducer::reduce(GatherOp op) const {
  const Scalar &position = lines.at(op.getPosition()).at(0);
  Scalar found{NAN};
  if (position.integer >= 0 && position.integer < width)
    found = lines.at(op.getValue()).at(position.integer);
  return {Line::uniform(inheritUnknown(found, &position))};
}

Lines Reducer::reduce(LargestOp op) const {
  const Line &line = lines.at(op.getValue());
  Line values{.span = {.side = true}, .places = sideSize}, positions = values;
  auto get = [&](int64_t column) -> const Scalar & { return line.at(column); };
  for (auto [position, isCertain] : findLargest(sideSize, width, get)) {
    values.entries.push_back(line.at(position));
    positions.entries.push_back(makePosition(position, isCertain));
  }
  return {values, positions};
}

Lines reference::reduce(Operation *op, int64_t width, int64_t sideSize,
                        const DenseMap<Value, Line> &lines) {
  Reducer reducer{width, sideSize, op->getResult(0).getType(), lines};
  return TypeSwitch<Operation *, Lines>(op)
      .Case<MaxOp, SumOp, OnlineSumOp, OnlineMomentOp, GatherOp, LargestOp>(
          [&](auto reduction) { return reducer.reduce(reduction); });
}
