// The kernel for `wgmma`. One thread drives the copy engine, and each other
// warpgroup has 64 lines. The blocks of a cluster each copy a piece of the
// columns for all.

#include "Kernels.h"

#include "../Tiles/Wgmma.h"
#include "Epilogue.h"

using namespace mlir;
using namespace mlir::softmax;

namespace {

/// `passed` counts the steps that have gone through the channel, modulo twice
/// its stages.
class Kernel {
public:
  Kernel(TileContext &context, const DeepLayout &layout, const Int &clusters);

  void produce(ArrayRef<Box> boxes) const;
  void consume(const Int &group) const;
  /// No block may reach another that has not started, or has ended.
  void meetInCluster() const;

private:
  Int read(Value passed) const { return {b, passed, 0, period - 1}; }
  Value write(const Int &passed) const {
    return (passed % period).emit(b, b.getI32Type());
  }
  /// `body` gives the new `passed`, and has that and the job's number.
  void
  forEachJob(function_ref<Value(const Job &, Value, const Int &)> body) const;
  Values startDots(const Job &job, const Int &passed, const Int &group) const;

  TileContext &context;
  ImplicitLocOpBuilder &b;
  Instructions &instructions;
  const DeepLayout &layout;
  const Deep &deep;
  Int clusters, block, rank;
  int64_t period, groups;
  Channel channel;
};

} // namespace

Kernel::Kernel(TileContext &context, const DeepLayout &layout,
               const Int &clusters)
    : context(context), b(context.b), instructions(context.instructions),
      layout(layout), deep(layout.deep), clusters(clusters),
      block(context.getBlock(clusters * layout.cluster)),
      rank(block % layout.cluster), period(2 * layout.tiles.stages),
      groups(layout.tiles.warps / kGroupWarps),
      channel(context,
              context.hardware.advance(
                  context.hardware.getLaunchedShared(), b.getI8Type(),
                  layout.tiles.stages * layout.countStageBytes()),
              layout.tiles.stages, Channel::Readers::Units, layout.cluster) {
  emitIf(b, context.thread.equals(0), [&] {
    channel.initialize(1, 0, layout.tiles.warps);
    instructions.publishBarriers();
  });
  // The barriers are set up before any thread uses them.
  gpu::BarrierOp::create(b);
  meetInCluster();
}

void Kernel::meetInCluster() const {
  if (layout.cluster.is(1))
    return;
  context.hardware.arriveAtCluster();
  context.hardware.waitForCluster();
}

void Kernel::forEachJob(
    function_ref<Value(const Job &, Value, const Int &)> body) const {
  emitFor(b, block / layout.cluster, layout.jobs, clusters, write(0),
          [&](const Int &number, ValueRange passed) {
            return Values{body(Job(context, layout, number, rank),
                               passed.front(), number)};
          });
}

void Kernel::produce(ArrayRef<Box> boxes) const {
  forEachJob([&](const Job &job, Value passed, const Int &) {
    auto copyTile = [&](const Int &tile) {
      Int column = (job.firstTile + tile) * layout.tiles.keys;
      Int before = (read(passed) + tile * job.steps) % period;
      emitFor(b, 0, job.steps, 1, [&](const Int &step) {
        Value barrier = channel.claim(before + step, layout.countStageBytes());
        Int stage = channel.getStage(before + step),
            place = step * layout.stride;
        auto copyPiece = [&](const Int &piece) {
          int64_t width = layout.tiles.keys / DeepLayout::kPieces;
          boxes[1].copy(
              context, layout.locate(0, column + piece * width, place),
              layout.getPiece(context, stage, piece), barrier, layout.cluster);
        };
        copyPiece(rank);
        emitIf(b, layout.cluster.equals(1), [&] { copyPiece(1); });
        boxes[0].copy(context, layout.locate(job.firstLine, 0, place),
                      layout.getTile(context, deep.lines, stage), barrier);
      });
    };
    emitIf(b, context.lane.equals(0),
           [&] { emitFor(b, 0, job.tiles, 1, copyTile); });
    return write(read(passed) + job.tiles * job.steps);
  });
}

/// The last step is still running, and holds its stage.
Values Kernel::startDots(const Job &job, const Int &passed,
                         const Int &group) const {
  Wgmma wgmma(context, group);
  auto add = [&](const Int &step, ValueRange old) {
    Int stage = channel.getStage(passed + step);
    channel.await(passed + step);
    Values sums = wgmma.startProduct(
        instructions.beginProducts(old),
        layout.getTile(context, deep.lines, stage)
            .after(group * (kGroupQueries * kPanelBytes)),
        deep.lines.isTransposed, layout.getTile(context, deep.columns, stage),
        deep.columns.isTransposed);
    instructions.commitProducts();
    instructions.waitForProducts(1, {});
    emitIf(b, 0 < step, [&] { channel.release(passed + step + (period - 1)); });
    return sums;
  };
  Values zeros(layout.tiles.keys / 2, context.f.constant(b.getF32Type(), 0));
  return emitFor(b, 0, job.steps, 1, zeros, add);
}

void Kernel::consume(const Int &group) const {
  Fragment fragment = Wgmma(context, group).getFragment(0);
  forEachJob([&](const Job &job, Value passed, const Int &number) {
    auto take = [&](const Int &tile, ValueRange state) {
      Int before = (read(passed) + tile * job.steps) % period;
      Values started = startDots(job, before, group);
      Epilogue epilogue(context, layout, job, fragment);
      Grid dots = byQuery(instructions.waitForProducts(0, started));
      emitIf(b, 0 < job.steps,
             [&] { channel.release(before + job.steps + (period - 1)); });
      // The block's first epilogues take turns. From then on, the products of
      // one warpgroup run beside the epilogue of another.
      Bool isFirst = (number < clusters) & tile.equals(0);
      emitIf(b, isFirst & (0 < group),
             [&] { instructions.waitAt(group, 2 * kGroupThreads); });
      Values next = epilogue.take(state, dots, tile);
      emitIf(b, isFirst & (group < groups - 1),
             [&] { instructions.signal(group + 1, 2 * kGroupThreads); });
      return next;
    };
    Values state =
        emitFor(b, 0, job.tiles, 1,
                Epilogue(context, layout, job, fragment).begin(), take);
    Epilogue(context, layout, job, fragment).finish(state);
    return write(read(passed) + job.tiles * job.steps);
  });
}

void softmax::emitWarpgroupKernel(TileContext &context,
                                  const DeepLayout &layout, ArrayRef<Box> boxes,
                                  const Int &clusters) {
  context.pinLaunchedShared();
  Kernel kernel(context, layout, clusters);
  specializeWarps(
      context, /*few=*/40,
      [&](const Int &warp) {
        emitIf(context.b, warp.equals(0), [&] { kernel.produce(boxes); });
        kernel.meetInCluster();
      },
      [&](const Int &group) {
        kernel.consume(group);
        kernel.meetInCluster();
      });
}
