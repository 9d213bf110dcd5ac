// A tile of queries, keys or values in shared memory.
//
// It is cut into panels of 128 bytes per row, one after the other. In a
// swizzled tile, the 16-byte chunk `c` of row `r` lies at place `c ^ (r % 8)`
// of its panel, so that a column of chunks touches every bank once. This is the
// layout that the copy engine writes and that `wgmma` reads.

#ifndef SOFTMAX_LIB_CONVERSION_ROWSTOGPU_ATTENTION_SHAREDTILE_H
#define SOFTMAX_LIB_CONVERSION_ROWSTOGPU_ATTENTION_SHAREDTILE_H

#include "Context.h"

namespace mlir::softmax {

class SharedTile {
public:
  /// `rows` rows of input number `input`, from `start` on.
  SharedTile(AttentionContext &context, Value start, unsigned input,
             int64_t rows);

  /// The same tile, some bytes further.
  SharedTile after(const Int &bytes) const;
  int64_t countBytes() const { return countTileBytes(rows, width, element); }
  Type getElement() const { return element; }
  Value getStart() const { return start; }

  /// Byte `byte + moreBytes` of row `row + moreRows`. The constants stay apart
  /// so that accesses share their arithmetic: `moreRows` must be a multiple of
  /// 8, and `moreBytes` must not carry `byte` into the next panel.
  Value locate(const Int &row, const Int &byte, int64_t moreRows = 0,
               int64_t moreBytes = 0) const;

  /// Where a row starts in global memory, and whether it is read or is zeros.
  /// Either way it must be safe to read.
  using Source = function_ref<std::pair<Value, Bool>(const Int &row)>;
  /// The whole block starts to fill it. Rows are padded with zeros to 32 bytes.
  void fill(Source source) const;
  /// The same for the keys or values from `firstKey` on. Those before `begin`
  /// are zeros. `origin` is key 0.
  void fillKeys(Value origin, const Int &firstKey, const Int &begin) const;

private:
  Value gatherChunk(Value row, const Int &chunk, const Bool &isRead) const;
  int64_t countChunks() const;

  AttentionContext *context;
  Value start;
  unsigned input;
  int64_t rows, width;
  Type element;
  bool isSwizzled;
};

/// The queries, and then stages that each hold a tile of keys and of values.
struct SharedTiles {
  explicit SharedTiles(AttentionContext &context);

  SharedTile getKeys(const Int &stage) const;
  SharedTile getValues(const Int &stage) const;

  SharedTile queries, keys, values;
};

} // namespace mlir::softmax

#endif // SOFTMAX_LIB_CONVERSION_ROWSTOGPU_ATTENTION_SHAREDTILE_H
