#include "CrossThreadMerge.h"

#include "Tiles/Instructions.h"

using namespace mlir;
using namespace mlir::softmax;

/// Shared memory for `count` states of each row of the block.
class CrossThreadMerge::Scratch {
public:
  Scratch(KernelContext &context, const Partial &model, int64_t count)
      : context(context) {
    for (Value value : model.flatten()) {
      types.push_back(value.getType());
      arrays.push_back(context.hardware.allocateShared(
          "states", count * context.schedule.rows * countBytes(types.back())));
    }
  }

  /// Writes state number `index` in a block of the cluster, and tells its
  /// barrier.
  void send(const Int &index, const Partial &state, const Int &block,
            Value barrier) const {
    Hardware &hardware = context.hardware;
    for (auto [field, value] : llvm::enumerate(state.flatten())) {
      Value place = hardware.mapToBlock(locate(field, index), block);
      hardware.send(place, value, hardware.mapToBlock(barrier, block));
    }
  }

  void write(const Int &index, const Partial &state) const {
    for (auto [field, value] : llvm::enumerate(state.flatten()))
      context.hardware.store(locate(field, index), value);
  }

  Values read(const Int &index) const {
    Values values;
    for (auto [field, type] : llvm::enumerate(types))
      values.push_back(context.hardware.load(locate(field, index), type));
    return values;
  }

private:
  Value locate(size_t field, const Int &index) const {
    return context.hardware.advance(arrays[field], types[field],
                                    index * context.schedule.rows +
                                        context.rowSlot);
  }

  KernelContext &context;
  SmallVector<Type> types;
  Values arrays;
};

CrossThreadMerge::CrossThreadMerge(KernelContext &context, Int round)
    : context(context), round(round),
      share(min(context.geometry.threads, context.schedule.getWarpShare())) {
  if (!context.schedule.usesCluster() || context.problem.sweeps.empty())
    return;
  for (size_t sweep = 0; sweep < context.problem.sweeps.size(); ++sweep)
    barriers.push_back(context.hardware.allocateShared("arrivals", 8));
  emitIf(context.b, isFirstOfBlock(), [&] {
    Instructions instructions(context.b);
    for (Value barrier : barriers)
      instructions.initBarrier(barrier, 1);
    instructions.publishBarriers();
  });
  // Says that this block's barriers are ready; the wait comes much later.
  context.hardware.arriveAtCluster();
}

Bool CrossThreadMerge::isFirstOfBlock() const {
  Bool isFirst = context.thread.equals(0);
  return isFirst & context.rowSlot.equals(0);
}

/// `count` neighbouring threads of a row, a power of two.
Peers CrossThreadMerge::getLanes(const Int &count) const {
  int64_t spacing = kWarpSize / context.schedule.getWarpShare();
  return {count, [this, spacing](Value value, const Int &distance) {
            return context.hardware.shuffle(value, distance * spacing);
          }};
}

Peers CrossThreadMerge::getWarp() const { return getLanes(share); }

/// Merges `count` states from `scratch`. Lanes divide them up, and then
/// shuffle.
Partial CrossThreadMerge::collect(const Merger &merger, const Scratch &scratch,
                                  const Int &count) {
  auto lanes =
      std::min<int64_t>(share.getLow(), llvm::PowerOf2Ceil(count.getHigh()));
  Values none = merger.getIdentity().flatten();
  SmallVector<Partial> parts;
  for (int64_t first = 0; first < count.getHigh(); first += lanes) {
    Int index = context.thread % lanes + first;
    parts.push_back(merger.unflatten(emitIfElse(
        context.b, index < count, [&] { return scratch.read(index); }, none)));
  }
  return merger.merge(parts, getLanes(lanes));
}

Partial CrossThreadMerge::acrossBlock(const Merger &merger,
                                      const Partial &state) {
  int64_t perWarp = context.schedule.getWarpShare();
  Int warps = context.geometry.threads.ceilDiv(perWarp);
  if (warps.is(1))
    return state;
  Scratch scratch(context, state, warps.getHigh());
  emitIf(context.b, (context.thread % perWarp).equals(0),
         [&] { scratch.write(context.thread / perWarp, state); });
  // Every warp has written its state before any reads them.
  gpu::BarrierOp::create(context.b);
  return collect(merger, scratch, warps);
}

/// Each block sends its state to all, and waits for that of all. So none exits
/// before it has been written to. Unlike a cluster's barrier, this needs no
/// fence.
Partial CrossThreadMerge::acrossCluster(const Merger &merger,
                                        const Partial &state) {
  const Geometry &geometry = context.geometry;
  Instructions instructions(context.b);
  Scratch scratch(context, state, geometry.blocks.getHigh());
  if (barriers.size() == context.problem.sweeps.size())
    context.hardware.waitForCluster();
  Value barrier = barriers.pop_back_val();
  int64_t bytes = 0;
  for (Value value : state.flatten())
    bytes += countBytes(value.getType());
  emitIf(context.b, isFirstOfBlock(), [&] {
    instructions.announce(barrier, geometry.blocks * geometry.rows * bytes);
  });
  emitFor(context.b, context.thread, geometry.blocks, geometry.threads,
          [&](const Int &peer) {
            scratch.send(context.part, state, peer, barrier);
          });
  instructions.waitForPhase(barrier, 0);
  return collect(merger, scratch, geometry.blocks);
}

/// Each block posts its state to a mailbox and reads all of its row's. That
/// cannot deadlock: the launch is cooperative, so all blocks are running.
///
/// Rounds alternate between two sets of mailboxes. A block posts round n + 2
/// after it has read all of round n + 1, which the others posted after reading
/// round n.
Partial CrossThreadMerge::acrossGrid(const Merger &merger,
                                     const Partial &state) {
  ImplicitLocOpBuilder &b = context.b;
  Hardware &hardware = context.hardware;
  const Schedule &schedule = context.schedule;
  const Geometry &geometry = context.geometry;
  int64_t mailboxBytes =
      2 * schedule.getTileRows() * context.problem.profile.stateBytes;
  int64_t offset = mailboxOffset;
  Int set = (context.groupSlot * 2 + round % 2) * geometry.blocks;
  auto getMailbox = [&](const Int &part) {
    Int index = (set + part) * schedule.rows + context.rowSlot;
    return hardware.advance(context.launch.mailboxes, b.getI8Type(),
                            index * mailboxBytes + offset);
  };

  Values values = state.flatten();
  Int tag = round + 1;
  emitIf(b, context.thread.equals(0), [&] {
    Value place = getMailbox(context.part);
    for (Value value : values) {
      hardware.post(place, value, tag);
      int64_t bytes = 2 * countBytes(value.getType());
      place = hardware.advance(place, b.getI8Type(), bytes);
    }
  });
  for (Value value : values)
    mailboxOffset += 2 * countBytes(value.getType());

  Values own = emitFor(
      b, context.thread, geometry.blocks, geometry.threads,
      merger.getIdentity().flatten(), [&](const Int &part, ValueRange soFar) {
        Values posted = hardware.await(getMailbox(part),
                                       ValueRange(values).getTypes(), tag);
        return merger.merge({merger.unflatten(soFar), merger.unflatten(posted)})
            .flatten();
      });
  // This barrier and the first one also keep each scratch from being written
  // for the next group while it is still being read.
  return acrossBlock(merger, merger.merge(merger.unflatten(own), getWarp()));
}

Partial CrossThreadMerge::acrossRow(const Merger &merger,
                                    const Partial &state) {
  Partial block = acrossBlock(merger, state);
  if (context.schedule.usesCluster())
    return acrossCluster(merger, block);
  if (context.schedule.usesWorkspace())
    return acrossGrid(merger, block);
  return block;
}
