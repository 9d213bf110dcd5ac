#include "Walker.h"

using namespace mlir;
using namespace mlir::softmax;

/// The error of a normalizer adds to that of a sum of values, so its blocks are
/// shorter.
constexpr int64_t kSumBlock = 8;

Walker::Walker(Queries &queries, const Contraction &parts,
               const Lines &transposed, const Walk &walk)
    : queries(queries), parts(parts), transposed(transposed), products(queries),
      walk(walk), nest(queries.nest), b(nest.b), f(b),
      merger(b, walk.sweep, queries.row, nullptr) {
  auto allocate = [&](Type type) {
    return Lines::allocate(Cpu(b), type, kTileKeys, queries.spread.lanes);
  };
  for (const Sweep::Maximum &maximum : walk.sweep.maxima)
    scores.push_back(allocate(maximum.score.getType()));
  if (!walk.product)
    return;
  std::optional<unsigned> pivot = walk.product->pivot;
  weights = pivot ? scores[*pivot] : allocate(walk.product->type);
  sums = products.beginSums(walk.product->type, parts.features);
}

void Walker::readInputs(const KeyTile &tile) {
  Values reduced;
  for (const Sweep::Maximum &maximum : walk.sweep.maxima)
    reduced.push_back(maximum.score);
  for (const Sweep::Sum &sum : walk.sweep.sums)
    reduced.append({sum.weight, sum.mask});
  if (walk.product)
    reduced.push_back(walk.product->weight);
  for (Value source : nest.findSources(reduced)) {
    if (source.getDefiningOp<DotOp>())
      inputs.try_emplace(
          source, products.emitDots(transposed,
                                    products.stage(parts.key, parts.depthDim,
                                                   tile, transposed.element,
                                                   /*isValues=*/false),
                                    tile.count));
    auto input = dyn_cast<BlockArgument>(source);
    if (input && !nest.variation.variesOnSide(input))
      inputs.try_emplace(input, queries.read(queries.getPatch(
                                    input.getArgNumber(), parts.keyDim,
                                    tile.first, tile.count)));
  }
}

/// The values count as 1, so a multiple of them gives its factor. Masks are
/// evaluated as written, which costs little beside the products.
Evaluator Walker::atKey(const KeyTile &tile, const Int &key) const {
  auto leaf = [this, tile, key](Value value, int64_t) -> Value {
    if (auto found = inputs.find(value); found != inputs.end())
      return found->second.load(b, key);
    if (value.getDefiningOp<IndexOp>())
      return (tile.first + key).emit(b, b.getIndexType());
    return isa<BlockArgument>(value) ? f.constant(value.getType(), 1) : nullptr;
  };
  return {b, nest.op, nest.variation, queries.spread.lanes, leaf, &queries.row};
}

/// Leaves the scores for `emitSums`.
Values Walker::emitMaxima(const KeyTile &tile) const {
  auto visit = [&](const Int &key, ValueRange soFar) {
    Evaluator element = atKey(tile, key);
    Values tops;
    for (auto [maximum, lines, top] :
         llvm::zip(walk.sweep.maxima, scores, soFar)) {
      Value score = element.get(maximum.score);
      lines.store(b, score, key);
      // Ordering the two zeros would double the instructions.
      tops.push_back(
          arith::MaximumFOp::create(b, top, score, arith::FastMathFlags::nsz));
    }
    return tops;
  };
  return emitFor(b, 0, tile.count, 1, merger.getIdentity().maxima, visit);
}

/// Leaves the weights for the product.
Values Walker::emitSums(const KeyTile &tile, ValueRange pivots) const {
  auto add = [&](const Int &key, ValueRange soFar) {
    Evaluator element = atKey(tile, key);
    for (auto [maximum, lines] : llvm::zip(walk.sweep.maxima, scores))
      element.bind(maximum.score, lines.load(b, key));
    SmallVector<Values> exponentials;
    Values terms =
        merger.emitSums(RegisterSlice{&element, true}, pivots, &exponentials);
    for (auto [term, sum] : llvm::zip(terms, soFar))
      term = f.add(sum, term);
    if (!walk.product || !weights)
      return terms;
    std::optional<unsigned> pivot = walk.product->pivot;
    Value weight = pivot ? flushWeight(f, exponentials[*pivot].front(),
                                       /*mayBeNegative=*/false)
                         : nullptr;
    if (!walk.isPlain || !walk.dropouts.empty()) {
      Value factor = element.get(walk.product->weight);
      weight = weight ? f.mul(weight, factor) : factor;
    } else if (walk.headroom) {
      weight = f.mul(weight, element.get(walk.headroom));
    }
    weights->store(b, weight, key);
    return terms;
  };
  return sumInBlocks(b, tile.count, kSumBlock, merger.getIdentity().sums, add);
}

/// What moves the sum of values between two lists of pivots, if it has a pivot.
Value Walker::emitFactor(ValueRange from, ValueRange to) const {
  if (!walk.product || !walk.product->pivot)
    return nullptr;
  unsigned pivot = *walk.product->pivot;
  return merger.emitFactor(pivot, from[pivot], to[pivot]);
}

Values Walker::step(const KeyTile &tile, ValueRange state) {
  readInputs(tile);
  Values next = merger.advance(state, emitMaxima(tile), [&](ValueRange pivots) {
    return emitSums(tile, pivots);
  });
  if (sums && weights)
    products.accumulate(
        *sums,
        emitFactor(merger.getStreamPivots(state), merger.getStreamPivots(next)),
        *weights,
        products.stage(parts.value, parts.featureDim, tile, weights->element,
                       /*isValues=*/true),
        tile.count);
  return next;
}

std::optional<Total> Walker::emit() {
  KeyRange range = queries.findRange(walk.limits);
  Values last =
      emitFor(b, range.begin, range.end, kTileKeys, merger.begin(),
              [&](const Int &first, ValueRange state) {
                Int count = min(range.end - first, kTileKeys);
                return step({first, count.assume(1, kTileKeys)}, state);
              });
  Partial whole = merger.finish(last);
  merger.bind(whole);
  if (!walk.product || !sums)
    return std::nullopt;
  Values pivots =
      llvm::map_to_vector(whole.maxima, [&](Value m) { return f.pivot(m); });
  return Total{walk.product->results, sums->sums,
               emitFactor(merger.getStreamPivots(last), pivots)};
}
