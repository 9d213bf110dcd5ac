#include "Sums.h"

#include "../../../Codegen/Merge.h"
#include "../../../Codegen/Tree.h"
#include "Places.h"

using namespace mlir;
using namespace mlir::softmax;

Sums::Sums(const Share &share, SmallVector<Fragment, 2> own,
           int64_t countPerSum)
    : share(share), context(share.context), tiled(share.plan.tiled),
      fragments(std::move(own)), countPerSum(countPerSum),
      spilled(tiled.sums.size()) {
  const Plan &plan = share.plan;
  int64_t most =
      plan.columnTiles.getHigh() * plan.tiles.keys * plan.walks.getHigh();
  for (auto [sum, fragment, reserve] :
       llvm::zip(tiled.sums, fragments, spilled))
    if (sum.factor)
      reserve.emplace(context, fragment, sum.factor->element, most);
}

/// A sum per line has its rounding error beside it.
Sums::State Sums::begin() const {
  State state;
  for (auto [sum, fragment] : llvm::zip(tiled.sums, fragments)) {
    size_t count = sum.factor ? countPerSum * fragment.features.size()
                   : tiled.reducesColumns ? 2
                                          : countPerSum * fragment.keys.size();
    state.emplace_back(fragment.queries.size(),
                       Values(count, context.f.constant(tiled.type, 0)));
  }
  return state;
}

Grid Sums::add(Grid sums, const Grid &weights) const {
  FloatBuilder &f = context.f;
  for (auto [row, all] : llvm::zip(sums, weights)) {
    Values terms = all;
    if (tiled.reducesColumns) {
      Tree<Value> total([&](Value x, Value y) { return f.add(x, y); });
      for (Value term : terms)
        total.add(term);
      terms = {total.finish()};
    }
    for (auto [place, term] : llvm::enumerate(terms)) {
      Value &sum = row[place];
      if (row.size() == terms.size())
        sum = f.add(sum, term);
      else
        std::tie(sum, row[terms.size() + place]) =
            addCompensated(f, sum, row[terms.size() + place], term);
    }
  }
  return sums;
}

Values Sums::join(const State &state) {
  Values all;
  for (const Grid &grid : state)
    all.append(flatten(grid));
  return all;
}

Sums::State Sums::split(ValueRange values, State state) {
  auto next = values.begin();
  for (Grid &grid : state)
    for (Values &row : grid)
      for (Value &sum : row)
        sum = *next++;
  return state;
}

void Sums::store(size_t number, Grid values) const {
  const Tiled::Sum &sum = tiled.sums[number];
  const Fragment &fragment = fragments[number];
  Totals totals{
      fragment.queries, sum.factor ? fragment.features : fragment.keys, 1, {}};
  totals.lines.first = totals.lines.first + share.firstLine;
  Bool stores = true;
  if (sum.factor) {
    bool inPairs = context.tiles.aligned && totals.places.size() > 1 &&
                   totals.places.offsets[1] == 1;
    totals.run = inPairs ? 2 : 1;
  } else if (tiled.reducesColumns) {
    for (Values &row : values)
      for (int64_t distance = 1; distance < fragment.peers; distance *= 2)
        row[0] =
            context.f.add(row[0], context.hardware.shuffle(row[0], distance));
    stores = fragment.keys.first.equals(0);
    totals.places = {0, {0}};
  } else {
    totals.places.first = totals.places.first + share.route.getFirst(0);
    totals.run = share.plan.hasPatches ? 2 : 1;
  }
  for (Values &row : values)
    row.truncate(totals.places.size());
  totals.values = std::move(values);
  storeOutputs(context, tiled, sum, share.plan.locate(share.group), totals,
               stores);
}

Sums::State Sums::walk(function_ref<State(const Int &, State)> body) {
  ImplicitLocOpBuilder &b = context.b;
  State start = begin();
  auto walkRun = [&](const Int &first, const Int &end, ValueRange carried) {
    return emitFor(b, first, end, 1, carried,
                   [&](const Int &step, ValueRange old) {
                     return join(body(step, split(old, start)));
                   });
  };
  std::optional<int64_t> run;
  for (const std::optional<SpilledSums> &reserve : spilled)
    run = reserve ? reserve->getRun() : run;
  auto walkAndSpill = [&](const Int &first, ValueRange carried) {
    Int end = min(first + run.value_or(1), share.steps);
    State state = split(walkRun(first, end, carried), start);
    for (auto [grid, reserve] : llvm::zip(state, spilled))
      if (reserve)
        grid = reserve->deposit(grid, {}, (end - 1).assume(0, kMaxKeys));
    return join(state);
  };
  return split(run ? emitFor(b, 0, share.steps, *run, join(start), walkAndSpill)
                   : walkRun(0, share.steps, join(start)),
               start);
}

void Sums::store(const State &state) {
  for (auto [number, grid, reserve] : llvm::enumerate(state, spilled))
    store(number, reserve ? reserve->withdraw(grid, {}, share.steps) : grid);
}
