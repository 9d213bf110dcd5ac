#include "Cluster.h"

#include "../../../Codegen/Keys.h"
#include "../../../Codegen/Tree.h"

using namespace mlir;
using namespace mlir::softmax;

static_assert(kBins == kWarpSize * kWarpSize, "a warp searches in two steps");
static_assert(Team::kNeighbours == kWarpSize);
/// Each lane has its own spare bin.
constexpr int64_t kAllBins = kBins + kWarpSize;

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
      word(b.getI64Type()), half(b.getI32Type()),
      lows(allocate(word, kAllBins + kBins)),
      highs(hardware.advance(lows, half, kAllBins)),
      bins(hardware.advance(lows, word, kAllBins)),
      inboxes(b, hardware, shape.blocks, part, thread) {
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
                       withLanes(problem.buffers[operand].element, lanes),
                       valid);
}

void Cluster::store(unsigned operand, const Position &position, Value value,
                    const Bool &valid) {
  hardware.store(locate(operand, position), value, valid);
}

Int Cluster::getStart() const {
  return ((warp * shape.blocks + part) * length).assume(0, INT32_MAX / 2);
}

SmallVector<Piece> Cluster::listPieces(const Int &first) const {
  Int end = min(getStart() + length, width);
  SmallVector<Piece> pieces;
  for (int64_t each = 0; each < countLoads(); ++each) {
    Int column = first + each * kWarpSize * shape.lanes;
    pieces.push_back({column, shape.lanes, column < end});
  }
  return pieces;
}

bool Cluster::loadsAhead() const {
  // Three steps' inputs must leave enough registers.
  constexpr int64_t kMostBytes = 16;
  return shape.lanes > 1 &&
         shape.lanes * problem.profile.inputBytes <= kMostBytes;
}

SmallVector<Piece> Cluster::listFirst() {
  return loadsAhead() ? listPieces(getStart() + lane * shape.lanes)
                      : SmallVector<Piece>();
}

SmallVector<Piece> Cluster::listNext(ArrayRef<Piece> pieces) {
  return loadsAhead() ? listPieces(pieces.front().column + getStep())
                      : SmallVector<Piece>();
}

Values Cluster::sweep(ValueRange carried,
                      function_ref<Values(ArrayRef<Piece>, ValueRange)> body) {
  Int first = getStart();
  return emitFor(b, first, min(first + length, width), getStep(), carried,
                 [&](const Int &start, ValueRange state) {
                   return body(listPieces(start + lane * shape.lanes), state);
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

Value Cluster::readFrom(const Int &block, Value list, Type type,
                        const Int &place) {
  hasReadAfar = true;
  Value own = hardware.advance(list, type, place);
  return hardware.load(
      shape.blocks.is(1) ? own : hardware.mapToBlock(own, block), type);
}

/// `body` takes the number of blocks as a constant. The first warp's
/// instructions are what a small batch waits for.
Values Cluster::forBlocks(function_ref<Values(int64_t)> body, int64_t most) {
  if (most == 1)
    return body(1);
  return emitEither(
      b, most <= shape.blocks, [&] { return body(most); },
      [&] { return forBlocks(body, most / 2); });
}

Int Cluster::addOverBlocks(Value inbox, const Int &place) {
  auto add = [&](int64_t blocks) {
    Tree<Value> sum(
        [&](Value x, Value y) { return arith::AddIOp::create(b, x, y); });
    for (int64_t block = 0; block < blocks; ++block)
      sum.add(inboxes.read(inbox, block, place, word));
    return Values{sum.finish()};
  };
  return asUnits(b, forBlocks(add).front());
}

/// In three parts, whose sums fit the instruction's 32 bits.
Int Cluster::addUpLanes(const Int &own) {
  constexpr int64_t kPart = 1 << 21;
  Int total;
  for (int64_t unit : {int64_t{1}, kPart, kPart * kPart})
    total = total + instructions.addOverLanes(own / unit % kPart) * unit;
  return total;
}

Cluster::Sums Cluster::scanLanes(const Int &own) {
  Sums sums{own, 0};
  for (int64_t distance = 1; distance < kWarpSize; distance *= 2) {
    Int other = asUnits(b, hardware.shuffle(sums.all.emit(b), distance));
    sums.before =
        sums.before + Int::select((lane / distance % 2).equals(1), other, 0);
    sums.all = sums.all + other;
  }
  return sums;
}

Hit Cluster::findLane(const Int &own, const Sums &sums, const Int &limit) {
  Int units = limit - sums.before;
  Bool isOwner = (0 < units) & (units <= own);
  return {instructions.maxOverLanes(Int::select(isOwner, lane, 0)),
          asUnits(b, instructions.joinOverLanes(
                         Int::select(isOwner, units, 0).emit(b)))};
}

/// A cluster's barrier is slower, and empties the L1 cache.
void Cluster::meet() {
  inboxes.open();
  emitIf(b, shape.blocks.equals(1), [&] { gpu::BarrierOp::create(b); });
  emitIf(b, 1 < shape.blocks, [&] { hardware.meetInCluster(); });
}

/// In any case, no block may exit while another reads its shared memory.
void Cluster::finishReading() {
  RowsOp op = problem.op;
  if (writesRows(op) || !op.getOps<SideSumOp>().empty() ||
      !op.getOps<GatherOp>().empty())
    return meet();
  inboxes.open();
  emitIf(b, (1 < shape.blocks) & hasReadAfar, [&] {
    hardware.arriveAtCluster();
    hardware.waitForCluster();
  });
}

/// The first warp of each block runs `body`, once its threads have come.
Values Cluster::decide(function_ref<Values()> body) {
  SmallVector<std::pair<Value, Type>> places;
  inboxes.open();
  gpu::BarrierOp::create(b);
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

/// In the low bytes of a word.
Value Cluster::pickByLane(ArrayRef<Value> values) {
  Value own;
  for (auto [number, value] : llvm::enumerate(values)) {
    Value words = hardware.toWords(value);
    Value bits = countBytes(value.getType()) < countBytes(word)
                     ? arith::ExtUIOp::create(b, word, words).getResult()
                     : hardware.fromWords(words, word);
    own =
        own ? FloatBuilder(b).select(
                  lane.equals(static_cast<int64_t>(number)).emit(b), bits, own)
            : bits;
  }
  return own;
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
  // Lanes from `count` on have no part.
  auto mergeLanes = [&](const Int &count,
                        function_ref<Value(size_t, const Int &)> get) {
    Values values = merger.getIdentity().flatten();
    for (auto [field, value] : llvm::enumerate(values))
      value = FloatBuilder(b).select((lane < count).emit(b),
                                     get(field, min(lane, count - 1)), value);
    return merger.merge(merger.unflatten(values), peers).flatten();
  };
  return merger.unflatten(decide([&] {
    Values inBlock =
        mergeLanes(shape.warps, [&](size_t field, const Int &from) {
          return read(lists[field], state[field].getType(), from);
        });
    if (shape.blocks.is(1))
      return inBlock;
    // Each lane sends one field.
    Value inbox;
    return mergeLanes(shape.blocks, [&](size_t field, const Int &from) {
      auto place = static_cast<int64_t>(field % kWarpSize);
      if (place == 0) {
        ArrayRef<Value> fields =
            ArrayRef(inBlock).drop_front(field).take_front(kWarpSize);
        inbox = inboxes.emitRound(pickByLane(fields), std::ssize(fields));
      }
      return inboxes.read(inbox, from, place, state[field].getType());
    });
  }));
}

void Cluster::clearBins() {
  auto clear = [&](const Int &bin) {
    for (Value list : {lows, highs})
      write(list, bin, Int(0).emit(b, half));
  };
  shareInBlock(kAllBins, clear, /*isLocal=*/false);
}

/// The high half seldom changes.
void Cluster::addToBins(ArrayRef<Int> places, ValueRange amounts) {
  SmallVector<Int> carries;
  Value any = Int(0).emit(b, half);
  for (auto [bin, amount] : llvm::zip(places, amounts)) {
    Int units = asUnits(b, amount);
    Value old = hardware.addInBlock(hardware.advance(lows, half, bin),
                                    units.emit(b, half));
    if (amount.getType() == half)
      continue;
    Int sum = Int(b, arith::ExtUIOp::create(b, word, old), 0) + units;
    carries.push_back((sum / (int64_t{1} << 32)).assume(0, INT32_MAX));
    any = arith::OrIOp::create(b, any, carries.back().emit(b, half));
  }
  emitIf(b, 0 < Int(b, any), [&] {
    for (auto [bin, carry] : llvm::zip(places, carries))
      hardware.addInBlock(hardware.advance(highs, half, bin),
                          carry.emit(b, half));
  });
}

Hit Cluster::findBin(bool takesSpare, Limit getLimit) {
  auto join = [&](const Int &bin) {
    return Int(b, read(highs, half, bin), 0, INT32_MAX) * (int64_t{1} << 32) +
           Int(b, arith::ExtUIOp::create(b, word, read(lows, half, bin)), 0);
  };
  gpu::BarrierOp::create(b);
  Value groups = allocate(word, kWarpSize);
  emitFor(b, warp, kWarpSize, shape.warps, [&](const Int &group) {
    Int bin = group * kWarpSize + lane;
    Value own = join(bin).emit(b);
    auto takeSpare = [&] {
      Int spare = addUpLanes(join(getSpareBin()));
      return Values{
          Int::select(bin.equals(kBins - 1), spare, Int(b, own)).emit(b)};
    };
    own =
        emitIfElse(b, takesSpare & group.equals(kWarpSize - 1), takeSpare, own)
            .front();
    write(bins, bin, own);
    Int all = addUpLanes(asUnits(b, own));
    emitIf(b, lane.equals(0), [&] { write(groups, group, all.emit(b)); });
  });
  Values found = decide([&] {
    auto addUp = [&](Value list, const Int &first) {
      return addOverBlocks(
          inboxes.emitRound(read(list, word, first + lane), kWarpSize), lane);
    };
    Int own = addUp(groups, 0);
    Sums sums = scanLanes(own);
    Hit group = findLane(own, sums, getLimit(sums.all));
    own = addUp(bins, group.place * kWarpSize);
    Hit bin = findLane(own, scanLanes(own), group.units);
    return Values{(group.place * kWarpSize + bin.place).emit(b),
                  bin.units.emit(b)};
  });
  return {Int(b, found[0], 0, kBins - 1), asUnits(b, found[1])};
}

/// Each block reads the segment for itself, so that they need not meet again.
Int Cluster::findInSegment(const Hit &segment, Weigh weigh) {
  Int start = (segment.place * length).assume(0, kMaxSelectedWidth);
  Int each = length.ceilDiv(threads);
  Int first = start + thread * each;
  Int end = min(min(first + each, start + length), width);
  auto add = [&](const Int &column, ValueRange sum) {
    return Values{(asUnits(b, sum.front()) + weigh(column)).emit(b)};
  };
  Int own = asUnits(b, emitFor(b, first, end, 1, Int(0).emit(b), add).front());
  Sums sums = scanLanes(own);
  Value totals = allocate(word, kWarpSize), result = allocate(word, 1);
  emitIf(b, lane.equals(0), [&] { write(totals, warp, sums.all.emit(b)); });
  emitIf(b, thread.equals(0), [&] { write(result, 0, Int(-1).emit(b)); });
  gpu::BarrierOp::create(b);
  Int earlier = Int::select(lane < warp,
                            asUnits(b, read(totals, word, min(lane, warp))), 0);
  Int units = segment.units - addUpLanes(earlier) - sums.before;
  emitIf(b, (0 < units) & (units <= own),
         [&] { write(result, 0, scan(first, end, units, weigh).emit(b)); });
  gpu::BarrierOp::create(b);
  return {b, read(result, word, 0), -1, kMaxSelectedWidth};
}

Int Cluster::findColumn(const Int &own, Limit getLimit, Weigh weigh) {
  Value totals = allocate(word, kWarpSize);
  Int all = addUpLanes(own);
  emitIf(b, lane.equals(0), [&] { write(totals, warp, all.emit(b)); });
  Values found = decide([&] {
    Int from = min(lane, shape.warps - 1);
    Value inbox = inboxes.emitRound(read(totals, word, from), shape.warps);
    Int sum = Int::select(lane < shape.warps, addOverBlocks(inbox, from), 0);
    Sums sums = scanLanes(sum);
    Hit turn = findLane(sum, sums, getLimit(sums.all));
    sum =
        Int::select(lane < shape.blocks,
                    asUnits(b, inboxes.read(inbox, min(lane, shape.blocks - 1),
                                            turn.place, word)),
                    0);
    Hit block = findLane(sum, scanLanes(sum), turn.units);
    return Values{(turn.place * shape.blocks + block.place).emit(b),
                  block.units.emit(b)};
  });
  return findInSegment({Int(b, found[0], 0, kWarpSize * kMaxClusterBlocks),
                        asUnits(b, found[1])},
                       weigh);
}

Value Cluster::collect(Type type, int64_t count, int64_t length,
                       function_ref<void(Append)> fill) {
  // Two lists of the widest entries would not fit beside the bins.
  bool takesBins = count * countBytes(type) > kBins * countBytes(word);
  Value own = takesBins ? lows : allocate(type, count);
  Value counter = allocate(half, 1);
  shareInBlock(
      1, [&](const Int &) { write(counter, 0, Int(0).emit(b, half)); },
      /*isLocal=*/false);
  fill([&](Value entry) {
    Int place(b, hardware.addInBlock(counter, Int(1).emit(b, half)), 0,
              INT32_MAX);
    write(own, min(place, count - 1), entry);
  });
  meet();
  SmallVector<Int> ends{0};
  for (int64_t block = 0; block + 1 < shape.blocks.getHigh(); ++block)
    ends.push_back(ends.back() +
                   Int(b,
                       readFrom(min(block, shape.blocks - 1), counter, half, 0),
                       0, count));
  Value list = allocate(type, length);
  shareInBlock(
      count,
      [&](const Int &place) {
        Int block, first;
        for (const Int &end : llvm::drop_begin(ends)) {
          block = block + Int::select(end <= place, 1, 0);
          first = Int::select(end <= place, end, first);
        }
        write(list, place,
              readFrom(min(block, shape.blocks - 1), own, type, place - first));
      },
      /*isLocal=*/false);
  if (takesBins)
    meet();
  return list;
}

void Cluster::shareInBlock(int64_t count, function_ref<void(Int)> task,
                           const Bool &isLocal) {
  if (count == 0)
    return;
  emitFor(b, thread, count, threads, task);
  emitIf(b, isLocal, [&] { instructions.syncWarp(); });
  emitIf(b, !isLocal, [&] { gpu::BarrierOp::create(b); });
}

void Cluster::share(int64_t count, function_ref<void(Int)> task) {
  emitFor(b, part * threads + thread, count, shape.blocks * threads, task);
}
