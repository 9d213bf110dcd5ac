// The kernel for `wgmma`. One thread drives the copy engine. The other
// warpgroups take whole tiles in turns, so that the products of one run beside
// the epilogue of another.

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
  Kernel(TileContext &context, const DeepLayout &layout, const Batch &batch);

  void produce(ArrayRef<Box> boxes) const;
  void consume(const Int &group) const;
  /// No block may reach another that has not started, or has ended.
  void meetInCluster() const;

private:
  Int read(Value passed) const { return {b, passed, 0, period - 1}; }
  Value write(const Int &passed) const {
    return (passed % period).emit(b, b.getI32Type());
  }
  /// `body` gives the new `passed`.
  void forEachJob(function_ref<Value(const Job &, Value)> body) const;
  Values startDots(const Int &steps, const Int &passed,
                   function_ref<void()> passTurn) const;
  Int forget(const Int &number, const Int &cause) const;
  /// Joins what `body` gives for each of the thread's lines.
  Values mapLines(const Job &job, const Int &tile,
                  function_ref<Values(Epilogue &, int64_t)> body) const;

  TileContext &context;
  ImplicitLocOpBuilder &b;
  Instructions &instructions;
  const DeepLayout &layout;
  const Deep &deep;
  Batch batch;
  Int block, rank;
  int64_t period, parts;
  Channel channel;
};

} // namespace

Kernel::Kernel(TileContext &context, const DeepLayout &layout,
               const Batch &batch)
    : context(context), b(context.b), instructions(context.instructions),
      layout(layout), deep(layout.deep), batch(batch),
      block(context.getBlock(batch.clusters * layout.cluster)),
      rank(block % layout.cluster), period(2 * layout.tiles.stages),
      parts(layout.tiles.queries / kGroupQueries),
      channel(context,
              context.hardware.advance(
                  context.hardware.getLaunchedShared(), b.getI8Type(),
                  layout.tiles.stages * layout.countStageBytes()),
              layout.tiles.stages, Channel::Readers::Units, layout.cluster) {
  emitIf(b, context.thread.equals(0), [&] {
    channel.initialize(1, 0, kGroupWarps);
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

void Kernel::forEachJob(function_ref<Value(const Job &, Value)> body) const {
  emitFor(b, batch.first + block / layout.cluster, batch.end, batch.clusters,
          write(0), [&](const Int &number, ValueRange passed) {
            return Values{
                body(Job(context, layout, number, rank), passed.front())};
          });
}

/// The whole warp runs the loops, which keeps their numbers in the registers
/// that the copy engine reads.
void Kernel::produce(ArrayRef<Box> boxes) const {
  auto copy = [&](const Position &place, const Int &tile) {
    Value barrier = channel.announce(tile, layout.countStageBytes());
    Int stage = channel.getStage(tile);
    auto copyPiece = [&](const Int &piece) {
      SharedTile whole = layout.getTile(context, deep.columns, stage);
      Int row = piece * (whole.getRows() / DeepLayout::kPieces);
      Position own = place;
      Int &moved =
          own[deep.columns.isTransposed ? deep.depthDim : deep.columns.dim];
      moved = moved + row;
      boxes[1].copy(context, own, whole.after(row * kPanelBytes), barrier,
                    layout.cluster);
    };
    copyPiece(rank);
    emitIf(b, layout.cluster.equals(1), [&] { copyPiece(1); });
    boxes[0].copy(context, place, layout.getTile(context, deep.lines, stage),
                  barrier);
  };
  forEachJob([&](const Job &job, Value passed) {
    emitFor(b, 0, job.tiles, 1, [&](const Int &tile) {
      Int column = (job.firstTile + tile) * layout.tiles.keys;
      Int before = (read(passed) + tile * job.steps) % period;
      emitFor(b, 0, job.steps, 1, [&](const Int &step) {
        channel.awaitEmpty(before + step);
        instructions.syncWarp();
        emitIf(b, context.lane.equals(0), [&] {
          copy(layout.locate(job.firstLine, column, step * layout.stride),
               before + step);
        });
      });
    });
    return write(read(passed) + job.tiles * job.steps);
  });
}

/// The last step is still running, and holds its stage.
Values Kernel::startDots(const Int &steps, const Int &passed,
                         function_ref<void()> passTurn) const {
  Wgmma wgmma(context, 0);
  // The tensor cores have only a few products queued, and would starve if all
  // other work lay between two steps. So this part lies amid one.
  auto handOver = [&](const Int &step) {
    instructions.waitForProducts(1, {});
    emitIf(b, 0 < step, [&] { channel.release(passed + step + (period - 1)); });
    emitIf(b, (step + 1).equals(steps), passTurn);
  };
  auto add = [&](const Int &step, ValueRange old) {
    Int stage = channel.getStage(passed + step);
    channel.await(passed + step);
    Grid sums = toGrid(instructions.beginProducts(old), parts);
    SharedTile lines = layout.getTile(context, deep.lines, stage);
    for (auto [part, own] : llvm::enumerate(sums)) {
      own = wgmma.startProduct(own, lines, deep.lines.isTransposed,
                               layout.getTile(context, deep.columns, stage),
                               deep.columns.isTransposed);
      instructions.commitProducts();
      lines = lines.after(kGroupQueries * kPanelBytes);
      if (part == 0)
        handOver(step);
    }
    return flatten(sums);
  };
  emitIf(b, steps.equals(0), passTurn);
  Values zeros(parts * layout.tiles.keys / 2,
               context.f.constant(b.getF32Type(), 0));
  return emitFor(b, 0, steps, 1, zeros, add);
}

/// The same number of 32 bits, which now seems to depend on `cause`.
Int Kernel::forget(const Int &number, const Int &cause) const {
  Value own = cause.emit(b, b.getI32Type());
  Value zero = arith::SubIOp::create(b, context.hardware.forget(own), own);
  return {b, arith::AddIOp::create(b, number.emit(b, b.getI32Type()), zero),
          number.getLow(), number.getHigh()};
}

/// The dots leave few registers. So each line has an epilogue to itself, which
/// takes no address or column over from another line or tile.
Values Kernel::mapLines(const Job &job, const Int &tile,
                        function_ref<Values(Epilogue &, int64_t)> body) const {
  Fragment fragment = Wgmma(context, 0).getFragment(0);
  Values results;
  int64_t line = 0;
  for (int64_t part = 0; part < parts; ++part)
    for (int64_t offset : fragment.queries.offsets) {
      Fragment one = fragment;
      one.queries.offsets = {part * kGroupQueries + offset};
      one.keys.first = forget(one.keys.first, tile + line);
      Job own = job;
      own.firstLine = forget(job.firstLine, tile + line);
      Epilogue epilogue(context, layout, own, one);
      results.append(body(epilogue, line++));
    }
  return results;
}

/// The turns also keep a warpgroup from waiting for a stage so early that it
/// would mistake an earlier phase for its own.
void Kernel::consume(const Int &group) const {
  auto awaitTurn = [&] { instructions.waitAt(1 + group, 2 * kGroupThreads); };
  auto passTurn = [&] {
    instructions.signal(1 + (group + 1) % layout.turns, 2 * kGroupThreads);
  };
  auto byLine = [&](ValueRange state) { return toGrid(state, 2 * parts); };

  emitIf(b, group.equals(layout.turns - 1), passTurn);
  forEachJob([&](const Job &job, Value passed) {
    auto take = [&](const Int &first, ValueRange state) {
      Int tile = first + group;
      Int before = (read(passed) + tile * job.steps) % period;
      Int steps = Int::select(tile < job.tiles, job.steps, 0);
      awaitTurn();
      Values started = startDots(steps, before, passTurn);
      Grid dots;
      for (const Values &part :
           toGrid(instructions.waitForProducts(0, started), parts))
        dots.append(byQuery(part));
      emitIf(b, 0 < steps,
             [&] { channel.release(before + steps + (period - 1)); });
      auto reduce = [&](Epilogue &epilogue, int64_t line) {
        return epilogue.take(byLine(state)[line], Grid{dots[line]}, tile);
      };
      return emitIfElse(
          b, tile < job.tiles, [&] { return mapLines(job, tile, reduce); },
          state);
    };
    Values start = mapLines(
        job, 0, [](Epilogue &epilogue, int64_t) { return epilogue.begin(); });
    Grid states = byLine(emitFor(b, 0, job.tiles, layout.turns, start, take));
    mapLines(job, job.tiles, [&](Epilogue &epilogue, int64_t line) {
      epilogue.finish(states[line], group);
      return Values();
    });
    return write(read(passed) + job.tiles * job.steps);
  });
  emitIf(b, group.equals(0), awaitTurn);
}

void softmax::emitWarpgroupKernel(TileContext &context,
                                  const DeepLayout &layout, ArrayRef<Box> boxes,
                                  const Batch &batch) {
  context.pinLaunchedShared();
  Kernel kernel(context, layout, batch);
  specializeWarps(
      context, /*few=*/24,
      [&](const Int &warp) {
        emitIf(context.b, warp.equals(0), [&] { kernel.produce(boxes); });
        kernel.meetInCluster();
      },
      [&](const Int &group) {
        kernel.consume(group);
        kernel.meetInCluster();
      });
}
