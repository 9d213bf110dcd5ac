#include "SpilledSums.h"

using namespace mlir;
using namespace mlir::softmax;

SpilledSums::SpilledSums(TileContext &context, const Fragment &fragment,
                         Type element, int64_t mostKeys)
    : context(context), features(fragment.features.size()) {
  if (context.tiles.engine == Engine::Fma)
    return;
  // A run then loses under a third of the last place of the values' type.
  int64_t keys = int64_t{1}
                 << (23 - cast<FloatType>(element).getFPMantissaWidth());
  run = keys / context.tiles.keys;
  if (mostKeys > keys)
    memory = context.hardware.allocateLocal(
        context.b.getF32Type(),
        static_cast<int64_t>((features + 1) * fragment.queries.size()));
}

Bool SpilledSums::isDue(const Int &tile) const {
  return memory ? (tile % run).equals(run - 1) : false;
}

/// The start of the spilled sums, at an offset of 0 that seems to depend on
/// `after`. That keeps compilers from holding them in registers, and from
/// loading all of it at once.
Value SpilledSums::getStart(Value after) {
  ImplicitLocOpBuilder &b = context.b;
  Value word = context.hardware.toWords(after);
  Value zero = arith::XOrIOp::create(b, word, context.hardware.forget(word));
  Value offset = arith::AndIOp::create(b, word, zero);
  return context.hardware.advance(memory, after.getType(), {b, offset, 0, 1});
}

/// A query has its sums, and then its pivot.
Value SpilledSums::locate(Value start, size_t query, size_t place) const {
  return context.hardware.advance(
      start, context.b.getF32Type(),
      static_cast<int64_t>(query * (features + 1) + place));
}

/// With `isFirst` the memory holds nothing yet. Gives its start.
Value SpilledSums::add(const Grid &sums, ValueRange pivots,
                       const Bool &isFirst) {
  constexpr size_t kAtOnce = 4;
  FloatBuilder &f = context.f;
  Hardware &hardware = context.hardware;
  Type type = context.b.getF32Type();
  Value start = getStart(sums[0][0]), takesOwn = isFirst.emit(context.b);
  for (auto [query, own] : llvm::enumerate(sums)) {
    Value scale = f.constant(type, 1);
    if (factor) {
      Value place = locate(start, query, features);
      scale = factor(query, hardware.load(place, type), pivots[query]);
      hardware.store(place, pivots[query]);
    }
    for (auto [feature, sum] : llvm::enumerate(own)) {
      Value place = locate(start, query, feature);
      Value total = f.select(takesOwn, sum,
                             f.fma(hardware.load(place, type), scale, sum));
      hardware.store(place, total);
      if ((feature + 1) % kAtOnce == 0)
        start = getStart(total);
    }
  }
  return start;
}

Grid SpilledSums::deposit(const Grid &sums, ValueRange pivots,
                          const Int &tile) {
  auto move = [&] {
    add(sums, pivots, /*isFirst=*/tile < run);
    return Values(sums.size() * features, context.f.like(sums[0][0], 0));
  };
  return toGrid(emitIfElse(context.b, isDue(tile), move, flatten(sums)),
                sums.size());
}

Grid SpilledSums::withdraw(const Grid &sums, ValueRange pivots,
                           const Int &count) {
  auto join = [&] {
    Value start = add(sums, pivots, /*isFirst=*/false);
    Values totals;
    for (size_t query = 0; query < sums.size(); ++query)
      for (size_t feature = 0; feature < features; ++feature)
        totals.push_back(context.hardware.load(locate(start, query, feature),
                                               context.b.getF32Type()));
    return totals;
  };
  Bool holdsSome = memory ? run <= count : false;
  return toGrid(emitIfElse(context.b, holdsSome, join, flatten(sums)),
                sums.size());
}
