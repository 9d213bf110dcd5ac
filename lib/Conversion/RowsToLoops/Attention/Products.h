// The two matrix products of a tile of queries and a tile of keys.

#ifndef SOFTMAX_LIB_CONVERSION_ROWSTOLOOPS_ATTENTION_PRODUCTS_H
#define SOFTMAX_LIB_CONVERSION_ROWSTOLOOPS_ATTENTION_PRODUCTS_H

#include "Queries.h"

namespace mlir::softmax {

constexpr int64_t kTileKeys = 64;

/// From 1 to `kTileKeys` keys.
struct KeyTile {
  Int first, count;
};

/// Adds up what `add` adds for each number below `count`. Each `block` of terms
/// starts from `zeros`, which bounds the rounding error.
Values sumInBlocks(ImplicitLocOpBuilder &b, const Int &count, int64_t block,
                   ValueRange zeros, function_ref<Values(Int, ValueRange)> add);

/// Sums of values, by feature, and the rounding error of each so far.
struct ValueSums {
  Lines sums, excess;
};

/// Operands and results have a lane for each query, but for keys and values: of
/// those, one element is repeated for all queries. Where the queries do not
/// fill a vector, it holds them for a *run* of neighbouring elements.
class Products {
public:
  /// Emits a copy of the queries.
  explicit Products(const Queries &queries);

  /// The dot products, by key.
  Lines emitDots(const KeyTile &tile) const;

  ValueSums beginSums(Type type) const;
  /// `sums = sums * factor + weights . values`, where null stands for 1.
  void accumulate(const ValueSums &sums, Value factor, const Lines &weights,
                  const KeyTile &tile) const;

private:
  /// What stays in registers: `lanes` queries from `lane` on, times `height`
  /// keys or runs of features.
  struct Block {
    Int lane;
    int64_t lanes, height;
  };

  void forEachBlock(Type type, function_ref<void(const Block &)> body) const;
  int64_t getRun(int64_t length) const;
  void copy(const Lines &from, const Lines &to, const Int &count) const;
  Lines convert(const Lines &lines, const Int &count, Type type) const;
  Lines stage(unsigned operand, unsigned dim, const KeyTile &tile,
              Type type) const;
  void accumulate(const ValueSums &sums, const std::optional<Lines> &factors,
                  const Lines &weights, const Lines &values, const Int &keys,
                  const Block &block, const Int &feature) const;

  const Queries &queries;
  const Contraction &parts;
  ImplicitLocOpBuilder &b;
  FloatBuilder f;
  Cpu cpu;
  int64_t lanes;
  /// By depth, in the type of the dot product.
  Lines transposed;
};

} // namespace mlir::softmax

#endif // SOFTMAX_LIB_CONVERSION_ROWSTOLOOPS_ATTENTION_PRODUCTS_H
