#include "Splits.h"

#include "mlir/Dialect/Vector/IR/VectorOps.h"

using namespace mlir;
using namespace mlir::softmax;

/// How many features a thread of the second kernel merges.
constexpr int64_t kRun = 4;

namespace {

/// A state is its sums of values, and then its maxima and its other sums. Each
/// part is padded to whole runs.
struct Record {
  explicit Record(const Attention &attention) {
    const Walk &walk = attention.walks.front();
    type = walk.product->type;
    for (const Sweep::Maximum &maximum : walk.sweep.maxima)
      type = maximum.score.getType().isF64() ? maximum.score.getType() : type;
    for (const Sweep::Sum &sum : walk.sweep.sums)
      type = sum.type.isF64() ? sum.type : type;
    runs = llvm::divideCeilSigned(attention.parts.features, kRun);
    int64_t scalars =
        std::ssize(walk.sweep.maxima) + std::ssize(walk.sweep.sums);
    length = (runs + llvm::divideCeilSigned(scalars, kRun)) * kRun;
  }

  Value locate(AttentionContext &context, const Query &query, const Int &split,
               const Int &number) const {
    Int state = query.getFlatNumber() * context.partition.splits + split;
    Hardware &hardware = context.hardware;
    return hardware.advance(
        hardware.advance(context.partition.states, type, state * length), type,
        number);
  }

  Type type;
  int64_t runs, length;
};

} // namespace

Int softmax::countStateBytes(const Attention &attention,
                             const Partition &partition) {
  if (partition.splits.is(1))
    return 0;
  Record record(attention);
  Int states = partition.groups * partition.queries * partition.splits;
  return Int::select(1 < partition.splits,
                     states * (record.length * getStorageBytes(record.type)),
                     0);
}

void softmax::storeState(AttentionContext &context, const Query &query,
                         const Int &split, const Partial &state,
                         const Places &features, ValueRange sums) {
  Record record(context.attention);
  auto store = [&](const Int &number, Value value, const Bool &valid) {
    Value place = record.locate(context, query, split, number);
    context.hardware.store(place, context.f.convert(value, record.type), valid);
  };
  emitIf(context.b, query.doesExist(), [&] {
    for (auto [number, sum] : llvm::enumerate(sums))
      store(features[number], sum, features[number] < record.runs * kRun);
    int64_t next = record.runs * kRun;
    for (Value value : state.flatten())
      store(next++, value, features.first.equals(0));
  });
}

SplitMergeKernel::SplitMergeKernel(const Attention &attention,
                                   const Partition &partition)
    : peers(min(partition.splits.ceilDiv(2).ceilPowerOfTwo(), kWarpSize)) {
  Int threads =
      partition.groups * partition.queries * Record(attention).runs * peers;
  blocks = threads.ceilDiv(kThreads);
}

void SplitMergeKernel::emitKernel(AttentionContext &context) const {
  ImplicitLocOpBuilder &b = context.b;
  const Partition &partition = context.partition;
  const Walk &walk = context.attention.walks.front();
  Record record(context.attention);
  // Keys are split only among few blocks, so this is a small grid.
  Int thread = (context.getBlock(blocks) * kThreads + context.thread)
                   .assume(0, INT32_MAX);
  Int peer = context.lane % peers, task = thread / peers;
  Int row = task / record.runs, rows = partition.groups * partition.queries;
  Int clamped = min(row, rows - 1).assume(0, kMaxQueries);
  Places features = Places::inRuns(task % record.runs * kRun, kRun, kRun, 0);
  Query query(context, {clamped / partition.queries, 0, partition.queries},
              clamped % partition.queries, features);
  query.getRow().emitRowValues(0);

  // To the merge, each feature is one more sum.
  Sweep sweep = walk.sweep;
  sweep.sums.append(kRun,
                    {.pivot = walk.product->pivot, .type = walk.product->type});
  Merger merger(b, sweep, query.getRow(), nullptr);
  Values none = merger.getIdentity().flatten();
  auto addSplit = [&](const Int &split, ValueRange soFar) {
    auto load = [&](const Int &number, int64_t lanes, Value model) {
      return context.f.convert(
          context.hardware.load(record.locate(context, query, split, number),
                                withLanes(record.type, lanes)),
          model.getType());
    };
    Values state;
    for (Value model : ArrayRef(none).drop_back(kRun))
      state.push_back(load(record.runs * kRun + std::ssize(state), 1, model));
    Value run = load(features.first, kRun, none.back());
    for (int64_t lane = 0; lane < kRun; ++lane)
      state.push_back(vector::ExtractOp::create(b, run, lane));
    return merger.merge({merger.unflatten(soFar), merger.unflatten(state)})
        .flatten();
  };
  Partial whole =
      merger.merge(merger.unflatten(emitFor(b, peer, partition.splits, peers,
                                            none, addSplit)),
                   context.getLanes(peers));
  merger.bind(whole);
  query.bindProduct(walk, ArrayRef(whole.sums).take_back(kRun));
  Bool isLeader = peer.equals(0);
  query.store(isLeader & (row < rows));
}
