#include "Online.h"

#include "../../../Codegen/Shorthands.h"
#include "../Tiles/Patch.h"

using namespace mlir;
using namespace mlir::softmax;

std::deque<Query> softmax::holdQueries(AttentionContext &context,
                                       const Work &work,
                                       const Fragment &fragment) {
  std::deque<Query> queries;
  for (size_t query = 0; query < fragment.queries.size(); ++query)
    queries.emplace_back(context, work, fragment.queries[query],
                         fragment.features);
  return queries;
}

Online::Online(AttentionContext &context, const Walk &walk,
               const Fragment &fragment, std::deque<Query> &queries,
               const SpilledSums *spills)
    : context(context), walk(walk), fragment(fragment), queries(queries) {
  for (Query &query : queries) {
    query.getRow().emitRowValues(walk.depth);
    mergers.emplace_back(context.b, walk.sweep, query.getRow(), nullptr);
  }
  if (!walk.product)
    return;
  power = emitPower();
  spilled.emplace(spills ? *spills : planSpills(context, fragment));
  if (std::optional<unsigned> pivot = walk.product->pivot)
    spilled->factor = [this, pivot](size_t query, Value from, Value to) {
      return mergers[query].emitFactor(*pivot, from, to);
    };
}

SpilledSums Online::planSpills(AttentionContext &context,
                               const Fragment &fragment) {
  const Attention &attention = context.attention;
  return {context, fragment, attention.buffers[attention.parts.value].element,
          attention.keys.getHigh()};
}

/// Beside tensor cores a product for each score would show. Their weights are
/// rounded far more coarsely than a larger exponent is.
Value Online::emitPower() {
  if (!walk.headroom || !walk.isPlain || context.tiles.engine == Engine::Fma)
    return nullptr;
  auto headroom = walk.headroom.getDefiningOp<HeadroomOp>();
  return emitHeadroomExponent(
      context.b, queries.front().getRow().get(headroom.getLength()),
      headroom.getType());
}

Values Online::begin() {
  ReachFinder finder(context, walk.limits, context.attention.segments,
                     context.attention.keys);
  for (Query &query : queries)
    ranges.push_back(finder.add(query.getRow()));
  reach = finder.finish();
  Grid state;
  for (const Merger &merger : mergers)
    state.push_back(merger.begin());
  return flatten(state);
}

/// One subtraction serves all the keys of a tile.
Bool Online::counts(size_t query, const Int &firstKey, size_t key) const {
  Int first = firstKey + fragment.keys.first;
  Int offset = fragment.keys.offsets[key];
  Bool started = ranges[query].begin - first <= offset;
  bool hasEnd =
      llvm::any_of(walk.limits, [](const Limit &each) { return each.isUpper; });
  return hasEnd ? started & (offset < ranges[query].end - first) : started;
}

/// By query: for each key, what each of the sweep's maxima is taken of. Most
/// tiles lie inside the range of all of a warp's queries, and need no mask.
/// Only those read their patches.
Grid Online::emitMaskedScores(const Grid &scores, const Int &firstKey,
                              ArrayRef<SharedTile> patches) {
  auto emit = [&](bool isInside, bool isShort) {
    SmallVector<std::pair<Value, Grid>> inputs;
    for (auto [input, patch] :
         llvm::zip(context.partition.patches,
                   isInside && !isShort ? patches : ArrayRef<SharedTile>())) {
      Grid &grid =
          inputs
              .emplace_back(
                  RowsOp(context.attention.op).getBody()->getArgument(input),
                  Grid(2))
              .second;
      for (int64_t block = 0; block * 16 < context.tiles.keys; ++block)
        for (auto [row, part] :
             llvm::zip(grid, readPatch(context, patch, fragment, block,
                                       /*isTransposed=*/false)))
          row.append(part);
    }
    Values masked;
    for (auto [number, query] : llvm::enumerate(queries)) {
      for (auto [key, score] : llvm::enumerate(scores[number])) {
        Evaluator element =
            query.atKey(walk, firstKey + fragment.keys.first,
                        fragment.keys.offsets[key], score, isInside);
        if (isShort)
          element.bind(NeedsMaskOp(context.attention.segments),
                       Bool(false).emit(context.b));
        for (const auto &[input, grid] : inputs)
          element.bind(input, grid[number][key]);
        for (const Sweep::Maximum &maximum : walk.sweep.maxima) {
          Value own = element.get(maximum.getNarrowScore());
          if (!isInside) {
            Value hidden = context.f.like(own, -kInfinity);
            own = context.f.select(
                counts(number, firstKey, key).emit(context.b), own, hidden);
          }
          masked.push_back(own);
        }
      }
    }
    return masked;
  };
  Bool isEdge = firstKey < 0;
  if (!walk.limits.empty()) {
    isEdge = reach.isOnEdge(firstKey, context.tiles.keys);
  } else if (const Int &keys = context.attention.keys;
             keys.isKnown() && keys.getLow() % context.tiles.keys == 0) {
    isEdge = false;
  }
  auto emitBoth = [&](bool isShort) {
    Bool isOdd = false;
    if (!patches.empty() && !isShort)
      isOdd = !(max(firstKey, 0) % kPatchUnit).equals(0);
    return emitEither(
        context.b, isEdge | isOdd, [&] { return emit(false, isShort); },
        [&] { return emit(true, isShort); });
  };
  return toGrid(emitEither(
                    context.b, !reach.needsMask(firstKey, context.tiles.keys),
                    [&] { return emitBoth(true); },
                    [&] { return emitBoth(false); }),
                queries.size());
}

/// One query's share of a tile of keys.
struct Online::Chunk {
  std::deque<Evaluator> elements;
  SmallVector<RegisterSlice> tiles;
  Values tops;
};

void Online::fill(Chunk &chunk, size_t query, const Values &scores,
                  const Values &masked, const Int &firstKey) {
  const Value *next = masked.begin();
  for (auto [key, score] : llvm::enumerate(scores)) {
    Evaluator &element = chunk.elements.emplace_back(queries[query].atKey(
        walk, firstKey + fragment.keys.first, fragment.keys.offsets[key], score,
        /*isInside=*/false));
    for (const Sweep::Maximum &maximum : walk.sweep.maxima)
      element.bind(maximum.getNarrowScore(), *next++);
    chunk.tiles.push_back(
        {&element, walk.isPlain ? true : counts(query, firstKey, key)});
  }
}

/// What multiplies a score in the exponent of 2, if the pivot can join the
/// same multiply-add. That rounds as the score itself was rounded.
std::optional<double> Online::findSlope() const {
  const Sweep &sweep = walk.sweep;
  if (context.tiles.engine == Engine::Fma || !walk.isPlain || !walk.product ||
      sweep.maxima.size() != 1 ||
      llvm::any_of(sweep.sums,
                   [](const Sweep::Sum &sum) { return !sum.factors.empty(); }))
    return std::nullopt;
  return findExponentSlope(sweep.maxima.front().rate);
}

/// Whether `getOffset` would round by much.
Value Online::isFar(Value pivot, double slope) const {
  return context.f.compare(FloatBuilder::Compare::UGT, context.f.abs(pivot),
                           kMostFoldedExponent / slope);
}

/// What a query adds to its exponents.
Value Online::getOffset(Value pivot, double slope) const {
  FloatBuilder &f = context.f;
  return f.fma(pivot, f.like(pivot, -slope), power ? power : f.like(pivot, 0));
}

/// Gives the offsets. A pivot that is far is subtracted from the scores
/// instead.
Values Online::foldPivots(std::deque<Chunk> &chunks, ValueRange pivots,
                          double slope) {
  FloatBuilder &f = context.f;
  Value score = walk.sweep.maxima.front().score;
  Value zero = f.like(pivots[0], 0);
  Values scores, subtracted, powers;
  Bool isAnyFar = false;
  for (auto [chunk, pivot] : llvm::zip(chunks, pivots)) {
    Value far = isFar(pivot, slope);
    isAnyFar = isAnyFar | Bool(context.b, far);
    subtracted.push_back(f.select(far, pivot, zero));
    powers.push_back(getOffset(f.select(far, zero, pivot), slope));
    for (Evaluator &element : chunk.elements)
      scores.push_back(element.get(score));
  }
  auto subtract = [&] {
    Grid moved = toGrid(scores, chunks.size());
    for (auto [row, pivot] : llvm::zip(moved, subtracted))
      for (Value &each : row)
        each = f.sub(each, pivot);
    return flatten(moved);
  };
  scores = emitIfElse(context.b, context.instructions.inAnyLane(isAnyFar),
                      subtract, scores);
  const Value *next = scores.begin();
  for (Chunk &chunk : chunks)
    for (Evaluator &element : chunk.elements)
      element.bind(score, *next++);
  return powers;
}

Values Online::weigh(size_t query, const Chunk &chunk,
                     ArrayRef<Values> exponentials) {
  FloatBuilder &f = context.f;
  Values weights;
  if (!walk.product)
    return weights;
  std::optional<unsigned> pivot = walk.product->pivot;
  for (auto [key, slice] : llvm::enumerate(chunk.tiles)) {
    Value weight = pivot ? exponentials[*pivot][key] : nullptr;
    if (!walk.isPlain) {
      Value factor = slice.evaluator->get(walk.product->weight);
      Value zero = f.like(factor, 0);
      weight = weight ? f.mul(weight, factor) : factor;
      weight = f.select(slice.valid.emit(context.b), weight, zero);
    } else if (walk.headroom && !power) {
      weight = f.mul(weight, queries[query].getRow().get(walk.headroom));
    }
    for (const LinearStep &mask :
         walk.isPlain ? walk.dropouts : ArrayRef<LinearStep>()) {
      Value condition = slice.evaluator->get(mask.other),
            zero = f.like(weight, 0);
      weight = mask.holds ? f.select(condition, weight, zero)
                          : f.select(condition, zero, weight);
    }
    weights.push_back(weight);
  }
  return weights;
}

/// Whether the program sees only the quotient of its two sums, which is the
/// same at any pivot. That is a product with a reciprocal by now.
static bool isQuotient(const Walk &walk) {
  SmallVector<Value, 1> parts = walk.product->results, reciprocals;
  for (Value total : walk.sweep.sums.front().results)
    for (Operation *user : total.getUsers()) {
      auto test = dyn_cast<arith::CmpFOp>(user);
      if (isa<arith::DivFOp>(user) && isConstant(user->getOperand(0), 1))
        reciprocals.push_back(user->getResult(0));
      else if (!test || !isConstant(test.getRhs(), 0))
        return false;
    }
  auto isShare = [&](Operation *user) {
    return isa<arith::MulFOp>(user) &&
           llvm::is_contained(parts, user->getOperand(0)) &&
           llvm::is_contained(reciprocals, user->getOperand(1));
  };
  return llvm::all_of(walk.sweep.maxima.front().results,
                      [](Value maximum) { return maximum.use_empty(); }) &&
         llvm::all_of(llvm::concat<Value>(parts, reciprocals), [&](Value each) {
           return llvm::all_of(each.getUsers(), isShare);
         });
}

bool Online::skipsMaxima() const {
  return canGuess() && findSlope() < 0.9 && isQuotient(walk);
}

/// The pivot at which a lane's sum would be 1 / 16. The true maximum is no
/// lower, since a lane has a quarter of the keys.
Value Online::estimateMaximum(size_t query, ValueRange state) const {
  FloatBuilder &f = context.f;
  Value sum = mergers[query].getStreamSums(state)[0];
  Value bits = math::Log2Op::create(context.b, f.mul(sum, f.like(sum, 16)));
  return f.fma(bits, f.like(sum, 1 / findSlope().value_or(1)),
               mergers[query].getStreamPivots(state)[0]);
}

Online::Step Online::step(ValueRange state, const Grid &scores,
                          const Grid &masked, const Int &firstKey,
                          function_ref<void(ValueRange)> onPivots) {
  Grid states = toGrid(state, queries.size());
  std::deque<Chunk> chunks;
  Values moved;
  for (auto [number, merger, own] : llvm::enumerate(mergers, states)) {
    Chunk &chunk = chunks.emplace_back();
    fill(chunk, number, scores[number], masked[number], firstKey);
    chunk.tops = merger.emitMaxima(chunk.tiles);
    if (power && skipsMaxima())
      chunk.tops[0] =
          context.f.max(chunk.tops[0], estimateMaximum(number, own));
    // The peers agree on the pivot, since a product adds up their weights. It
    // also catches up with what guesses have let pass.
    Values seen = merger.accumulate(own, chunk.tops, {});
    chunk.tops = merger.getStreamMaxima(
        merger.shareMaxima(seen, context.getLanes(fragment.peers)));
    moved.append(merger.advance(own, chunk.tops, [&](ValueRange) {
      return merger.getIdentity().sums;
    }));
  }
  if (onPivots)
    onPivots(moved);
  std::optional<double> slope = findSlope();
  Values powers = slope ? foldPivots(chunks, getPivots(moved), *slope)
                        : Values(queries.size(), power);

  Step step;
  for (auto [number, merger, chunk] : llvm::enumerate(mergers, chunks)) {
    SmallVector<Values> exponentials;
    step.state.append(
        merger.advance(states[number], chunk.tops, [&](ValueRange pivots) {
          Values left =
              slope ? Values{context.f.like(pivots[0], 0)} : Values(pivots);
          return merger.emitSums(chunk.tiles, left, &exponentials,
                                 powers[number]);
        }));
    step.weights.push_back(weigh(number, chunk, exponentials));
  }
  return step;
}

/// Only a sum tells whether the weights are too large.
bool Online::canGuess() const {
  const Attention &attention = context.attention;
  return context.tiles.engine == Engine::Wgmma && findSlope() &&
         walk.sweep.sums.size() == 1 &&
         (power || (!walk.headroom &&
                    attention.buffers[attention.parts.value].element.isF16()));
}

/// With headroom, the sums of a query's four lanes must stay under 1. Pivots
/// that have just moved leave each under e / 16. Without, a weight must fit
/// f16.
Online::Step Online::guess(ValueRange state, const Grid &scores,
                           const Grid &masked, const Int &firstKey,
                           const Int &tile, Bool &holds) {
  using enum FloatBuilder::Compare;
  constexpr double kMostSum = 3.0 / 16, kMostWeight = 0x1p15;
  FloatBuilder &f = context.f;
  double slope = findSlope().value_or(0);
  Bool fails = spilled ? spilled->isDue(tile) : false;
  Step step;
  for (auto [number, merger, own, pivot] : llvm::enumerate(
           mergers, toGrid(state, queries.size()), getPivots(state))) {
    Chunk chunk;
    fill(chunk, number, scores[number], masked[number], firstKey);
    SmallVector<Values> exponentials;
    Value far = isFar(pivot, slope), zero = f.like(pivot, 0);
    Value offset = getOffset(f.select(far, zero, pivot), slope);
    // A query that has seen no key yet has a pivot that is far.
    if (skipsMaxima()) {
      // With a slope under 1, any key that it sees then makes the sum too
      // large.
      offset = f.select(far, f.like(pivot, std::numeric_limits<float>::max()),
                        offset);
    } else {
      chunk.tops = merger.emitMaxima(chunk.tiles);
      Bool seesAny(context.b, f.compare(UNE, chunk.tops[0], -kInfinity));
      fails = fails | (Bool(context.b, far) & seesAny);
    }
    Values sums = merger.emitSums(chunk.tiles, zero, &exponentials, offset);
    Values next = merger.accumulate(own, chunk.tops, sums);
    step.state.append(next);
    step.weights.push_back(weigh(number, chunk, exponentials));
    Value isLarge =
        power ? f.compare(UGT, f.add(merger.getStreamSums(own)[0], sums[0]),
                          kMostSum)
              : f.compare(UGT, sums[0], kMostWeight);
    fails = fails | Bool(context.b, isLarge);
  }
  holds = !context.instructions.inAnyLane(fails);
  return step;
}

/// The pivot of each query's sum of values, if that has one.
Values Online::getPivots(ValueRange state) const {
  Values pivots;
  if (!walk.product->pivot)
    return pivots;
  for (auto [merger, own] : llvm::zip(mergers, toGrid(state, queries.size())))
    pivots.push_back(merger.getStreamPivots(own)[*walk.product->pivot]);
  return pivots;
}

Grid Online::scale(Grid sums, ValueRange from, ValueRange to) {
  for (auto [merger, row, old, pivot] : llvm::zip(mergers, sums, from, to)) {
    Value factor = merger.emitFactor(*walk.product->pivot, old, pivot);
    for (Value &sum : row)
      sum = context.f.mul(sum, factor);
  }
  return sums;
}

/// A pivot lags behind its maximum, and so seldom moves after the first tiles.
Grid Online::follow(const Grid &sums, ValueRange state, ValueRange next,
                    const Int &tile) {
  Values from = getPivots(state), to = getPivots(next);
  if (to.empty())
    return spilled->deposit(sums, to, tile);
  Bool moves = false;
  for (auto [old, pivot] : llvm::zip(from, to))
    moves = moves | Bool(context.b, arith::CmpFOp::create(
                                        context.b, FloatBuilder::Compare::UNE,
                                        old, pivot));
  // One branch serves both rare cases.
  Bool isRare = context.instructions.inAnyLane(moves | spilled->isDue(tile));
  auto move = [&] {
    return flatten(spilled->deposit(scale(sums, from, to), to, tile));
  };
  return toGrid(emitIfElse(context.b, isRare, move, flatten(sums)),
                sums.size());
}

SmallVector<Partial> Online::finish(ValueRange state, Grid &sums,
                                    const Int &count) {
  if (spilled)
    sums = spilled->withdraw(sums, getPivots(state), count);
  SmallVector<Partial> states;
  Peers peers = context.getLanes(fragment.peers);
  for (auto [merger, own] : llvm::zip(mergers, toGrid(state, queries.size())))
    states.push_back(
        merger.merge(merger.finish(canGuess() ? merger.shareMaxima(own, peers)
                                              : Values(own)),
                     peers));
  if (power) {
    Value inverse = math::Exp2Op::create(context.b, context.f.neg(power));
    for (Partial &whole : states)
      for (Value &sum : whole.sums)
        sum = context.f.mul(sum, inverse);
  }
  if (!walk.product || !walk.product->pivot)
    return states;
  unsigned pivot = *walk.product->pivot;
  Values from = getPivots(state), to;
  for (const Partial &whole : states)
    to.push_back(context.f.pivot(whole.maxima[pivot]));
  if (context.tiles.engine == Engine::Wgmma)
    for (auto [number, query] : llvm::enumerate(queries))
      query.factorProduct(
          walk, sums[number],
          mergers[number].emitFactor(pivot, from[number], to[number]));
  sums = scale(sums, from, to);
  return states;
}

void Online::bind(ArrayRef<Partial> states, const Grid &sums) {
  for (auto [query, merger, state, own] :
       llvm::zip(queries, mergers, states, sums)) {
    merger.bind(state);
    query.bindProduct(walk, own);
  }
}
