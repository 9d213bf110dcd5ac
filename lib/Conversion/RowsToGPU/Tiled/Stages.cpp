#include "Stages.h"

#include "Places.h"

using namespace mlir;
using namespace mlir::softmax;

Stages::Layout::Layout(const Plan &plan, const Companion *companion)
    : spare(plan.countMatrixBytes(/*streamed=*/false) +
            plan.tiles.stages * plan.countMatrixBytes(/*streamed=*/true)),
      weights(spare + (companion ? companion->spareBytes : 0)),
      part(weights + (companion ? companion->weightBytes : 0)),
      floats(part +
             (companion ? companion->buffers * companion->partBytes : 0)),
      floatBytes(plan.countStagedBytes()),
      barriers(floats + plan.tiles.stages * floatBytes),
      numbers(barriers + (plan.tiles.stages + 5) * Channel::kStageBytes) {}

Stages::Stages(TileContext &context, const Plan &plan,
               const Companion *companion)
    : context(context), b(context.b), plan(plan), companion(companion),
      layout(plan, companion), fixed(context, at(layout.barriers), 1),
      stream(context, at(layout.barriers + Channel::kStageBytes),
             plan.tiles.stages, Channel::Readers::Threads),
      parts(context, at(layout.numbers - 4 * Channel::kStageBytes), 2),
      numbers(context, at(layout.numbers - 2 * Channel::kStageBytes), 2,
              Channel::Readers::Threads) {
  int64_t warps = plan.tiles.warps, stagers = layout.floatBytes > 0;
  emitIf(b, context.thread.equals(0), [&] {
    fixed.initialize(1, 0, warps);
    stream.initialize(1, stagers, warps);
    if (companion) {
      parts.initialize(0, companion->isSolo ? warps / 2 : warps, 1);
      numbers.initialize(0, 1, warps + stagers + 3);
    }
    context.instructions.publishBarriers();
  });
  // The barriers are set up before any thread uses them.
  gpu::BarrierOp::create(b);
}

Value Stages::at(int64_t offset, const Int &more) const {
  Hardware &hardware = context.hardware;
  return hardware.advance(
      hardware.advance(hardware.getLaunchedShared(), b.getI8Type(), more),
      b.getI8Type(), offset);
}

Value Stages::getFloats(const Int &step) const {
  return at(layout.floats, stream.getStage(step) * layout.floatBytes);
}

SharedTile Stages::getWeights() const {
  return {context, at(layout.weights), companion->factor.element,
          plan.tiles.queries, plan.tiles.keys};
}

Value Stages::getPart(const Int &step) const {
  return at(layout.part, step % companion->buffers * companion->partBytes);
}

Int Stages::getNumber(const Int &turn, bool draws) const {
  Hardware &hardware = context.hardware;
  Value place = at(layout.numbers, turn % 2 * 4);
  if (draws) {
    numbers.awaitEmpty(turn);
    emitIf(b, context.lane.equals(0), [&] {
      hardware.store(place, context.instructions.take(companion->counters)
                                .emit(b, b.getI32Type()));
    });
    numbers.publish(turn);
  }
  numbers.await(turn);
  Int number(b, hardware.load(place, b.getI32Type()), 0, INT32_MAX);
  numbers.release(turn);
  return context.instructions.maxOverLanes(number);
}

void Stages::forEachTurn(function_ref<void(const Turn &)> body,
                         bool draws) const {
  if (!companion)
    return body({Share(context, plan), 0, 0});
  // The counts matter only modulo twice the stages of each channel.
  int64_t period = 4 * plan.tiles.stages;
  Int section = Share::countSection(context, plan);
  Type word = b.getI32Type();
  Values zeros(4, Int(0).emit(b, word));
  auto draw = [&](Values &counts) {
    Int number = getNumber({b, counts[0], 0, 3}, draws);
    counts[3] = number.emit(b, word);
    return number < plan.blocks;
  };
  emitWhile(b, zeros, draw, [&](ValueRange counts) {
    Share share(context, plan, {b, counts[3], 0, kMaxQueries}, section);
    if (hasSpare())
      share.spare = {companion->factor.input, layout.spare,
                     Int(b, counts[1], 0, 1).equals(1)};
    Turn turn{share, {b, counts[1], 0, 1}, {b, counts[2], 0, period - 1}};
    body(turn);
    return Values{((Int(b, counts[0], 0, 3) + 1) % 4).emit(b, word),
                  ((turn.shares + min(share.steps, 1)) % 2).emit(b, word),
                  ((turn.steps + share.steps) % period).emit(b, word),
                  counts[3]};
  });
}

/// The first step's tiles can come while the last share still needs its own.
void Stages::copy(const Turn &turn, ArrayRef<Box> boxes) const {
  const Share &share = turn.share;
  auto fill = [&](const Int &step, bool streamed) {
    Int passed = turn.steps + step;
    Value barrier = (streamed ? stream : fixed)
                        .claim(streamed ? passed : turn.shares,
                               plan.countMatrixBytes(streamed));
    Position position = share.getStep(step).position;
    for (auto [matrix, box] : llvm::zip(plan.matrices, boxes))
      if (plan.isStreamed(matrix) == streamed)
        box.copy(context, position,
                 share.getTile(matrix, stream.getStage(passed)), barrier);
  };
  emitIf(b, context.lane.equals(0), [&] {
    emitFor(b, 0, share.steps, 1, [&](const Int &step) {
      fill(step, /*streamed=*/true);
      emitIf(b, step.equals(0), [&] { fill(0, /*streamed=*/false); });
    });
  });
}

/// Gives whether a pivot is far. None is then folded. `own` is the lane's first
/// word of the stage.
Bool Stages::stageOffsets(Value own) const {
  FloatBuilder &f = context.f;
  Hardware &hardware = context.hardware;
  Type type = plan.tiled.type;
  auto at = [&](int64_t place) { return hardware.advance(own, type, place); };
  auto read = [&](Value input, int64_t first) -> Value {
    return input ? hardware.load(at(plan.locateStaged(input) + first), type)
                 : nullptr;
  };
  const Fold &fold = *plan.fold;
  Bool isFar = false;
  for (int64_t first = 0; first < plan.tiles.keys; first += kWarpSize)
    isFar = isFar | Bool(b, fold.isFar(f, read(fold.pivot, first)));
  isFar = context.instructions.inAnyLane(isFar);
  for (int64_t first = 0; first < plan.tiles.keys; first += kWarpSize) {
    Value pivot =
        f.select(isFar.emit(b), f.constant(type, 0), read(fold.pivot, first));
    hardware.store(at(plan.locateNotes().offsets + first),
                   fold.getOffset(f, pivot, read(fold.addend, first)));
  }
  return isFar;
}

/// Consumers would wait for the loads that tell how a step's tile is masked.
void Stages::stage(const Turn &turn) const {
  const Tiled &tiled = plan.tiled;
  Hardware &hardware = context.hardware;
  Type word = b.getI32Type();
  emitFor(b, 0, turn.share.steps, 1, [&](const Int &number) {
    Share::Step step = turn.share.getStep(number);
    auto locate = [&](unsigned dim, int64_t first) {
      Position position = step.position;
      Int length = dim == tiled.lineDim ? plan.lines : plan.columns;
      position[dim] =
          max(min(position[dim] + context.lane + first, length - 1), 0);
      return position;
    };
    Share::Look look = turn.share.look(step);
    Int passed = turn.steps + number;
    stream.awaitEmpty(passed);
    Value start = getFloats(passed),
          own = hardware.advance(start, word, context.lane);
    auto at = [&](int64_t place) { return hardware.advance(own, word, place); };
    // This warp has too few registers to hold the words on their way.
    for (auto [dim, count] : {std::pair(tiled.columnDim, plan.tiles.keys),
                              {tiled.lineDim, plan.tiles.queries}})
      for (BlockArgument input : plan.listStaged(dim))
        for (int64_t first = 0; first < count; first += kWarpSize)
          context.instructions.copyWord(
              at(plan.locateStaged(input) + first),
              context.getPointer(input.getArgNumber(), locate(dim, first)));
    context.instructions.commitCopies();
    Plan::Notes notes = plan.locateNotes();
    for (int64_t first = 0;
         !tiled.crossLimits.empty() && first < plan.tiles.keys;
         first += kWarpSize) {
      Evaluator column = evaluateAt(context, locate(tiled.columnDim, first));
      KeyRange range = KeyRange::find(b, tiled.crossLimits, column, plan.lines);
      Int place = step.firstColumn + context.lane + first;
      Bool exists = (0 <= place) & (place < plan.columns);
      hardware.store(at(notes.begins + first), range.begin.emit(b, word));
      hardware.store(at(notes.ends + first),
                     Int::select(exists, range.end, 0).emit(b, word));
    }
    context.instructions.waitForCopies(0);
    if (plan.fold)
      look.isFar = stageOffsets(own);
    hardware.store(hardware.advance(start, word, notes.look),
                   look.pack().emit(b, word), context.lane.equals(0));
    stream.publish(passed);
  });
}

/// Sending takes longer than a step, so each of two warps has every other one.
void Stages::send(const Turn &turn, const Int &parity) const {
  const Share &share = turn.share;
  Instructions &instructions = context.instructions;
  int64_t width = plan.tiles.keys;
  KeyRange before = share.findColumns(max(share.lineTile - 1, 0)).any;
  auto sendPart = [&](const Int &number) {
    Share::Step step = share.getStep(number);
    Int tile = Companion::getTile(plan, share.group, step.walk,
                                  step.firstColumn / width);
    Value counter = companion->getCounter(context, tile);
    Share::Queue queue = share.findQueue(step, before);
    Bool follows = 0 <= queue.previous;
    emitIf(b, queue.counts & follows,
           [&] { instructions.await(counter, queue.previous + 1); });
    parts.await(turn.steps + number, /*sleeps=*/true);
    for (bool adds : {true, false})
      emitIf(b, queue.counts & (adds ? follows : !follows), [&] {
        instructions.sendBulk(companion->getPart(context, tile),
                              getPart(turn.steps + number),
                              companion->partBytes, adds);
      });
    instructions.waitForBulk(/*hasLanded=*/false);
    parts.release(turn.steps + number);
    instructions.waitForBulk(/*hasLanded=*/true);
    emitIf(b, queue.counts,
           [&] { instructions.post(counter, share.lineTile + 1); });
  };
  emitIf(b, context.lane.equals(0), [&] {
    emitFor(b, (turn.steps + parity) % 2, share.steps, 2, sendPart);
  });
}

void Stages::produce(const Int &warp, ArrayRef<Box> boxes) const {
  emitIf(b, warp.equals(0), [&] {
    forEachTurn([&](const Turn &turn) { copy(turn, boxes); }, /*draws=*/true);
  });
  if (layout.floatBytes)
    emitIf(b, warp.equals(1),
           [&] { forEachTurn([&](const Turn &turn) { stage(turn); }); });
  if (companion)
    emitIf(b, 2 <= warp, [&] {
      forEachTurn([&](const Turn &turn) { send(turn, warp % 2); });
    });
}
