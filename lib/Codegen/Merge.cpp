#include "Merge.h"

#include "Tree.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "mlir/IR/TypeUtilities.h"

#include <numbers>

using namespace mlir;
using namespace mlir::softmax;

Value softmax::foldLanes(ImplicitLocOpBuilder &b, Value value, int64_t lanes,
                         Combiner combine) {
  for (int64_t half = countLanes(value.getType()) / 2; half >= lanes;
       half /= 2) {
    auto take = [&](int64_t first) -> Value {
      if (half == 1)
        return vector::ExtractOp::create(b, value, first);
      return vector::ShuffleOp::create(
          b, value, value, llvm::to_vector(llvm::seq(first, first + half)));
    };
    Value low = take(0), high = take(half);
    value = combine(low, high);
  }
  return value;
}

std::pair<Value, Value> softmax::addCompensated(const FloatBuilder &f,
                                                Value sum, Value excess,
                                                Value term) {
  Value added = f.sub(term, excess);
  Value total = f.add(sum, added);
  Value lost = f.sub(f.sub(total, sum), added);
  // An infinite sum must not turn into NaN.
  Value finite = f.compare(FloatBuilder::Compare::OLT, f.abs(lost), kInfinity);
  return {total, f.select(finite, lost, f.like(lost, 0))};
}

std::optional<double> softmax::findExponentSlope(Value rate) {
  double known = rate ? getConstant(rate).value_or(0) : 1;
  if (0x1p-100 < known && known < 0x1p100)
    return known * std::numbers::log2e;
  return std::nullopt;
}

static Value maskWith(ImplicitLocOpBuilder &b, const Bool &valid, Value value,
                      double identity) {
  if (valid.isTrue())
    return value;
  FloatBuilder f(b);
  Value otherwise = f.like(value, identity);
  return f.select(valid.emit(b), value, otherwise);
}

/// Whether a score is -inf by itself wherever a slice is not valid.
static bool isPadded(const Sweep::Maximum &maximum) {
  return isa<BlockArgument>(maximum.getNarrowScore());
}

Merger::Merger(ImplicitLocOpBuilder &b, const Sweep &sweep, Evaluator &row,
               Gather gather)
    : b(b), f(b), sweep(sweep), row(row), rows(row.getLanes()) {
  for (const Sweep::Maximum &maximum : sweep.maxima)
    rates.push_back(maximum.rate ? row.get(maximum.rate) : nullptr);
  for (const Sweep::Sum &sum : sweep.sums)
    gathered.push_back(sum.position ? gather(sum) : nullptr);
  for (LargestOp op : sweep.rankings)
    rankings.emplace_back(b, op, row.getSideSize());
  for (SurveyOp op : sweep.surveys)
    surveys.emplace_back(b, op, row);
}

Partial Merger::getIdentity() const {
  Partial identity;
  for (const Sweep::Maximum &maximum : sweep.maxima)
    identity.maxima.push_back(
        f.constant(withLanes(maximum.score.getType(), rows), -kInfinity));
  for (const Sweep::Sum &sum : sweep.sums)
    identity.sums.push_back(f.constant(withLanes(sum.type, rows), 0));
  for (const Ranking &ranking : rankings)
    identity.keys.append(ranking.getEmpty());
  for (const Surveyor &survey : surveys)
    identity.keys.append(survey.getEmpty());
  return identity;
}

Partial Merger::unflatten(ValueRange values) const {
  return {values.take_front(sweep.maxima.size()),
          values.slice(sweep.maxima.size(), sweep.sums.size()),
          values.drop_front(sweep.maxima.size() + sweep.sums.size())};
}

Values Merger::getList(ValueRange keys, size_t ranking) const {
  return keys.slice(ranking * row.getSideSize(), row.getSideSize());
}

Values Merger::getSurveyed(ValueRange keys, size_t survey) const {
  return keys.drop_front(rankings.size() * row.getSideSize())
      .slice(survey * Surveyor::kValues, Surveyor::kValues);
}

Values Merger::getPivots(ValueRange maxima) const {
  return llvm::map_to_vector(maxima, [&](Value max) { return f.pivot(max); });
}

/// Merges a state with those of all peers, from `distance` on, and gives each
/// peer the result.
static Values
mergeWithPeers(ImplicitLocOpBuilder &b, const Values &state, const Peers &peers,
               function_ref<Values(const Values &, const Values &)> merge,
               int64_t distance = 1) {
  auto step = [&] {
    Values other = llvm::map_to_vector(
        state, [&](Value own) { return peers.exchange(own, distance); });
    return mergeWithPeers(b, merge(state, other), peers, merge, 2 * distance);
  };
  return state.empty() ? state
                       : emitIfElse(b, distance < peers.count, step, state);
}

/// The same, value by value.
static Values butterfly(ImplicitLocOpBuilder &b, const Values &values,
                        const Peers &peers, Combiner combine) {
  return mergeWithPeers(b, values, peers, [&](Values own, const Values &other) {
    for (auto [x, y] : llvm::zip(own, other))
      x = combine(x, y);
    return own;
  });
}

/// Widening keeps order, so the maximum is taken before it, and on pairs: a GPU
/// has one instruction for a pair of 16-bit values.
Values Merger::emitMaxima(ArrayRef<RegisterSlice> slices,
                          const Peers &peers) const {
  auto max = [&](Value x, Value y) { return f.max(x, y); };
  Values maxima;
  for (const Sweep::Maximum &maximum : sweep.maxima) {
    Value score = maximum.getNarrowScore();
    int64_t lanes = rows;
    if (score.getType().getIntOrFloatBitWidth() == 16)
      lanes = std::max<int64_t>(rows, 2);

    llvm::MapVector<Type, Tree<Value>> byType;
    for (const RegisterSlice &slice : slices) {
      Value top = foldLanes(b, slice.evaluator->get(score), lanes, max);
      if (!isPadded(maximum))
        top = maskWith(b, slice.valid, top, -kInfinity);
      byType.try_emplace(top.getType(), max).first->second.add(top);
    }
    Tree<Value> all(max);
    for (auto &[type, tree] : byType) {
      Value top = f.convert(tree.finish(), maximum.score.getType());
      all.add(foldLanes(b, top, rows, max));
    }
    maxima.push_back(all.finish());
  }
  return butterfly(b, maxima, peers, max);
}

Value Merger::emitExponential(Value shifted, Value rate, Value power) const {
  if (!power)
    return f.quickExp(f.scale(shifted, rate));
  std::optional<double> slope = findExponentSlope(rate);
  if (!slope)
    shifted = f.scale(shifted, rate);
  double factor = slope.value_or(std::numbers::log2e);
  return math::Exp2Op::create(b,
                              f.fma(shifted, f.like(shifted, factor), power));
}

/// exponential * weight * factors. The exponential is 0 where a score is -inf,
/// and then wins over an infinite factor.
Value Merger::emitTerm(const Sweep::Sum &sum, const RegisterSlice &slice,
                       ValueRange shifted, Value exponential) const {
  Value term = sum.weight ? slice.evaluator->get(sum.weight) : nullptr;
  // Only its own exponential makes this one 0, so a clamp does as well.
  bool isOwn =
      !term && sum.pivot && llvm::equal(sum.factors, ArrayRef(*sum.pivot));
  for (unsigned factor : sum.factors)
    term = term ? f.mul(term, shifted[factor]) : shifted[factor];
  if (isOwn)
    term = f.mul(exponential, f.pivot(term));
  else if (!term)
    term =
        exponential
            ? exponential
            : f.constant(withLanes(sum.type, slice.evaluator->getLanes()), 1);
  else if (exponential)
    term = sum.factors.empty() ? f.mul(exponential, term)
                               : f.mulOrZero(exponential, term);
  if (!sum.mask)
    return term;
  Value mask = slice.evaluator->get(sum.mask);
  return f.select(mask, term, f.like(term, 0));
}

Values Merger::emitSums(ArrayRef<RegisterSlice> slices, ValueRange pivots,
                        SmallVector<Values> *kept, Value power) const {
  auto add = [&](Value x, Value y) { return f.add(x, y); };
  SmallVector<Tree<Value>> trees(sweep.sums.size(), Tree<Value>(add));
  SmallVector<Values> exponentials(pivots.size());
  for (const RegisterSlice &slice : slices) {
    Values shifted;
    for (auto [maximum, pivot, rate, all] :
         llvm::zip(sweep.maxima, pivots, rates, exponentials)) {
      Value score = slice.evaluator->get(maximum.score);
      shifted.push_back(
          f.sub(score, f.broadcast(pivot, countLanes(score.getType()))));
      if (maximum.isPivot)
        all.push_back(emitExponential(shifted.back(), rate, power));
    }
    for (auto [sum, tree] : llvm::zip(sweep.sums, trees)) {
      if (sum.position)
        continue;
      Value exponential = sum.pivot ? exponentials[*sum.pivot].back() : nullptr;
      Value term = emitTerm(sum, slice, shifted, exponential);
      bool vanishes = sum.pivot && term == exponential &&
                      isPadded(sweep.maxima[*sum.pivot]);
      term = foldLanes(b, term, rows, add);
      tree.add(vanishes ? term : maskWith(b, slice.valid, term, 0));
    }
  }
  if (kept)
    *kept = exponentials;
  Values sums;
  for (auto [sum, tree] : llvm::zip(sweep.sums, trees))
    sums.push_back(sum.position ? f.constant(withLanes(sum.type, rows), 0)
                                : tree.finish());
  return sums;
}

Values Merger::withGathers(Values sums) const {
  for (auto [sum, value] : llvm::zip(sums, gathered))
    sum = value ? value : sum;
  return sums;
}

Value Merger::emitFactor(unsigned pivot, Value from, Value to) const {
  return f.quickExp(f.scale(f.sub(from, to), rates[pivot]));
}

/// sum' = sum * exp(rate * (from - to))
Values Merger::rescale(Values sums, ValueRange from, ValueRange to) const {
  for (auto [sum, value] : llvm::zip(sweep.sums, sums)) {
    if (!sum.pivot)
      continue;
    unsigned pivot = *sum.pivot;
    Value factor = emitFactor(pivot, from[pivot], to[pivot]);
    value =
        sum.factors.empty() ? f.mul(value, factor) : f.mulOrZero(factor, value);
  }
  return sums;
}

/// Adds to `sums` what the factors of `rescaled` gain, by the binomial theorem,
/// as each grows by `from - to`.
Values Merger::correct(Values sums, ValueRange rescaled, ValueRange from,
                       ValueRange to) const {
  for (auto [sum, value] : llvm::zip(sweep.sums, sums)) {
    for (const Sweep::Correction &correction : sum.corrections) {
      Value gain = rescaled[correction.source];
      for (unsigned maximum : correction.maxima) {
        Value distance = f.sub(from[maximum], to[maximum]);
        // A pivot of +inf stays. Under the exponential, it gives NaN anyway.
        if (maximum != sum.pivot)
          distance = f.select(f.equals(from[maximum], kInfinity),
                              f.like(distance, 0), distance);
        // The distance from the pivot of an empty part may overflow.
        gain = f.mulOrZero(gain, distance);
      }
      value = f.add(value, gain);
    }
  }
  return sums;
}

Values Merger::move(const Values &sums, ValueRange from, ValueRange to) const {
  Values rescaled = rescale(sums, from, to);
  return correct(rescaled, rescaled, from, to);
}

Values Merger::admit(ValueRange keys, ArrayRef<RegisterSlice> slices,
                     const Peers &peers) const {
  Values admitted;
  for (auto [number, ranking] : llvm::enumerate(rankings))
    admitted.append(ranking.admit(getList(keys, number), slices, peers));
  for (auto [number, survey] : llvm::enumerate(surveys))
    admitted.append(survey.admit(getSurveyed(keys, number), slices));
  return admitted;
}

Values Merger::mergeKeys(ArrayRef<Partial> parts, const Peers &peers) const {
  Values keys;
  for (size_t number = 0; number < rankings.size(); ++number) {
    const Ranking &ranking = rankings[number];
    Tree<Values> tree(
        [&](const Values &x, const Values &y) { return ranking.merge(x, y); });
    for (const Partial &part : parts)
      tree.add(getList(part.keys, number));
    keys.append(ranking.mergeWithPeers(tree.finish(), peers));
  }
  for (size_t number = 0; number < surveys.size(); ++number) {
    auto merge = [&](const Values &x, const Values &y) {
      return surveys[number].merge(x, y);
    };
    Tree<Values> tree(merge);
    for (const Partial &part : parts)
      tree.add(getSurveyed(part.keys, number));
    keys.append(mergeWithPeers(b, tree.finish(), peers, merge));
  }
  return keys;
}

Partial Merger::reduce(ArrayRef<RegisterSlice> slices, const Peers &peers,
                       SmallVector<Values> *kept) const {
  // Peers agree on the pivot first, which saves each of them a rescale.
  Partial state;
  state.maxima = emitMaxima(slices, peers);
  state.sums =
      butterfly(b, withGathers(emitSums(slices, getPivots(state.maxima), kept)),
                peers, [&](Value x, Value y) { return f.add(x, y); });
  state.keys = admit(getIdentity().keys, slices, peers);
  state.keys = mergeKeys(state, peers);
  return state;
}

/// Combines lists of values element by element, and then with the peers.
static Values combineAll(ImplicitLocOpBuilder &b, ArrayRef<Values> lists,
                         const Peers &peers, Combiner combine) {
  Values combined;
  for (size_t position = 0; position < lists.front().size(); ++position) {
    Tree<Value> tree(combine);
    for (const Values &list : lists)
      tree.add(list[position]);
    combined.push_back(tree.finish());
  }
  return butterfly(b, combined, peers, combine);
}

Partial Merger::merge(ArrayRef<Partial> parts, const Peers &peers) const {
  if (parts.size() == 1 && peers.count.is(1))
    return parts.front();
  SmallVector<Values> lists;
  for (const Partial &part : parts)
    lists.push_back(part.maxima);
  Values maxima = combineAll(b, lists, peers,
                             [&](Value x, Value y) { return f.max(x, y); });
  Values pivots = getPivots(maxima);
  for (auto [part, list] : llvm::zip(parts, lists))
    list = move(part.sums, getPivots(part.maxima), pivots);
  return {maxima,
          combineAll(b, lists, peers,
                     [&](Value x, Value y) { return f.add(x, y); }),
          mergeKeys(parts, peers)};
}

/// What a loop over chunks carries. A sum is relative to `pivots`, which lag
/// behind the maxima, and `excess` is its rounding error so far.
struct Merger::Stream {
  Values maxima, pivots, sums, excess, keys;

  Values flatten() const {
    return to_vector(
        llvm::concat<const Value>(maxima, pivots, sums, excess, keys));
  }
};

Merger::Stream Merger::unpack(ValueRange carried) const {
  size_t maxima = sweep.maxima.size(), sums = sweep.sums.size();
  return {carried.take_front(maxima), carried.slice(maxima, maxima),
          carried.slice(2 * maxima, sums),
          carried.slice(2 * maxima + sums, sums),
          carried.drop_front(2 * (maxima + sums))};
}

Values Merger::getStreamMaxima(ValueRange carried) const {
  return unpack(carried).maxima;
}

Values Merger::getStreamSums(ValueRange carried) const {
  return unpack(carried).sums;
}

Values Merger::getStreamPivots(ValueRange carried) const {
  return unpack(carried).pivots;
}

Values Merger::begin() const {
  Partial none = getIdentity();
  return Stream{none.maxima, getPivots(none.maxima), none.sums, none.sums,
                none.keys}
      .flatten();
}

Values Merger::step(ValueRange carried, ArrayRef<RegisterSlice> slices,
                    const Peers &peers) const {
  Values next = advance(carried, emitMaxima(slices), [&](ValueRange pivots) {
    return emitSums(slices, pivots, nullptr);
  });
  next.append(admit(unpack(carried).keys, slices, peers));
  return next;
}

Values Merger::advance(ValueRange carried, ValueRange tops,
                       function_ref<Values(ValueRange)> getSums) const {
  Stream old = unpack(carried), next;
  // Each rescale rounds, and a slowly rising row would need one per chunk. So
  // the pivot moves only when the chunk exceeds it by more than 1; otherwise
  // the factor is exactly 1.
  for (auto [top, max, pivot, rate] :
       llvm::zip(tops, old.maxima, old.pivots, rates)) {
    next.maxima.push_back(f.max(max, top));
    Value moves = f.compare(FloatBuilder::Compare::OGT,
                            f.scale(f.sub(top, pivot), rate), 1);
    next.pivots.push_back(f.select(moves, top, pivot));
  }
  Values sums = rescale(old.sums, old.pivots, next.pivots);
  Values excesses = rescale(old.excess, old.pivots, next.pivots);
  Values chunks = correct(getSums(next.pivots), sums, old.pivots, next.pivots);

  for (auto [chunk, sum, excess] : llvm::zip(chunks, sums, excesses))
    std::tie(next.sums.emplace_back(), next.excess.emplace_back()) =
        addCompensated(f, sum, excess, chunk);
  return next.flatten();
}

Values Merger::accumulate(ValueRange carried, ValueRange tops,
                          ValueRange sums) const {
  Stream stream = unpack(carried);
  for (auto [max, top] : llvm::zip(stream.maxima, tops))
    max = f.max(max, top);
  for (auto [sum, excess, chunk] : llvm::zip(stream.sums, stream.excess, sums))
    std::tie(sum, excess) = addCompensated(f, sum, excess, chunk);
  return stream.flatten();
}

Values Merger::shareMaxima(ValueRange carried, const Peers &peers) const {
  Stream stream = unpack(carried);
  stream.maxima = butterfly(b, stream.maxima, peers,
                            [&](Value x, Value y) { return f.max(x, y); });
  return stream.flatten();
}

Values Merger::absorb(ValueRange carried, const Partial &part) const {
  return advance(carried, part.maxima, [&](ValueRange pivots) {
    return move(part.sums, getPivots(part.maxima), pivots);
  });
}

Partial Merger::finish(ValueRange carried) const {
  Stream last = unpack(carried);
  return {last.maxima,
          withGathers(move(last.sums, last.pivots, getPivots(last.maxima))),
          last.keys};
}

void Merger::bind(const Partial &whole) const {
  for (auto [maximum, value] : llvm::zip(sweep.maxima, whole.maxima))
    for (Value result : maximum.results)
      row.bind(result, value);
  for (auto [sum, value] : llvm::zip(sweep.sums, whole.sums))
    for (Value result : sum.results)
      row.bind(result, value);
  for (auto [number, ranking] : llvm::enumerate(rankings))
    ranking.bind(getList(whole.keys, number), row);
  for (auto [number, survey] : llvm::enumerate(surveys))
    survey.bind(getSurveyed(whole.keys, number));
}
