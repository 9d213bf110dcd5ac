#include "Cluster.h"

#include "../../../Codegen/Keys.h"

using namespace mlir;
using namespace mlir::softmax;

static_assert(kBins == kWarpSize * kWarpSize, "a warp searches in two steps");

Cluster::Cluster(ImplicitLocOpBuilder &b, Hardware &hardware,
                 const Problem &problem, const Shape &shape, const Int &part)
    : Team(b), hardware(hardware), instructions(b), problem(problem),
      shape(shape), part(part), threads(shape.warps * kWarpSize),
      thread(b, gpu::ThreadIdOp::create(b, gpu::Dimension::x), 0,
             threads.getHigh() - 1),
      warp(instructions.maxOverLanes(thread / kWarpSize)),
      lane(thread % kWarpSize),
      width(problem.domain.width.assume(0, kMaxSelectedWidth)),
      length(width.ceilDiv(shape.blocks * threads * shape.lanes) *
             (kWarpSize * shape.lanes)),
      word(b.getI64Type()), bins(allocate(word, kBins)) {
  for (const Buffer &buffer : problem.buffers)
    bases.push_back(buffer.getBase(hardware));
}

Value Cluster::locate(unsigned operand, const Position &position) {
  const Buffer &buffer = problem.buffers[operand];
  Value pointer = bases[operand];
  for (auto [dim, place] : llvm::enumerate(position)) {
    bool isDense = shape.lanes > 1 && buffer.span.test(dim) &&
                   dim == problem.domain.reducedDims.back();
    pointer = hardware.advance(pointer, buffer.element,
                               isDense ? place : place * buffer.strides[dim]);
  }
  return pointer;
}

Value Cluster::load(unsigned operand, const Position &position, int64_t lanes,
                    const Bool &valid) {
  return hardware.load(locate(operand, position),
                       withLanes(problem.buffers[operand].element, lanes), valid);
}

void Cluster::store(unsigned operand, const Position &position, Value value,
                    const Bool &valid) {
  hardware.store(locate(operand, position), value, valid);
}

Values Cluster::sweep(ValueRange carried,
                      function_ref<Values(ArrayRef<Stretch>, ValueRange)> body) {
  // So many loads are in flight together.
  int64_t loads = shape.lanes > 1 ? 2 : 8, step = kWarpSize * shape.lanes;
  Int first = ((warp * shape.blocks + part) * length).assume(0, INT32_MAX / 2);
  Int end = min(first + length, width);
  return emitFor(b, first, end, loads * step, carried,
                 [&](const Int &start, ValueRange state) {
                   SmallVector<Stretch> stretches;
                   for (int64_t each = 0; each < loads; ++each) {
                     Int column = start + lane * shape.lanes + each * step;
                     stretches.push_back({column, shape.lanes, column < end});
                   }
                   return body(stretches, state);
                 });
}

Value Cluster::allocate(Type type, int64_t count) {
  return hardware.allocateShared("list", count * countBytes(type));
}

Value Cluster::read(Value list, Type type, const Int &place) {
  return hardware.load(hardware.advance(list, type, place), type);
}

void Cluster::write(Value list, const Int &place, Value entry) {
  hardware.store(hardware.advance(list, entry.getType(), place), entry);
}

/// A block past the last is the last, so that no load waits behind a branch.
Value Cluster::readFrom(const Int &block, Value list, Type type,
                        const Int &place) {
  Value own = hardware.advance(list, type, place);
  return hardware.load(shape.blocks.is(1)
                           ? own
                           : hardware.mapToBlock(own, min(block, shape.blocks - 1)),
                       type);
}

Int Cluster::addOverBlocks(Value list, const Int &place) {
  Int total;
  for (int64_t block = 0; block < shape.blocks.getHigh(); ++block)
    total = total + Int::select(block < shape.blocks,
                                asUnits(b, readFrom(block, list, word, place)), 0);
  return total;
}

Cluster::Sums Cluster::addOverLanes(const Int &own) {
  Sums sums{own, 0};
  for (int64_t distance = 1; distance < kWarpSize; distance *= 2) {
    Int other = asUnits(b, hardware.shuffle(sums.all.emit(b), distance));
    sums.before =
        sums.before + Int::select((lane / distance % 2).equals(1), other, 0);
    sums.all = sums.all + other;
  }
  return sums;
}

Crossing Cluster::findLane(const Int &own, const Sums &sums, const Int &limit) {
  Int units = limit - sums.before;
  Bool isOwner = (0 < units) & (units <= own);
  return {instructions.maxOverLanes(Int::select(isOwner, lane, 0)),
          asUnits(b, instructions.joinOverLanes(
                         Int::select(isOwner, units, 0).emit(b)))};
}

void Cluster::meet() {
  if (shape.blocks.is(1))
    gpu::BarrierOp::create(b);
  else
    hardware.meetInCluster();
}

/// The first warp of each block runs `body`, once all threads have come.
Values Cluster::decide(function_ref<Values()> body) {
  SmallVector<std::pair<Value, Type>> places;
  meet();
  emitIf(b, warp.equals(0), [&] {
    for (Value value : body()) {
      // Its address is needed after the branch.
      OpBuilder::InsertPoint inside = b.saveInsertionPoint();
      b.setInsertionPointAfterValue(bins);
      places.emplace_back(allocate(value.getType(), 1), value.getType());
      b.restoreInsertionPoint(inside);
      hardware.store(places.back().first, value, lane.equals(0));
    }
  });
  gpu::BarrierOp::create(b);
  return llvm::map_to_vector(places, [&](std::pair<Value, Type> place) {
    return read(place.first, place.second, 0);
  });
}

Partial Cluster::merge(const Merger &merger, const Partial &own) {
  Peers peers{kWarpSize, [&](Value value, const Int &distance) {
                return hardware.shuffle(value, distance);
              }};
  Values state = merger.merge(own, peers).flatten(), lists;
  for (Value value : state)
    lists.push_back(allocate(value.getType(), kWarpSize));
  emitIf(b, lane.equals(0), [&] {
    for (auto [list, value] : llvm::zip(lists, state))
      write(list, warp, value);
  });
  return merger.unflatten(decide([&] {
    SmallVector<Partial> parts;
    for (int64_t block = 0; block < shape.blocks.getHigh(); ++block) {
      Value exists = ((block < shape.blocks) & (lane < shape.warps)).emit(b);
      Values values = merger.getIdentity().flatten();
      for (auto [list, value] : llvm::zip(lists, values))
        value = FloatBuilder(b).select(
            exists,
            readFrom(block, list, value.getType(), min(lane, shape.warps - 1)),
            value);
      parts.push_back(merger.unflatten(values));
    }
    return merger.merge(parts, peers).flatten();
  }));
}

void Cluster::clearBins(bool isAgain) {
  // Other blocks may still be reading them.
  if (isAgain && !shape.blocks.is(1))
    meet();
  shareInBlock(kBins, [&](const Int &bin) { write(bins, bin, Int(0).emit(b)); });
}

/// Shared memory adds only 32 bits at once. The high word seldom changes.
void Cluster::addToBin(const Int &bin, Value amount) {
  Type half = b.getI32Type();
  Value place = hardware.advance(bins, word, bin);
  if (amount.getType() == half) {
    hardware.addInBlock(place, amount);
    return;
  }
  Value old =
      hardware.addInBlock(place, arith::TruncIOp::create(b, half, amount));
  Int sum = Int(b, arith::ExtUIOp::create(b, word, old), 0) + asUnits(b, amount);
  Int high = (sum / (int64_t{1} << 32)).assume(0, INT32_MAX);
  emitIf(b, 0 < high, [&] {
    hardware.addInBlock(hardware.advance(place, half, 1), high.emit(b, half));
  });
}

Crossing Cluster::findBin(const Int &rest, Limit getLimit) {
  if (!rest.is(0)) {
    Int all = addOverLanes(rest).all;
    emitIf(b, lane.equals(0), [&] { addToBin(kBins - 1, all.emit(b)); });
  }
  gpu::BarrierOp::create(b);
  Value groups = allocate(word, kWarpSize);
  emitFor(b, warp, kWarpSize, shape.warps, [&](const Int &group) {
    Int all =
        addOverLanes(asUnits(b, read(bins, word, group * kWarpSize + lane))).all;
    emitIf(b, lane.equals(0), [&] { write(groups, group, all.emit(b)); });
  });
  Values found = decide([&] {
    Int own = addOverBlocks(groups, lane);
    Sums sums = addOverLanes(own);
    Crossing group = findLane(own, sums, getLimit(sums.all));
    own = addOverBlocks(bins, group.place * kWarpSize + lane);
    Crossing bin = findLane(own, addOverLanes(own), group.units);
    return Values{(group.place * kWarpSize + bin.place).emit(b), bin.units.emit(b)};
  });
  return {Int(b, found[0], 0, kBins - 1), asUnits(b, found[1])};
}

/// Each block reads the segment for itself, so that they need not meet again.
Int Cluster::findInSegment(const Crossing &segment, Weigh weigh) {
  Int start = (segment.place * length).assume(0, kMaxSelectedWidth);
  Int each = length.ceilDiv(threads);
  Int first = start + thread * each;
  Int end = min(min(first + each, start + length), width);
  auto add = [&](const Int &column, ValueRange sum) {
    return Values{(asUnits(b, sum.front()) + weigh(column)).emit(b)};
  };
  Int own = asUnits(b, emitFor(b, first, end, 1, Int(0).emit(b), add).front());
  Sums sums = addOverLanes(own);
  Value totals = allocate(word, kWarpSize), result = allocate(word, 1);
  emitIf(b, lane.equals(0), [&] { write(totals, warp, sums.all.emit(b)); });
  emitIf(b, thread.equals(0), [&] { write(result, 0, Int(-1).emit(b)); });
  gpu::BarrierOp::create(b);
  Int earlier = Int::select(
      lane < warp, asUnits(b, read(totals, word, min(lane, warp))), 0);
  Int units = segment.units - addOverLanes(earlier).all - sums.before;
  emitIf(b, (0 < units) & (units <= own),
         [&] { write(result, 0, scan(first, end, units, weigh).emit(b)); });
  gpu::BarrierOp::create(b);
  return {b, read(result, word, 0), -1, kMaxSelectedWidth};
}

Int Cluster::findColumn(const Int &own, Limit getLimit, Weigh weigh) {
  Value totals = allocate(word, kWarpSize);
  Int all = addOverLanes(own).all;
  emitIf(b, lane.equals(0), [&] { write(totals, warp, all.emit(b)); });
  Values found = decide([&] {
    Int sum = Int::select(lane < shape.warps,
                          addOverBlocks(totals, min(lane, shape.warps - 1)), 0);
    Sums sums = addOverLanes(sum);
    Crossing turn = findLane(sum, sums, getLimit(sums.all));
    sum = Int::select(lane < shape.blocks,
                      asUnits(b, readFrom(lane, totals, word, turn.place)), 0);
    Crossing block = findLane(sum, addOverLanes(sum), turn.units);
    return Values{(turn.place * shape.blocks + block.place).emit(b),
                  block.units.emit(b)};
  });
  return findInSegment(
      {Int(b, found[0], 0, kWarpSize * kPortableClusterBlocks), asUnits(b, found[1])},
      weigh);
}

Value Cluster::collect(Type type, int64_t count, int64_t length,
                       function_ref<void(Append)> fill) {
  Type half = b.getI32Type();
  Value own = allocate(type, count), counter = allocate(half, 1);
  shareInBlock(1, [&](const Int &) { write(counter, 0, Int(0).emit(b, half)); });
  fill([&](Value entry) {
    Int place(b, hardware.addInBlock(counter, Int(1).emit(b, half)), 0, INT32_MAX);
    write(own, min(place, count - 1), entry);
  });
  meet();
  SmallVector<Int> ends{0};
  for (int64_t block = 0; block + 1 < shape.blocks.getHigh(); ++block)
    ends.push_back(ends.back() + Int(b, readFrom(block, counter, half, 0), 0, count));
  Value list = allocate(type, length);
  shareInBlock(count, [&](const Int &place) {
    Int block, first;
    for (const Int &end : llvm::drop_begin(ends)) {
      block = block + Int::select(end <= place, 1, 0);
      first = Int::select(end <= place, end, first);
    }
    write(list, place, readFrom(block, own, type, place - first));
  });
  return list;
}

void Cluster::shareInBlock(int64_t count, function_ref<void(Int)> task) {
  if (count == 0)
    return;
  emitFor(b, thread, count, threads, task);
  gpu::BarrierOp::create(b);
}

void Cluster::share(int64_t count, function_ref<void(Int)> task) {
  emitFor(b, part * threads + thread, count, shape.blocks * threads, task);
}
