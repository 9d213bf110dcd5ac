#include "Reductions.h"

#include "Contract.h"
#include "Selection.h"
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

Scalar reference::multiplyAndAdd(ArrayRef<Scalar> query,
                                 function_ref<Scalar(int64_t)> key, Type type) {
  Real relative = getDotError(std::ssize(query), type);
  Scalar sum;
  for (auto [d, q] : llvm::enumerate(query)) {
    Scalar k = key(static_cast<int64_t>(d));
    Real term = q.value * k.value;
    Real error = scaleBound(q.value, k.bound) + scaleBound(k.value, q.bound) +
                 scaleBound(term, relative);
    sum = inheritUnknown(makeFloat(sum.value + term, sum.bound + error),
                         {&sum, &q, &k});
  }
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
  Line sumValues(Value multiple, ArrayRef<Scalar> exponentials) const;

  Lines reduce(MaxOp op) const {
    return {Line::uniform(getMax(op.getValue()))};
  }
  Lines reduce(SumOp op) const;
  Lines reduce(OnlineSumOp op) const;
  Lines reduce(OnlineMomentOp op) const;
  Lines reduce(GatherOp op) const;
  Lines reduce(LargestOp op) const;
  Estimate getWeight(Value weight, int64_t column) const;
  Lines reduce(ThresholdOp op) const;
  Lines reduce(ChoiceOp op) const;
  Lines reduce(SurveyOp op) const;

  int64_t width, sideSize;
  Type type;
  const DenseMap<Value, Line> &lines;
  const ValueInput &values;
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

/// A sum for each feature. The factor of each value, with its exponential if
/// there are any, may be rounded to the values' type.
Line Reducer::sumValues(Value multiple, ArrayRef<Scalar> exponentials) const {
  auto complete = [&](const Scalar &part, int64_t column) {
    return exponentials.empty() ? part
                                : multiply(exponentials[column], part, type);
  };
  std::vector<Real> factors;
  Real largest;
  for (int64_t column = 0; column < width; ++column) {
    factors.push_back(
        complete(values.factors.at(multiple).at(column), column).value.abs());
    largest = largest.apply(mpfr_max, factors.back());
  }
  Type stored = values.argument.getType();
  Real underflow = largest * getWeightUnderflow(stored, type, factors.size());
  Line sums{std::vector<Scalar>(sideSize), {.side = true}, sideSize};
  const Line &terms = lines.at(multiple), &plain = lines.at(values.argument);
  for (auto [column, factor] : llvm::enumerate(factors)) {
    Real error =
        factor * getWeightRoundoff(stored) + factor.apply(mpfr_min, underflow);
    for (auto [place, sum] : llvm::enumerate(sums.entries)) {
      Scalar term = complete(terms.at(column, place), column);
      const Real &value = plain.at(column, place).value;
      if (term.value.isFinite())
        term.bound = term.bound + scaleBound(value, error);
      // A factor that is 0, or may become 0, may hide a NaN or an infinity.
      else if (!value.isFinite() && factor.isFinite() &&
               !(underflow + underflow < factor))
        term = makeUnknown(term.value);
      sum = accumulate(sum, term, type);
    }
  }
  return sums;
}

Lines Reducer::reduce(SumOp op) const {
  if (values.factors.contains(op.getValue()))
    return {sumValues(op.getValue(), {})};
  const Line &line = lines.at(op.getValue());
  return {Line::uniform(
      addUp(width, type, [&](int64_t column) { return line.at(column); }))};
}

Lines Reducer::reduce(OnlineSumOp op) const {
  Shifted scores = shift(op.getScore());
  if (values.factors.contains(op.getWeight())) {
    std::vector<Scalar> exponentials;
    exponentials.reserve(width);
    for (int64_t column = 0; column < width; ++column)
      exponentials.push_back(getExponential(scores, op.getRate(), column));
    return {Line::uniform(scores.max), sumValues(op.getWeight(), exponentials)};
  }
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
  Line top{.span = {.side = true}, .places = sideSize}, positions = top;
  auto get = [&](int64_t column) -> const Scalar & { return line.at(column); };
  for (auto [position, isCertain] : findLargest(sideSize, width, get)) {
    top.entries.push_back(line.at(position));
    positions.entries.push_back(makePosition(position, isCertain));
  }
  return {top, positions};
}

Estimate Reducer::getWeight(Value weight, int64_t column) const {
  const Scalar &own = lines.at(weight).at(column);
  return {std::min(std::fmax(own.value.toDouble(), 0.0), 1.0),
          own.bound.toDouble()};
}

Lines Reducer::reduce(ThresholdOp op) const {
  const Line &line = lines.at(op.getValue());
  auto get = [&](int64_t column) -> const Scalar & { return line.at(column); };
  SmallVector<Place> order = findLargest(width, width, get);
  Place last{-1, true};
  if (op.getCount()) {
    int64_t count = std::max<int64_t>(lines.at(op.getCount()).at(0).integer, 1);
    last.position = count < width ? count - 1 : -1;
  } else if (double share = lines.at(op.getShare()).at(0).value.toDouble();
             share < 1) {
    last = findShare(llvm::map_to_vector(order,
                                         [&](const Place &place) {
                                           return getWeight(op.getWeight(),
                                                            place.position);
                                         }),
                     share);
  }
  if (last.position < 0)
    return {Line::uniform({-INFINITY}), Line::uniform({.integer = width})};
  auto [position, isCertain] = order[last.position];
  isCertain &= last.isCertain;
  return {Line::uniform(isCertain ? get(position) : makeUnknown(NAN)),
          Line::uniform(makePosition(position, isCertain))};
}

Lines Reducer::reduce(ChoiceOp op) const {
  Place chosen =
      findShare(llvm::map_to_vector(llvm::seq(width),
                                    [&](int64_t column) {
                                      return getWeight(op.getWeight(), column);
                                    }),
                toShare(lines.at(op.getBits()).at(0).integer));
  return {Line::uniform(makePosition(chosen.position, chosen.isCertain))};
}

/// The narrowest range, and the fewest bits.
Lines Reducer::reduce(SurveyOp op) const {
  auto holds = [&](Value test, int64_t column) {
    return lines.at(test).at(column).integer != 0;
  };
  int64_t begin = 0, end = width, segment = 128;
  while (end > 0 && !holds(op.getVisible(), end - 1))
    --end;
  while (begin < end && !holds(op.getVisible(), begin))
    ++begin;
  while (64 * segment < width)
    segment *= 2;
  int64_t live = 0, rough = 0;
  for (int64_t column = begin; column < end; ++column) {
    live |= int64_t{holds(op.getVisible(), column)} << column / segment;
    rough |= int64_t{!holds(op.getPlain(), column)} << column / segment;
  }
  Lines results;
  for (int64_t number : {begin, end, live, rough})
    results.push_back(Line::uniform({.integer = number}));
  return results;
}

Lines reference::reduce(Operation *op, int64_t width, int64_t sideSize,
                        const DenseMap<Value, Line> &lines,
                        const ValueInput &values) {
  Reducer reducer{width, sideSize, op->getResult(0).getType(), lines, values};
  return TypeSwitch<Operation *, Lines>(op)
      .Case<MaxOp, SumOp, OnlineSumOp, OnlineMomentOp, GatherOp, LargestOp,
            ThresholdOp, ChoiceOp, SurveyOp>(
          [&](auto reduction) { return reducer.reduce(reduction); });
}
