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
               const Fragment &fragment, std::deque<Query> &queries)
    : context(context), walk(walk), fragment(fragment), queries(queries) {
  for (Query &query : queries) {
    query.getRow().emitRowValues(walk.depth);
    ranges.push_back(query.findRange(walk));
    mergers.emplace_back(context.b, walk.sweep, query.getRow(), nullptr);
  }
  if (!walk.product)
    return;
  power = emitPower();
  SpilledSums::Factor factor;
  if (std::optional<unsigned> pivot = walk.product->pivot)
    factor = [this, pivot](size_t query, Value from, Value to) {
      return mergers[query].emitFactor(*pivot, from, to);
    };
  const Attention &attention = context.attention;
  spilled.emplace(context, fragment,
                  attention.buffers[attention.parts.value].element,
                  attention.keys.getHigh(), factor);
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

Values Online::begin() const {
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
  auto emit = [&](bool isInside) {
    SmallVector<std::pair<Value, Grid>> inputs;
    for (auto [input, patch] :
         llvm::zip(context.partition.patches,
                   isInside ? patches : ArrayRef<SharedTile>())) {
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
    isEdge = false;
    for (const KeyRange &range : ranges) {
      isEdge = isEdge | (firstKey < range.begin);
      isEdge = isEdge | (range.end < firstKey + context.tiles.keys);
    }
    isEdge = context.instructions.inAnyLane(isEdge);
  } else if (const Int &keys = context.attention.keys;
             keys.isKnown() && keys.getLow() % context.tiles.keys == 0) {
    isEdge = false;
  }
  if (!patches.empty())
    isEdge = isEdge | !(max(firstKey, 0) % kPatchUnit).equals(0);
  return toGrid(emitEither(
                    context.b, isEdge, [&] { return emit(false); },
                    [&] { return emit(true); }),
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
  // The peers agree on the pivot, since a product adds up their weights.
  chunk.tops =
      mergers[query].emitMaxima(chunk.tiles, context.getLanes(fragment.peers));
}

Online::Step Online::step(ValueRange state, const Grid &scores,
                          const Grid &masked, const Int &firstKey,
                          function_ref<void(ValueRange)> onPivots) {
  FloatBuilder &f = context.f;
  Grid states = toGrid(state, queries.size());
  std::deque<Chunk> chunks;
  auto getChunk = [&](size_t number) -> const Chunk & {
    if (number == chunks.size())
      fill(chunks.emplace_back(), number, scores[number], masked[number],
           firstKey);
    return chunks[number];
  };
  if (onPivots) {
    Values moved;
    for (auto [number, merger] : llvm::enumerate(mergers))
      moved.append(merger.advance(
          states[number], getChunk(number).tops,
          [&](ValueRange) { return merger.getIdentity().sums; }));
    onPivots(moved);
  }

  Step step;
  for (auto [number, query, merger] : llvm::enumerate(queries, mergers)) {
    const Chunk &chunk = getChunk(number);
    ArrayRef<RegisterSlice> tiles = chunk.tiles;
    SmallVector<Values> exponentials;
    step.state.append(
        merger.advance(states[number], chunk.tops, [&](ValueRange pivots) {
          return merger.emitSums(tiles, pivots, &exponentials, power);
        }));

    Values &weights = step.weights.emplace_back();
    for (size_t key = 0; walk.product && key < tiles.size(); ++key) {
      std::optional<unsigned> pivot = walk.product->pivot;
      Value weight = pivot ? exponentials[*pivot][key] : nullptr;
      if (!walk.isPlain) {
        Value factor = tiles[key].evaluator->get(walk.product->weight);
        Value zero = f.like(factor, 0);
        weight = weight ? f.mul(weight, factor) : factor;
        weight = f.select(tiles[key].valid.emit(context.b), weight, zero);
      } else if (walk.headroom && !power) {
        weight = f.mul(weight, query.getRow().get(walk.headroom));
      }
      for (const LinearStep &mask :
           walk.isPlain ? walk.dropouts : ArrayRef<LinearStep>()) {
        Value condition = tiles[key].evaluator->get(mask.other),
              zero = f.like(weight, 0);
        weight = mask.holds ? f.select(condition, weight, zero)
                            : f.select(condition, zero, weight);
      }
      weights.push_back(weight);
    }
  }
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
  for (auto [merger, own] : llvm::zip(mergers, toGrid(state, queries.size())))
    states.push_back(
        merger.merge(merger.finish(own), context.getLanes(fragment.peers)));
  if (power) {
    Value inverse = math::Exp2Op::create(context.b, context.f.neg(power));
    for (Partial &whole : states)
      for (Value &sum : whole.sums)
        sum = context.f.mul(sum, inverse);
  }
  if (walk.product && walk.product->pivot)
    sums = scale(sums, getPivots(state),
                 llvm::map_to_vector(states, [&](const Partial &whole) {
                   return context.f.pivot(whole.maxima[*walk.product->pivot]);
                 }));
  return states;
}

void Online::bind(ArrayRef<Partial> states, const Grid &sums) {
  for (auto [query, merger, state, own] :
       llvm::zip(queries, mergers, states, sums)) {
    merger.bind(state);
    query.bindProduct(walk, own);
  }
}
