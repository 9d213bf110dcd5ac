#include "SharedTile.h"

using namespace mlir;
using namespace mlir::softmax;

constexpr int64_t kChunkBytes = kMaxAccessBytes, kPaddingBytes = 32;

SharedTile::SharedTile(TileContext &context, Value start, unsigned input,
                       unsigned sideDim, int64_t rows, int64_t width,
                       bool isSwizzled)
    : context(&context), start(start), input(input), sideDim(sideDim),
      rows(rows), width(width), element(context.problem.buffers[input].element),
      isSwizzled(isSwizzled) {}

SharedTile SharedTile::after(const Int &bytes) const {
  SharedTile moved = *this;
  moved.start = context->hardware.advance(start, context->b.getI8Type(), bytes);
  moved.shift = shift + bytes;
  return moved;
}

Int SharedTile::getOffset() const {
  Hardware &hardware = context->hardware;
  Int end = hardware.getAddress(base);
  return (end - hardware.getAddress(hardware.getLaunchedShared()) + shift)
      .assume(0, 1 << 18);
}

Value SharedTile::locate(const Int &row, const Int &byte, int64_t moreRows,
                         int64_t moreBytes) const {
  ImplicitLocOpBuilder &b = context->b;
  Int place = byte % kPanelBytes + moreBytes % kPanelBytes;
  if (isSwizzled) {
    Value flips = (row % 8 * kChunkBytes).emit(b, b.getI32Type());
    place = {b, arith::XOrIOp::create(b, place.emit(b, b.getI32Type()), flips),
             0, kPanelBytes - 1};
  }
  Int panel = byte / kPanelBytes;
  return after((panel * rows + row) * kPanelBytes + place)
      .after((moreBytes / kPanelBytes * rows + moreRows) * kPanelBytes)
      .start;
}

int64_t SharedTile::countChunks() const {
  return llvm::divideCeilSigned(width * getStorageBytes(element),
                                kPaddingBytes) *
         (kPaddingBytes / kChunkBytes);
}

/// For any strides and addresses. No load has a guard, so that all of a chunk's
/// are in flight at once.
Value SharedTile::gatherChunk(Value row, const Int &chunk, const Bool &isRead,
                              const Int &length) const {
  Hardware &hardware = context->hardware;
  const Buffer &buffer = context->problem.buffers[input];
  Int stride = buffer.strides[sideDim];
  int64_t count = kChunkBytes / buffer.getBytes();
  Values lanes;
  for (int64_t lane = 0; lane < count; ++lane) {
    Int column = chunk * count + lane;
    Value value = hardware.load(
        hardware.advance(row, element, min(column, length - 1) * stride),
        element);
    lanes.push_back(
        context->f.select((isRead & (column < length)).emit(context->b), value,
                          context->f.constant(element, 0)));
  }
  return joinLanes(context->b, lanes);
}

void SharedTile::fill(Source source, const Int &length) const {
  Hardware &hardware = context->hardware;
  int64_t chunks = countChunks();
  auto fillChunk = [&](const Int &number) {
    Int row = number / chunks, chunk = number % chunks;
    Int byte = chunk * kChunkBytes;
    auto [from, isRead] = source(row);
    Value to = locate(row, byte);
    if (!context->tiles.aligned)
      return hardware.store(to, gatherChunk(from, chunk, isRead, length));
    context->instructions.copyAsync(
        to, hardware.advance(from, context->b.getI8Type(), byte),
        isRead & (byte < length * getStorageBytes(element)));
  };
  emitFor(context->b, context->thread, rows * chunks,
          context->tiles.countThreads(), fillChunk);
}

void SharedTile::fillKeys(Value origin, unsigned dim, const Int &firstKey,
                          const Int &begin) const {
  ImplicitLocOpBuilder &b = context->b;
  Hardware &hardware = context->hardware;
  Int stride = context->problem.buffers[input].strides[dim];
  auto fillRagged = [&] {
    fill([&](const Int &row) {
      Int key = firstKey + row;
      return std::pair{
          hardware.advance(origin, element, max(key, begin) * stride),
          begin <= key};
    });
    return Values();
  };
  if (!context->tiles.aligned) {
    fillRagged();
    return;
  }
  // A whole tile takes an addition and a copy for each chunk. Eight lanes
  // cover a row of a panel, and the threads a few rows of every panel at once.
  auto fillWhole = [&] {
    constexpr int64_t kLanes = kPanelBytes / kChunkBytes;
    int64_t step = context->tiles.countThreads() / kLanes;
    Int row = context->thread / kLanes,
        byte = context->thread % kLanes * kChunkBytes;
    Value from = hardware.advance(
        hardware.advance(origin, element, (firstKey + row) * stride),
        b.getI8Type(), byte);
    for (int64_t first = 0; first < rows; first += step) {
      for (int64_t more = 0; more < countChunks() * kChunkBytes;
           more += kPanelBytes) {
        Bool isUsed = row < rows - first;
        emitIf(b, isUsed & (byte < countChunks() * kChunkBytes - more), [&] {
          Value to = locate(row + first % 8, byte, first - first % 8, more);
          Value chunk = hardware.advance(from, b.getI8Type(), more);
          context->instructions.copyAsync(
              to, chunk, byte < width * getStorageBytes(element) - more);
        });
      }
      from = hardware.advance(from, element, stride * step);
    }
    return Values();
  };
  emitEither(b, firstKey < begin, fillRagged, fillWhole);
}
