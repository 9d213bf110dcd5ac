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

/// A subnormal weight would make each of its products a hundred times slower.
Value flushWeight(const FloatBuilder &f, Value weight, bool mayBeNegative);

/// Sums of values, by feature, and the rounding error of each so far.
struct ValueSums {
  Lines sums, excess;
};

/// Operands and results have a lane for each query, but for keys and values: of
/// those, one element is repeated for all queries. Where the queries do not
/// fill a vector, it holds them for a *run* of neighbouring elements.
class Products {
public:
  explicit Products(const Queries &queries)
      : queries(queries), b(queries.nest.b), f(b), cpu(b),
        lanes(queries.spread.lanes) {}

  /// A copy of an input that spans the queries, by place along `dim`.
  Lines transpose(unsigned operand, unsigned dim, Type type) const;
  /// An input that spans the keys, by key.
  Lines stage(unsigned operand, unsigned dim, const KeyTile &tile, Type type,
              bool isValues) const;

  /// The dot products, by key.
  Lines emitDots(const Lines &transposed, const Lines &keys,
                 const Int &count) const;

  ValueSums beginSums(Type type, int64_t features) const;
  /// `sums = sums * factor + weights . values`, where null stands for 1.
  void accumulate(const ValueSums &sums, Value factor, const Lines &weights,
                  const Lines &values, const Int &count) const;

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
  void accumulate(const ValueSums &sums, const std::optional<Lines> &factors,
                  const Lines &weights, const Lines &values, const Int &keys,
                  const Block &block, const Int &feature) const;

  const Queries &queries;
  ImplicitLocOpBuilder &b;
  FloatBuilder f;
  Cpu cpu;
  int64_t lanes;
};

} // namespace mlir::softmax

#endif // SOFTMAX_LIB_CONVERSION_ROWSTOLOOPS_ATTENTION_PRODUCTS_H
