#include "Merge.h"

#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "mlir/IR/TypeUtilities.h"

using namespace mlir;
using namespace mlir::softmax;

namespace {

/// Combines values pairwise as they come, so that rounding error grows with the
/// logarithm of their number and few of them are live at once.
class Tree {
public:
  explicit Tree(std::function<Value(Value, Value)> combine)
      : combine(std::move(combine)) {}

  void add(Value value) {
    for (unsigned carry = count++; carry % 2 == 1; carry /= 2)
      value = combine(pending.pop_back_val(), value);
    pending.push_back(value);
  }

  Value finish() {
    Value total = pending.pop_back_val();
    while (!pending.empty())
      total = combine(pending.pop_back_val(), total);
    return total;
  }

private:
  std::function<Value(Value, Value)> combine;
  Values pending;
  unsigned count = 0;
};

} // namespace

/// Combines the halves of a vector until `lanes` are left.
static Value foldLanes(ImplicitLocOpBuilder &b, Value value, int64_t lanes,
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

static Value maskWith(ImplicitLocOpBuilder &b, const Bool &valid, Value value,
                      double identity) {
  if (valid.isTrue())
    return value;
  FloatBuilder f(b);
  Value otherwise = f.like(value, identity);
  return f.select(valid.emit(b), value, otherwise);
}

/// Whether a score is -inf by itself wherever a tile is not valid.
static bool isPadded(const Sweep::Maximum &maximum) {
  return isa<BlockArgument>(maximum.getNarrowScore());
}

Partial Merger::getIdentity() const {
  Partial identity;
  for (const Sweep::Maximum &maximum : sweep.maxima)
    identity.maxima.push_back(
        f.constant(withLanes(maximum.score.getType(), rows), -kInfinity));
  for (const Sweep::Sum &sum : sweep.sums)
    identity.sums.push_back(
        f.constant(withLanes(sum.result.getType(), rows), 0));
  return identity;
}

Partial Merger::unflatten(ValueRange values) const {
  return {values.take_front(sweep.maxima.size()),
          values.slice(sweep.maxima.size(), sweep.sums.size())};
}

Values Merger::getPivots(ValueRange maxima) const {
  return llvm::map_to_vector(maxima, [&](Value max) { return f.pivot(max); });
}

/// Widening keeps order, so the maximum is taken before it, and on pairs: a GPU
/// has one instruction for a pair of 16-bit values.
Values Merger::emitMaxima(ArrayRef<Tile> tiles) const {
  auto max = [&](Value x, Value y) { return f.max(x, y); };
  Values maxima;
  for (const Sweep::Maximum &maximum : sweep.maxima) {
    Value score = maximum.getNarrowScore();
    int64_t lanes = rows;
    if (score.getType().getIntOrFloatBitWidth() == 16)
      lanes = std::max<int64_t>(rows, 2);

    llvm::MapVector<Type, Tree> byType;
    for (const Tile &tile : tiles) {
      Value top = foldLanes(b, tile.evaluator->get(score), lanes, max);
      if (!isPadded(maximum))
        top = maskWith(b, tile.valid, top, -kInfinity);
      byType.try_emplace(top.getType(), max).first->second.add(top);
    }
    Tree all(max);
    for (auto &[type, tree] : byType) {
      Value top = f.convert(tree.finish(), maximum.score.getType());
      all.add(foldLanes(b, top, rows, max));
    }
    maxima.push_back(all.finish());
  }
  return maxima;
}

/// sum = sum_i weight_i * exp(score_i - pivot)
Values Merger::emitSums(ArrayRef<Tile> tiles, ValueRange pivots,
                        SmallVector<Values> *kept) const {
  auto add = [&](Value x, Value y) { return f.add(x, y); };
  SmallVector<Tree> trees(sweep.sums.size(), Tree(add));
  SmallVector<Values> exponentials(pivots.size());
  for (const Tile &tile : tiles) {
    for (auto [maximum, pivot, all] :
         llvm::zip(sweep.maxima, pivots, exponentials)) {
      if (!maximum.isPivot)
        continue;
      Value score = tile.evaluator->get(maximum.score);
      Value shift = f.broadcast(pivot, countLanes(score.getType()));
      all.push_back(f.quickExp(f.sub(score, shift)));
    }
    for (auto [sum, tree] : llvm::zip(sweep.sums, trees)) {
      Value term = sum.pivot ? exponentials[*sum.pivot].back() : nullptr;
      if (sum.weight) {
        Value weight = tile.evaluator->get(sum.weight);
        term = term ? f.mul(term, weight) : weight;
      }
      term = foldLanes(b, term, rows, add);
      bool vanishes =
          sum.pivot && !sum.weight && isPadded(sweep.maxima[*sum.pivot]);
      tree.add(vanishes ? term : maskWith(b, tile.valid, term, 0));
    }
  }
  if (kept)
    *kept = exponentials;
  return llvm::map_to_vector(trees, [](Tree &tree) { return tree.finish(); });
}

/// sum' = sum * exp(from - to)
Values Merger::move(Values sums, ValueRange from, ValueRange to) const {
  for (auto [sum, value] : llvm::zip(sweep.sums, sums))
    if (sum.pivot && from[*sum.pivot] != to[*sum.pivot])
      value = f.mul(value, f.quickExp(f.sub(from[*sum.pivot], to[*sum.pivot])));
  return sums;
}

Partial Merger::reduce(ArrayRef<Tile> tiles, const Peers &peers,
                       SmallVector<Values> *kept) const {
  // Peers agree on the pivot first, which saves each of them a rescale.
  Partial state{emitMaxima(tiles)};
  if (peers)
    state.maxima =
        peers(state.maxima, [&](Value x, Value y) { return f.max(x, y); });
  state.sums = emitSums(tiles, getPivots(state.maxima), kept);
  if (peers)
    state.sums =
        peers(state.sums, [&](Value x, Value y) { return f.add(x, y); });
  return state;
}

/// Combines lists of values element by element, and then with the peers.
static Values combineAll(ArrayRef<Values> lists, const Peers &peers,
                         Combiner combine) {
  Values combined;
  for (size_t position = 0; position < lists.front().size(); ++position) {
    Tree tree(combine);
    for (const Values &list : lists)
      tree.add(list[position]);
    combined.push_back(tree.finish());
  }
  return peers ? peers(combined, combine) : combined;
}

Partial Merger::merge(ArrayRef<Partial> parts, const Peers &peers) const {
  if (parts.size() == 1 && !peers)
    return parts.front();
  SmallVector<Values> lists;
  for (const Partial &part : parts)
    lists.push_back(part.maxima);
  Values maxima =
      combineAll(lists, peers, [&](Value x, Value y) { return f.max(x, y); });
  Values pivots = getPivots(maxima);
  for (auto [part, list] : llvm::zip(parts, lists))
    list = move(part.sums, getPivots(part.maxima), pivots);
  return {maxima, combineAll(lists, peers,
                             [&](Value x, Value y) { return f.add(x, y); })};
}

/// What a loop over chunks carries. A sum is relative to its entry of `pivots`,
/// which lags behind the maximum, and `excess` is its rounding error so far.
struct Merger::Stream {
  Values maxima, pivots, sums, excess;

  Values flatten() const {
    return to_vector(llvm::concat<const Value>(maxima, pivots, sums, excess));
  }
};

Merger::Stream Merger::unpack(ValueRange carried) const {
  size_t maxima = sweep.maxima.size(), sums = sweep.sums.size();
  return {carried.take_front(maxima), carried.slice(maxima, maxima),
          carried.slice(2 * maxima, sums), carried.take_back(sums)};
}

Values Merger::begin() const {
  Partial none = getIdentity();
  return Stream{none.maxima, getPivots(none.maxima), none.sums, none.sums}
      .flatten();
}

Values Merger::step(ValueRange carried, ArrayRef<Tile> tiles) const {
  Stream old = unpack(carried), next;
  // Each rescale rounds, and a slowly rising row would need one per chunk. So
  // the pivot moves only when the chunk exceeds it by more than 1; otherwise
  // the factor is exactly 1.
  for (auto [top, max, pivot] :
       llvm::zip(emitMaxima(tiles), old.maxima, old.pivots)) {
    next.maxima.push_back(f.max(max, top));
    Value moves = f.compare(FloatBuilder::Compare::OGT, f.sub(top, pivot), 1);
    next.pivots.push_back(f.select(moves, top, pivot));
  }
  Values sums = move(old.sums, old.pivots, next.pivots);
  Values excesses = move(old.excess, old.pivots, next.pivots);

  // Kahan's summation keeps the error independent of the number of chunks.
  for (auto [chunk, sum, excess] :
       llvm::zip(emitSums(tiles, next.pivots, nullptr), sums, excesses)) {
    Value added = f.sub(chunk, excess);
    Value total = f.add(sum, added);
    Value lost = f.sub(f.sub(total, sum), added);
    // An infinite sum must not turn into NaN.
    Value finite =
        f.compare(FloatBuilder::Compare::OLT, f.abs(lost), kInfinity);
    next.sums.push_back(total);
    next.excess.push_back(f.select(finite, lost, f.like(lost, 0)));
  }
  return next.flatten();
}

Partial Merger::finish(ValueRange carried) const {
  Stream last = unpack(carried);
  return {last.maxima, move(last.sums, last.pivots, getPivots(last.maxima))};
}

void Merger::bind(const Partial &whole, Evaluator &row) const {
  for (auto [maximum, value] : llvm::zip(sweep.maxima, whole.maxima))
    for (Value result : maximum.results)
      row.bind(result, value);
  for (auto [sum, value] : llvm::zip(sweep.sums, whole.sums))
    row.bind(sum.result, value);
}
