// The one emitter of reductions: for a chunk, a stream of chunks, and the merge
// of partial states. It serves lanes, warps, blocks, clusters, grids and the
// CPU.

#ifndef SOFTMAX_LIB_CONVERSION_COMMON_MERGE_H
#define SOFTMAX_LIB_CONVERSION_COMMON_MERGE_H

#include "Evaluator.h"
#include "softmax/Analysis/Sweeps.h"
#include "softmax/Support/Float.h"
#include "softmax/Support/Int.h"

namespace mlir::softmax {

/// A sweep's reductions over a part of a row. Each sum is relative to the pivot
/// of its maximum.
struct Partial {
  Values maxima, sums;

  Values flatten() const {
    return to_vector(llvm::concat<const Value>(maxima, sums));
  }
};

/// Elements that one evaluator covers. They count only where `valid` holds.
/// Elsewhere, floating-point inputs must read as -inf.
struct Tile {
  Evaluator *evaluator;
  Bool valid;
};

using Combiner = function_ref<Value(Value, Value)>;
/// Combines values with those of the other threads that share the rows, and
/// gives each of them the result. Null where a thread works alone.
using Peers = std::function<Values(Values, Combiner)>;

class Merger {
public:
  /// Each value of a state has one lane for each of `rows` rows.
  Merger(ImplicitLocOpBuilder &b, const Sweep &sweep, int64_t rows)
      : b(b), f(b), sweep(sweep), rows(rows) {}

  /// The state of no elements.
  Partial getIdentity() const;
  Partial unflatten(ValueRange values) const;

  /// The state of tiles that are all at hand. `kept` receives each
  /// `exp(score - pivot)` that went into it, by maximum and by tile.
  Partial reduce(ArrayRef<Tile> tiles, const Peers &peers = nullptr,
                 SmallVector<Values> *kept = nullptr) const;

  /// Moves all parts to the largest pivot, and adds them.
  Partial merge(ArrayRef<Partial> parts, const Peers &peers = nullptr) const;

  /// A stream of chunks: a loop carries what `begin` gives through `step`.
  Values begin() const;
  Values step(ValueRange carried, ArrayRef<Tile> tiles) const;
  Partial finish(ValueRange carried) const;

  /// Gives the reductions' results, from the state of the whole row.
  void bind(const Partial &whole, Evaluator &row) const;

private:
  struct Stream;
  Stream unpack(ValueRange carried) const;
  Values getPivots(ValueRange maxima) const;
  Values emitMaxima(ArrayRef<Tile> tiles) const;
  Values emitSums(ArrayRef<Tile> tiles, ValueRange pivots,
                  SmallVector<Values> *kept) const;
  Values move(Values sums, ValueRange from, ValueRange to) const;

  ImplicitLocOpBuilder &b;
  FloatBuilder f;
  const Sweep &sweep;
  int64_t rows;
};

} // namespace mlir::softmax

#endif // SOFTMAX_LIB_CONVERSION_COMMON_MERGE_H
