// The kernel for `wgmma`. One thread drives the copy engine, and each other
// warpgroup has 64 lines.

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
  Kernel(TileContext &context, const DeepLayout &layout, const Int &blocks);

  void produce(ArrayRef<Box> boxes) const;
  void consume(const Int &group) const;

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
  Int blocks;
  int64_t period, groups;
  Channel channel;
};

} // namespace

Kernel::Kernel(TileContext &context, const DeepLayout &layout,
               const Int &blocks)
    : context(context), b(context.b), instructions(context.instructions),
      layout(layout), deep(layout.deep), blocks(blocks),
      period(2 * layout.tiles.stages), groups(layout.tiles.warps / kGroupWarps),
      channel(context,
              context.hardware.advance(
                  context.hardware.getLaunchedShared(), b.getI8Type(),
                  layout.tiles.stages * layout.countStageBytes()),
              layout.tiles.stages) {
  emitIf(b, context.thread.equals(0), [&] {
    channel.initialize(1, 0, layout.tiles.warps);
    instructions.publishBarriers();
  });
  // The barriers are set up before any thread uses them.
  gpu::BarrierOp::create(b);
}

void Kernel::forEachJob(
    function_ref<Value(const Job &, Value, const Int &)> body) const {
  emitFor(b, context.getBlock(blocks), layout.jobs, blocks, write(0),
          [&](const Int &number, ValueRange passed) {
            return Values{
                body(Job(context, layout, number), passed.front(), number)};
          });
}

void Kernel::produce(ArrayRef<Box> boxes) const {
  forEachJob([&](const Job &job, Value passed, const Int &) {
    auto copyTile = [&](const Int &tile) {
      Int column = (job.firstTile + tile) * layout.tiles.keys;
      Int before = (read(passed) + tile * job.steps) % period;
      emitFor(b, 0, job.steps, 1, [&](const Int &step) {
        Value barrier = channel.claim(before + step, layout.countStageBytes());
        for (auto [factor, box] :
             llvm::zip(std::array{deep.lines, deep.columns}, boxes))
          box.copy(
              context,
              layout.locate(job.firstLine, column, step * layout.stride),
              layout.getTile(context, factor, channel.getStage(before + step)),
              barrier);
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
      Bool isFirst = (number < blocks) & tile.equals(0);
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
                                  const Int &blocks) {
  context.pinLaunchedShared();
  Kernel kernel(context, layout, blocks);
  specializeWarps(
      context, /*few=*/24,
      [&](const Int &warp) {
        emitIf(context.b, warp.equals(0), [&] { kernel.produce(boxes); });
      },
      [&](const Int &group) { kernel.consume(group); });
}
