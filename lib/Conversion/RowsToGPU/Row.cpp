#include "Row.h"

#include "softmax/Support/Float.h"

using namespace mlir;
using namespace mlir::softmax;

constexpr int64_t kCacheLineBytes = 128;

Row::Row(KernelContext &context, const Int &group, int64_t member,
         ValueRange staging)
    : context(context), schedule(context.schedule), problem(context.problem),
      origin(problem.domain.sizes.size()),
      body(problem.domain.width.assume(0, schedule.getMaxWidth())) {
  const Domain &domain = problem.domain;
  Int perGroup = context.geometry.rows * schedule.batch;
  Int local = context.rowSlot + context.geometry.rows * member;
  Int count = domain.rows / schedule.getTileRows();
  Int row = group * perGroup + local;
  exists = row < count;
  Int clamped = min(row, count - 1).assume(0, Int::kMax);
  domain.delinearize(clamped * schedule.getTileRows(), domain.rowDims, origin);

  for (auto [buffer, base, staged] :
       llvm::zip(problem.buffers, context.bases, staging)) {
    Int offset = staged ? local * body : 0;
    if (!staged)
      for (unsigned dim : domain.rowDims)
        offset = offset + origin[dim] * buffer.strides[dim];
    starts.push_back(context.hardware.advance(staged ? staged : base,
                                              buffer.element, offset));
  }
  if (schedule.hasEnds())
    splitRagged();
}

/// The whole vectors start on the largest boundary, up to a cache line, that
/// leaves no thread more than one element of the ends.
void Row::splitRagged() {
  Int width = body;
  int64_t boundary = schedule.vector;
  if (std::optional<unsigned> anchor = problem.findAnchor()) {
    int64_t bytes = problem.buffers[*anchor].getBytes();
    while (2 * boundary * bytes <= kCacheLineBytes &&
           2 * boundary + schedule.vector - 2 <=
               context.geometry.threads.getLow())
      boundary *= 2;
    Int start = context.hardware.getAddress(starts[*anchor]) / bytes;
    head = min((0 - start) % boundary, width);
  }
  body =
      (width - head).assume(0, Int::kMax) / schedule.vector * schedule.vector;
  maxEnds = std::min(boundary + schedule.vector - 2, width.getHigh());
}

Place Row::getOrigin() const { return {0, schedule.getTileRows(), true}; }

Int Row::countChunks() const {
  const Geometry &geometry = context.geometry;
  return body.ceilDiv(geometry.blocks * geometry.threads *
                      (schedule.vectors * schedule.getTileWidth()));
}

SmallVector<Place> Row::getTiles(const Int &chunk) const {
  const Geometry &geometry = context.geometry;
  Int step = geometry.threads * schedule.getTileWidth();
  Int first =
      (chunk * geometry.blocks + context.part) * step * schedule.vectors +
      context.thread * schedule.getTileWidth();
  // Clamped, it is compared in 32 bits.
  Int left = min(max(body - first, 0), step.getHigh() * schedule.vectors);
  Int base = head + first;
  SmallVector<Place> places;
  for (int64_t tile = 0; tile < schedule.vectors; ++tile)
    places.push_back(
        {base, schedule.getTileLanes(), step * tile < left, step, tile});
  return places;
}

SmallVector<Place> Row::getEnds() const {
  const Int &threads = context.geometry.threads;
  SmallVector<Place> places;
  for (int64_t tile = 0; tile * threads.getLow() < maxEnds; ++tile) {
    Int end = context.thread + threads * tile;
    Int column = end + Int::select(end < head, 0, body);
    Bool valid = context.part.equals(0);
    places.push_back({column, 1, valid & (column < problem.domain.width)});
  }
  return places;
}

Position Row::locate(const Place &place, int64_t lane) const {
  const Domain &domain = problem.domain;
  Position position = origin;
  for (int64_t dim : RowsOp(problem.op).getSide())
    position[dim] = place.side;
  Int column = place.getColumn();
  if (schedule.lanes == Lanes::Reduced)
    column = column + lane;
  else if (int64_t row = place.firstRow + lane)
    position[domain.rowDims.back()] = origin[domain.rowDims.back()] + row;
  domain.delinearize(column, domain.reducedDims, position);
  return position;
}

Value Row::getPointer(unsigned operand, const Place &place,
                      int64_t lane) const {
  const Buffer &buffer = problem.buffers[operand];
  const Domain &domain = problem.domain;
  auto advance = [&](Value pointer, const Int &count) {
    return context.hardware.advance(pointer, buffer.element, count);
  };
  bool alongRow = schedule.lanes == Lanes::Reduced;
  Value start = starts[operand];
  if (int64_t row = alongRow ? 0 : place.firstRow + lane)
    start = advance(start, buffer.strides[domain.rowDims.back()] * row);
  for (int64_t dim : RowsOp(problem.op).getSide())
    start = advance(start, buffer.strides[dim] * place.side);

  Int stride = 1;
  if (!alongRow || !problem.usesVectors(schedule, buffer)) {
    if (domain.reducedDims.size() != 1) {
      Position position = locate(place, lane);
      Int offset;
      for (unsigned dim : domain.reducedDims)
        offset = offset + position[dim] * buffer.strides[dim];
      return advance(start, offset);
    }
    stride = buffer.strides[domain.reducedDims.front()];
  }
  Value tile = advance(start, place.base * stride);
  if (stride.isKnown()) {
    tile = advance(tile, place.step * stride * place.count);
  } else {
    // From tile to tile: an addition is cheaper than a 64-bit product.
    Int step = place.step * stride;
    for (int64_t passed = 0; passed < place.count; ++passed)
      tile = advance(tile, step);
  }
  return advance(tile, stride * (alongRow ? lane : 0));
}

int64_t Row::getAccessLanes(unsigned operand, const Place &place) const {
  const Buffer &buffer = problem.buffers[operand];
  return problem.usesVectors(schedule, buffer) &&
                 !problem.isSkewed(schedule, buffer)
             ? place.lanes
             : 1;
}

/// A skewed vector of 16-bit elements is whole words, and two more elements:
/// its first, and either its second or, if it starts within a word, its last.
bool Row::isInPairs(unsigned operand, const Place &place) const {
  const Buffer &buffer = problem.buffers[operand];
  return problem.isSkewed(schedule, buffer) && buffer.getBytes() == 2 &&
         place.lanes > 1;
}

/// The same for all vectors of a row.
Bool Row::startsWithinWord(unsigned operand) const {
  return ((context.hardware.getAddress(starts[operand]) + 2 * head) % 4)
      .equals(2);
}

Values Row::loadPairs(unsigned operand, const Place &place) const {
  Hardware &hardware = context.hardware;
  Type element = problem.buffers[operand].element, pair = withLanes(element, 2);
  Bool isOdd = startsWithinWord(operand);
  auto at = [&](const Int &lane) {
    Place first = place;
    first.base = place.base + lane;
    return getPointer(operand, first, 0);
  };
  Values words{hardware.loadWords(at(0), element, place.valid),
               hardware.loadWords(at(Int::select(isOdd, place.lanes - 1, 1)),
                                  element, place.valid)};
  Value whole = at(Int::select(isOdd, 1, 2));
  for (int64_t word = 0; word + 1 < place.lanes / 2; ++word)
    words.push_back(hardware.loadWords(hardware.advance(whole, pair, word),
                                       pair, place.valid));
  return joinPairs(operand, words);
}

/// Gives the one value that an aligned load would.
Values Row::joinPairs(unsigned operand, ValueRange pieces) const {
  ImplicitLocOpBuilder &b = context.b;
  Hardware &hardware = context.hardware;
  Value ends = hardware.toWords(joinLanes(b, {pieces[0], pieces[1]}));
  Values words{ends};
  llvm::append_range(words, pieces.drop_front(2));
  Bool isOdd = startsWithinWord(operand);
  Values joined;
  for (auto [number, word] : llvm::enumerate(words)) {
    bool isLast = number + 1 == words.size();
    // The numbers of its bytes, in `word` and then in the next.
    int64_t odd = (number ? 0x32 : 0x10) | (isLast ? 0x7600 : 0x5400);
    joined.push_back(hardware.pickBytes(word, isLast ? ends : words[number + 1],
                                        Int::select(isOdd, odd, 0x3210)));
  }
  return {joinLanes(b, joined)};
}

Values Row::load(unsigned operand, const Place &place) const {
  if (isInPairs(operand, place))
    return loadPairs(operand, place);
  const Buffer &buffer = problem.buffers[operand];
  int64_t lanes = getAccessLanes(operand, place);
  Values words;
  for (int64_t lane = 0; lane < place.lanes; lane += lanes) {
    Value pointer = getPointer(operand, place, lane);
    words.push_back(context.hardware.loadWords(
        pointer, withLanes(buffer.element, lanes), place.valid));
    // Lanes that run along a dimension it lacks share one element.
    if (schedule.lanes == Lanes::Row)
      break;
  }
  return words;
}

Value Row::unpack(unsigned operand, ValueRange words,
                  const Place &place) const {
  Type element = problem.buffers[operand].element;
  Type type = withLanes(element, isInPairs(operand, place)
                                     ? place.lanes
                                     : getAccessLanes(operand, place));
  Values parts = llvm::map_to_vector(words, [&](Value each) {
    return context.hardware.fromWords(each, type);
  });
  return joinLanes(context.b, parts);
}

/// An output spans every row dimension, so it always has the place's lanes.
void Row::store(unsigned operand, const Place &place, Value value) const {
  Value pointer = getPointer(operand, place, 0);
  // What is staged for a row that does not exist is never drained.
  Bool valid =
      schedule.access == Access::Staged && problem.buffers[operand].spansRows
          ? place.valid
          : place.valid & exists;
  context.hardware.store(pointer, value, valid);
}

Value Row::getIndex(unsigned dim, const Place &place) const {
  ImplicitLocOpBuilder &b = context.b;
  Values lanes;
  for (int64_t lane = 0; lane < place.lanes; ++lane)
    lanes.push_back(locate(place, lane)[dim].emit(b, b.getIndexType()));
  return joinLanes(b, lanes);
}

Value Row::compareColumns(arith::CmpIPredicate predicate, Value bound,
                          const Place &place) const {
  using enum arith::CmpIPredicate;
  ImplicitLocOpBuilder &b = context.b;
  // Beyond every column, and beyond every offset within a chunk.
  constexpr int64_t kFar = int64_t{1} << 60, kFarInChunk = 1 << 30;
  Int limit(b, bound);
  if (llvm::is_contained({ult, ule, ugt, uge}, predicate)) {
    limit = Int::select(limit < 0, kFar, limit);
    predicate = predicate == ult   ? slt
                : predicate == ule ? sle
                : predicate == ugt ? sgt
                                   : sge;
  }
  Int relative = min(max(limit, -1), kFar) - place.base.assume(0, kFar);
  Value right = min(max(relative, -1), kFarInChunk).emit(b, b.getI32Type());
  Values lanes;
  for (int64_t lane = 0; lane < place.lanes; ++lane) {
    Value left = (place.step * place.count + lane).emit(b, b.getI32Type());
    lanes.push_back(arith::CmpIOp::create(b, predicate, left, right));
  }
  return joinLanes(b, lanes);
}
