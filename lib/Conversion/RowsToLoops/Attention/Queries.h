// The queries of a task, one in each lane: their inputs and their results.

#ifndef SOFTMAX_LIB_CONVERSION_ROWSTOLOOPS_ATTENTION_QUERIES_H
#define SOFTMAX_LIB_CONVERSION_ROWSTOLOOPS_ATTENTION_QUERIES_H

#include "../../../Codegen/KeyRange.h"
#include "../Nest.h"

namespace mlir::softmax {

/// Lanes run along a dimension that keys and values do not span.
struct Spread {
  std::optional<unsigned> dim;
  int64_t lanes = 1;
};

/// Lines of `length` contiguous elements, `stride` bytes apart.
struct Lines {
  /// On the thread's stack, with no gaps.
  static Lines allocate(const Cpu &cpu, Type element, int64_t count,
                        int64_t length);

  Int locate(const Int &line, const Int &place = 0) const;
  Value load(ImplicitLocOpBuilder &b, const Int &line) const {
    return load(b, line, 0, length);
  }
  Value load(ImplicitLocOpBuilder &b, const Int &line, const Int &place,
             int64_t lanes) const;
  void store(ImplicitLocOpBuilder &b, Value value, const Int &line,
             const Int &place = 0) const;

  Type element;
  Int address, stride;
  int64_t length;
};

/// A finished sum of values: `sums` by feature, times `factor` unless null.
struct Total {
  ArrayRef<Value> results;
  Lines sums;
  Value factor;
};

/// Lanes that are left over repeat the last query, so each holds real data.
class Queries {
public:
  /// `origin` is the position of the first query, and of key 0 along `keyDim`.
  Queries(const Nest &nest, unsigned keyDim, const Spread &spread,
          Position origin);
  Queries(const Queries &) = delete;

  /// The elements of `operand` at `columns` places along `dim`, from `first`
  /// on. It has a row for each query.
  Patch getPatch(unsigned operand, unsigned dim, const Int &first,
                 const Int &columns) const;
  /// A copy of `patch` with a line for each column, and a lane for each query.
  Lines transpose(const Patch &patch) const;
  /// The same, but in place and with one lane if all queries share `patch`.
  Lines read(const Patch &patch) const;

  /// The keys that count for any of the queries.
  KeyRange findRange(ArrayRef<Limit> limits) const;
  /// Stores `count` places of these outputs along `dim`, from `first` on.
  void store(ArrayRef<Total> totals, ArrayRef<unsigned> outputs, unsigned dim,
             const Int &first, const Int &count);

  const Nest &nest;
  const unsigned keyDim;
  const Spread spread;
  /// Evaluates what is the same for all keys and all features.
  Evaluator row;

  /// An input, an index or a size at the origin. Null for any other value.
  Value emitLeaf(Value value) const;

private:
  ImplicitLocOpBuilder &b;
  Cpu cpu;
  Position origin;
  Int count = 1;
};

} // namespace mlir::softmax

#endif // SOFTMAX_LIB_CONVERSION_ROWSTOLOOPS_ATTENTION_QUERIES_H
