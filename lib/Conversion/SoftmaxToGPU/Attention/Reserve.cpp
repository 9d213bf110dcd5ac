#include "Reserve.h"

using namespace mlir;
using namespace mlir::softmax;

Reserve::Reserve(AttentionContext &context, const Fragment &fragment,
                 Factor factor)
    : context(context), factor(std::move(factor)),
      places(std::ssize(fragment.features) + 1) {
  const Attention &attention = context.attention;
  if (context.tiles.engine == Engine::Fma)
    return;
  // A run then loses under a third of the last place of the values' type.
  auto element =
      cast<FloatType>(attention.buffers[attention.parts.value].element);
  int64_t keys = int64_t{1} << (23 - element.getFPMantissaWidth());
  run = keys / context.tiles.keys;
  if (attention.keys.getHigh() > keys)
    memory = context.hardware.allocateLocal(
        context.b.getF32Type(), places * std::ssize(fragment.queries));
}

/// An offset that no compiler can see through keeps the reserve out of the
/// registers.
Value Reserve::getStart() {
  ImplicitLocOpBuilder &b = context.b;
  Int zero(b, context.hardware.forget(Int(0).emit(b, b.getI32Type())), 0, 1);
  return context.hardware.advance(memory, b.getF32Type(), zero);
}

Value Reserve::locate(Value start, size_t query, size_t place) const {
  return context.hardware.advance(start, context.b.getF32Type(),
                                  static_cast<int64_t>(query * places + place));
}

Bool Reserve::isDue(const Int &tile) const {
  return memory ? (tile % run).equals(run - 1) : false;
}

Grid Reserve::deposit(const Grid &sums, ValueRange pivots, const Int &tile) {
  auto move = [&] {
    Grid totals = withdraw(sums, pivots, tile);
    Value start = getStart();
    for (auto [query, own] : llvm::enumerate(totals)) {
      if (factor)
        context.hardware.store(locate(start, query, 0), pivots[query]);
      for (auto [feature, total] : llvm::enumerate(own))
        context.hardware.store(locate(start, query, feature + 1), total);
    }
    return Values(sums.size() * (places - 1), context.f.like(sums[0][0], 0));
  };
  return toGrid(emitIfElse(context.b, isDue(tile), move, flatten(sums)),
                sums.size());
}

Grid Reserve::withdraw(const Grid &sums, ValueRange pivots, const Int &count) {
  auto add = [&] {
    Value start = getStart();
    auto load = [&](size_t query, size_t place) {
      return context.hardware.load(locate(start, query, place),
                                   context.b.getF32Type());
    };
    Values totals;
    for (auto [query, own] : llvm::enumerate(sums)) {
      Value scale = factor ? factor(query, load(query, 0), pivots[query])
                           : context.f.like(own[0], 1);
      for (auto [feature, sum] : llvm::enumerate(own))
        totals.push_back(context.f.fma(load(query, feature + 1), scale, sum));
    }
    return totals;
  };
  if (!memory)
    return sums;
  return toGrid(emitIfElse(context.b, run <= count, add, flatten(sums)),
                sums.size());
}
