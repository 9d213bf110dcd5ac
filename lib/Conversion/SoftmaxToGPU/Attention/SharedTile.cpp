#include "SharedTile.h"

using namespace mlir;
using namespace mlir::softmax;

constexpr int64_t kChunkBytes = kMaxAccessBytes, kPaddingBytes = 32;

SharedTile::SharedTile(AttentionContext &context, Value start, unsigned input,
                       int64_t rows)
    : context(&context), start(start), input(input), rows(rows),
      element(context.attention.buffers[input].element) {
  const Contraction &parts = context.attention.parts;
  width = input == parts.value ? parts.features : parts.depth;
  // The lanes of the plain engine read along a row of values, not down it.
  isSwizzled = context.tiles.engine != Engine::Fma || input != parts.value;
}

SharedTile SharedTile::after(const Int &bytes) const {
  SharedTile moved = *this;
  moved.start = context->hardware.advance(start, context->b.getI8Type(), bytes);
  return moved;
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

/// For any strides and addresses.
void SharedTile::fillElements(Source source) const {
  Hardware &hardware = context->hardware;
  const Contraction &parts = context->attention.parts;
  const Buffer &buffer = context->attention.buffers[input];
  Int stride =
      buffer.strides[input == parts.value ? parts.featureDim : parts.depthDim];
  int64_t padded = countChunks() * kChunkBytes / buffer.getBytes();
  emitFor(context->b, context->thread, rows * padded,
          context->tiles.countThreads(), [&](const Int &number) {
            Int row = number / padded, column = number % padded;
            auto [from, isRead] = source(row);
            Value zero = context->f.constant(element, 0);
            auto read = [&, from = from]() -> Values {
              return {hardware.load(
                  hardware.advance(from, element, column * stride), element)};
            };
            Value value = emitIfElse(context->b, isRead & (column < width),
                                     read, zero)[0];
            hardware.store(locate(row, column * buffer.getBytes()), value);
          });
}

void SharedTile::fill(Source source) const {
  if (!context->tiles.aligned)
    return fillElements(source);
  int64_t chunks = countChunks();
  emitFor(context->b, context->thread, rows * chunks,
          context->tiles.countThreads(), [&](const Int &number) {
            Int row = number / chunks, byte = number % chunks * kChunkBytes;
            auto [from, isRead] = source(row);
            Value chunk =
                context->hardware.advance(from, context->b.getI8Type(), byte);
            Bool isInside = byte < width * getStorageBytes(element);
            context->instructions.copyAsync(locate(row, byte), chunk,
                                            isRead & isInside);
          });
}

void SharedTile::fillKeys(Value origin, const Int &firstKey,
                          const Int &begin) const {
  ImplicitLocOpBuilder &b = context->b;
  Hardware &hardware = context->hardware;
  Int stride = context->attention.buffers[input]
                   .strides[context->attention.parts.keyDim];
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

SharedTiles::SharedTiles(AttentionContext &context)
    : queries(context, context.hardware.getLaunchedShared(),
              context.attention.parts.query, context.tiles.queries),
      keys(context, queries.after(queries.countBytes()).getStart(),
           context.attention.parts.key, context.tiles.keys),
      values(context, keys.after(keys.countBytes()).getStart(),
             context.attention.parts.value, context.tiles.keys) {}

SharedTile SharedTiles::getKeys(const Int &stage) const {
  return keys.after(stage * (keys.countBytes() + values.countBytes()));
}

SharedTile SharedTiles::getValues(const Int &stage) const {
  return values.after(stage * (keys.countBytes() + values.countBytes()));
}
