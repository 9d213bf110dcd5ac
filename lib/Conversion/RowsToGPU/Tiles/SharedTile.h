// A tile of queries, keys or values in shared memory.
//
// It is cut into panels of 128 bytes per row, one after the other. In a
// swizzled tile, the 16-byte chunk `c` of row `r` lies at place `c ^ (r % 8)`
// of its panel, so that a column of chunks touches every bank once. This is the
// layout that the copy engine writes and that `wgmma` reads.

#ifndef SOFTMAX_LIB_CONVERSION_ROWSTOGPU_TILES_SHAREDTILE_H
#define SOFTMAX_LIB_CONVERSION_ROWSTOGPU_TILES_SHAREDTILE_H

#include "TileContext.h"

namespace mlir::softmax {

class SharedTile {
public:
  /// `rows` rows of input number `input` along `sideDim`, from `start` on.
  SharedTile(TileContext &context, Value start, unsigned input,
             unsigned sideDim, int64_t rows, int64_t width,
             bool isSwizzled = true);
  /// One that threads write, and that is not filled.
  SharedTile(TileContext &context, Value start, Type element, int64_t rows,
             int64_t width)
      : context(&context), start(start), rows(rows), width(width),
        element(element) {}

  /// The same tile, some bytes further.
  SharedTile after(const Int &bytes) const;
  int64_t countBytes() const { return countTileBytes(rows, width, element); }
  Type getElement() const { return element; }
  int64_t getRows() const { return rows; }
  int64_t getWidth() const { return width; }
  /// With the padding to whole steps of a product.
  int64_t getPaddedWidth() const {
    return llvm::divideCeilSigned(width, 16) * 16;
  }
  Value getStart() const { return start; }
  /// How far `start` is from the launch's shared memory.
  Int getOffset() const;
  Value getEnd() const { return after(countBytes()).start; }

  /// Byte `byte + moreBytes` of row `row + moreRows`. The constants stay apart
  /// so that accesses share their arithmetic: `moreRows` must be a multiple of
  /// 8, and `moreBytes` must not carry `byte` into the next panel.
  Value locate(const Int &row, const Int &byte, int64_t moreRows = 0,
               int64_t moreBytes = 0) const;

  /// Where a row starts in global memory, and whether it is read or is zeros.
  /// Either way it must be safe to read.
  using Source = function_ref<std::pair<Value, Bool>(const Int &row)>;
  /// The whole block starts to fill it. Rows are padded with zeros to 32 bytes.
  void fill(Source source) const { fill(source, width); }
  /// The same, with zeros after the first `length` elements of each row.
  void fill(Source source, const Int &length) const;
  /// The same for the places along `dim` from `firstKey` on. Those before
  /// `begin` are zeros. `origin` is place 0.
  void fillKeys(Value origin, unsigned dim, const Int &firstKey,
                const Int &begin) const;

private:
  Value gatherChunk(Value row, const Int &chunk, const Bool &isRead,
                    const Int &length) const;
  int64_t countChunks() const;

  TileContext *context;
  Value start;
  /// The start before any `after`, and their bytes.
  Value base = start;
  Int shift = 0;
  unsigned input = 0, sideDim = 0;
  int64_t rows, width;
  Type element;
  bool isSwizzled = true;
};

} // namespace mlir::softmax

#endif // SOFTMAX_LIB_CONVERSION_ROWSTOGPU_TILES_SHAREDTILE_H
