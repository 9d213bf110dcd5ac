// The kernel for `fma` and `mma`. Tiles of keys and values go round a ring of
// stages, which `cp.async` fills ahead of their use.

#include "Kernels.h"

#include "../Tiles/Multiplier.h"
#include "Online.h"
#include "Splits.h"

using namespace mlir;
using namespace mlir::softmax;

namespace {

class MultistageKernel {
public:
  explicit MultistageKernel(AttentionContext &context);
  void emit();

private:
  void fillQueries();
  void walkKeys(const Walk &walk);

  AttentionContext &context;
  ImplicitLocOpBuilder &b;
  const Partition &partition;
  SharedTiles shared;
  std::unique_ptr<Multiplier> multiplier;
  Fragment fragment;
  Work work;
  Int split;
  std::deque<Query> queries;
};

} // namespace

MultistageKernel::MultistageKernel(AttentionContext &context)
    : context(context), b(context.b), partition(context.partition),
      shared(context), multiplier(createMultiplier(
                           context, shared.values,
                           DotOp(context.attention.parts.dot).getType())),
      fragment(multiplier->getFragment()) {
  Int block = context.getBlock(partition.allTiles * partition.splits);
  Int tile = block / partition.splits;
  split = block % partition.splits;
  // Under a causal mask the last queries have the most keys, so they go first.
  Int back = partition.groupTiles - 1 - tile % partition.groupTiles;
  work = {
      (tile / partition.groupTiles).assume(0, partition.groups.getHigh() - 1),
      (back * context.tiles.queries).assume(0, kMaxQueries), partition.queries};
  queries = holdQueries(context, work, fragment);
}

void MultistageKernel::fillQueries() {
  const Attention &attention = context.attention;
  shared.queries.fill([&](const Int &row) {
    Int number = work.firstQuery + row;
    Int clamped = min(number, partition.queries - 1).assume(0, kMaxQueries);
    Position position = partition.locate(attention.domain, work.group, clamped);
    return std::pair{context.getPointer(attention.parts.query, position),
                     number < partition.queries};
  });
}

void MultistageKernel::walkKeys(const Walk &walk) {
  const Contraction &parts = context.attention.parts;
  Instructions &instructions = context.instructions;
  int64_t keys = context.tiles.keys, stages = context.tiles.stages;
  Reach reach = findReach(context, work, walk);
  const KeyRange &range = reach.any;
  Route route = Route::over(context, reach, keys);
  Int all = route.count, share = all.ceilDiv(partition.splits);
  Int first = split * share, count = min(max(all - first, 0), share);

  Position origin = partition.locate(context.attention.domain, work.group, 0);
  Value firstKey = context.getPointer(parts.key, origin);
  Value firstValue = context.getPointer(parts.value, origin);
  // Each call ends a group of copies, also an empty one, so that they count.
  auto fetch = [&](const Int &tile) {
    emitIf(b, tile < count, [&] {
      Int key = route.getFirst(first + tile), stage = tile % stages;
      shared.getKeys(stage).fillKeys(firstKey, parts.keyDim, key, range.begin);
      if (walk.product)
        shared.getValues(stage).fillKeys(firstValue, parts.keyDim, key,
                                         range.begin);
    });
    instructions.commitCopies();
  };
  for (int64_t tile = 0; tile < stages - 1; ++tile)
    fetch(tile);

  Online online(context, walk, fragment, queries);
  Values carried = online.begin();
  size_t stateSize = carried.size();
  if (walk.product)
    carried.append(queries.size() * fragment.features.size() *
                       multiplier->countPerSum(),
                   context.f.constant(walk.product->type, 0));
  carried =
      emitFor(b, 0, count, 1, carried, [&](const Int &tile, ValueRange old) {
        if (stages == 1) {
          // All threads are done with the one stage.
          gpu::BarrierOp::create(b);
          fetch(tile);
        }
        instructions.waitForCopies(std::max<int64_t>(stages - 2, 0));
        // This tile has landed for all threads, and all are done with the last.
        gpu::BarrierOp::create(b);
        if (stages > 1)
          fetch(tile + (stages - 1));

        Int stage = tile % stages;
        ValueRange state = old.take_front(stateSize);
        // The branch that moves the sums comes before the exponentials, so that
        // those can overlap the second product.
        Grid sums;
        auto follow = [&](ValueRange next) {
          if (walk.product)
            sums =
                online.follow(toGrid(old.drop_front(stateSize), queries.size()),
                              state, next, tile);
        };
        Grid scores =
            multiplier->emitScores(shared.queries, shared.getKeys(stage));
        Int firstKey = route.getFirst(first + tile);
        Online::Step step = online.step(
            state, scores, online.emitMaskedScores(scores, firstKey), firstKey,
            follow);
        if (walk.product)
          step.state.append(flatten(multiplier->accumulate(
              sums, step.weights, shared.getValues(stage))));
        return step.state;
      });
  // With no tile of keys, the queries are still on their way.
  instructions.waitForCopies(0);

  Grid sums = toGrid(ArrayRef(carried).drop_front(stateSize), queries.size());
  for (Values &row : sums)
    row.truncate(row.size() / multiplier->countPerSum());
  SmallVector<Partial> states =
      online.finish(ArrayRef(carried).take_front(stateSize), sums, count);
  online.bind(states, sums);
  emitIf(b, 1 < partition.splits, [&] {
    for (auto [query, state, own] : llvm::zip(queries, states, sums))
      storeState(context, query, split, state, fragment.features, own);
  });
}

void MultistageKernel::emit() {
  ArrayRef<Walk> walks = context.attention.walks;
  if (!walks.empty()) {
    fillQueries();
    context.instructions.commitCopies();
  }
  for (const Walk &walk : walks) {
    // All threads are done with the stages of the last walk.
    if (&walk != walks.begin())
      gpu::BarrierOp::create(b);
    walkKeys(walk);
  }
  emitIf(b, partition.splits.equals(1), [&] {
    for (Query &query : queries)
      query.store();
  });
}

void softmax::emitMultistageKernel(AttentionContext &context) {
  MultistageKernel(context).emit();
}
