// Copies between any layout and the buffers that vector loops work on.

#include "softmax/Runtime/Abi.h"

#include <cstring>

namespace {

/// A matrix with strides in bytes.
template <typename Byte>
struct Matrix {
  Byte *at(int64_t column, int64_t row) const {
    return data + column * columnStride + row * rowStride;
  }
  Matrix transposed() const { return {data, rowStride, columnStride}; }

  Byte *data;
  int64_t columnStride, rowStride;
};
using Source = Matrix<const char>;
using Target = Matrix<char>;

} // namespace

template <typename T>
static void copyEach(Target to, Source from, int64_t firstColumn,
                     int64_t columns, int64_t firstRow, int64_t rows) {
  for (int64_t row = firstRow; row < rows; ++row)
    for (int64_t column = firstColumn; column < columns; ++column)
      std::memcpy(to.at(column, row), from.at(column, row), sizeof(T));
}

/// Moves 4 x 4 elements from contiguous rows to contiguous columns.
template <typename T>
static void transposeFour(Target to, Source from) {
  using Four __attribute__((vector_size(4 * sizeof(T)))) = T;
  Four rows[4];
  for (int row = 0; row < 4; ++row)
    std::memcpy(&rows[row], from.at(0, row), sizeof(Four));
  Four low[] = {__builtin_shufflevector(rows[0], rows[1], 0, 4, 1, 5),
                __builtin_shufflevector(rows[0], rows[1], 2, 6, 3, 7)};
  Four high[] = {__builtin_shufflevector(rows[2], rows[3], 0, 4, 1, 5),
                 __builtin_shufflevector(rows[2], rows[3], 2, 6, 3, 7)};
  for (int half = 0; half < 2; ++half) {
    Four even = __builtin_shufflevector(low[half], high[half], 0, 1, 4, 5);
    Four odd = __builtin_shufflevector(low[half], high[half], 2, 3, 6, 7);
    std::memcpy(to.at(2 * half, 0), &even, sizeof(Four));
    std::memcpy(to.at(2 * half + 1, 0), &odd, sizeof(Four));
  }
}

template <typename T>
static void copy(Target to, Source from, int64_t columns, int64_t rows) {
  constexpr int64_t kBytes = sizeof(T);
  if (to.columnStride == kBytes && from.rowStride == kBytes && rows > 1 &&
      to.rowStride != kBytes)
    return copy<T>(to.transposed(), from.transposed(), rows, columns);
  int64_t doneColumns = 0, doneRows = 0;
  if (from.columnStride == kBytes && to.rowStride == kBytes) {
    doneColumns = columns / 4 * 4;
    doneRows = rows / 4 * 4;
  }
  for (int64_t row = 0; row < doneRows; row += 4)
    for (int64_t column = 0; column < doneColumns; column += 4)
      transposeFour<T>({to.at(column, row), to.columnStride, kBytes},
                       {from.at(column, row), kBytes, from.rowStride});
  copyEach<T>(to.transposed(), from.transposed(), 0, doneRows, doneColumns,
              columns);
  copyEach<T>(to, from, 0, columns, doneRows, rows);
}

static void copy(Target to, Source from, int64_t bytes, int64_t columns,
                 int64_t rows) {
  if (bytes == 4)
    copy<uint32_t>(to, from, columns, rows);
  else if (bytes == 2)
    copy<uint16_t>(to, from, columns, rows);
  else if (bytes == 8)
    copy<uint64_t>(to, from, columns, rows);
  else
    copy<uint8_t>(to, from, columns, rows);
}

void softmaxRtPack(char *buffer, int64_t pitch, const char *data, int64_t bytes,
                   int64_t columns, int64_t columnStride, int64_t rows,
                   int64_t rowStride) {
  Target to{buffer, pitch * bytes, bytes};
  Source from{data, columnStride, rowStride};
  copy(to, from, bytes, columns, rows);
  if (rows < pitch)
    copy({to.at(0, rows), to.columnStride, bytes},
         {from.at(0, rows - 1), columnStride, 0}, bytes, columns, pitch - rows);
  if (pitch == 1 && columns < kSoftmaxRtLanes)
    copy({to.at(columns, 0), bytes, 0}, {from.at(columns - 1, 0), 0, 0}, bytes,
         kSoftmaxRtLanes - columns, 1);
}

void softmaxRtUnpack(const char *buffer, int64_t pitch, char *data,
                     int64_t bytes, int64_t columns, int64_t columnStride,
                     int64_t rows, int64_t rowStride) {
  copy({data, columnStride, rowStride}, {buffer, pitch * bytes, bytes}, bytes,
       columns, rows);
}
