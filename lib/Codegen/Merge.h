// The one emitter of reductions: for a chunk, a stream of chunks, and the merge
// of partial states. It serves lanes, warps, blocks, clusters, grids and the
// CPU.

#ifndef SOFTMAX_LIB_CODEGEN_MERGE_H
#define SOFTMAX_LIB_CODEGEN_MERGE_H

#include "Ranking.h"
#include "Surveyor.h"
#include "softmax/Analysis/Sweeps.h"

namespace mlir::softmax {

using Combiner = function_ref<Value(Value, Value)>;

/// Combines the halves of a vector until `lanes` are left.
Value foldLanes(ImplicitLocOpBuilder &b, Value value, int64_t lanes,
                Combiner combine);

/// Kahan's summation, which keeps the error independent of the number of terms.
/// Gives the new sum and its new rounding error.
std::pair<Value, Value> addCompensated(const FloatBuilder &f, Value sum,
                                       Value excess, Value term);

/// `rate * log2(e)`, if that is a constant of ordinary size. No rate is 1.
std::optional<double> findExponentSlope(Value rate);
/// The most that a pivot times that slope may be, where it is rounded.
constexpr double kMostFoldedExponent = 1024;

/// A sweep's reductions over a part of a row. Each sum is relative to the
/// pivots of its maxima. `keys` holds the list of each ranking in turn, and
/// then the state of each survey.
struct Partial {
  Values maxima, sums, keys;

  Values flatten() const {
    return to_vector(llvm::concat<const Value>(maxima, sums, keys));
  }
};

class Merger {
public:
  /// Emits what this thread adds to a gather: its result in one thread of the
  /// row, and 0 in the others. Since the result then travels as a sum does, no
  /// thread can overwrite the element before it has been read.
  using Gather = function_ref<Value(const Sweep::Sum &)>;

  /// `row` evaluates what is the same along the row. Each value of a state has
  /// its lanes, one per row.
  Merger(ImplicitLocOpBuilder &b, const Sweep &sweep, Evaluator &row,
         Gather gather);

  /// The state of no elements.
  Partial getIdentity() const;
  Partial unflatten(ValueRange values) const;

  /// The state of slices that are all at hand. `kept` receives each
  /// exponential that went into it, by maximum and by slice.
  Partial reduce(ArrayRef<RegisterSlice> slices, const Peers &peers,
                 SmallVector<Values> *kept) const;

  /// Moves all parts to the largest pivot, and adds them.
  Partial merge(ArrayRef<Partial> parts, const Peers &peers = {}) const;

  /// A stream of chunks: a loop carries what `begin` gives through `step`.
  Values begin() const;
  /// How many values that is, without rankings.
  static size_t countCarried(const Sweep &sweep) {
    return 2 * (sweep.maxima.size() + sweep.sums.size());
  }
  Values step(ValueRange carried, ArrayRef<RegisterSlice> slices,
              const Peers &peers = {}) const;
  /// A step for a chunk that is reduced elsewhere, in a sweep with no rankings.
  /// `tops` are its maxima, and `getSums` gives its sums at the pivots asked.
  Values advance(ValueRange carried, ValueRange tops,
                 function_ref<Values(ValueRange pivots)> getSums) const;
  /// The same with the pivots where they are, however far the chunk exceeds
  /// them.
  Values accumulate(ValueRange carried, ValueRange tops, ValueRange sums) const;
  /// Gives each of `peers` the maxima of all.
  Values shareMaxima(ValueRange carried, const Peers &peers) const;
  /// A step for a chunk whose state is at hand.
  Values absorb(ValueRange carried, const Partial &part) const;
  Partial finish(ValueRange carried) const;
  Values getStreamMaxima(ValueRange carried) const;
  Values getStreamSums(ValueRange carried) const;
  /// What the sums of a stream are relative to.
  Values getStreamPivots(ValueRange carried) const;

  /// What moves a sum from one value of pivot number `pivot` to another.
  Value emitFactor(unsigned pivot, Value from, Value to) const;
  /// The maxima of `slices`, over all of `peers`.
  Values emitMaxima(ArrayRef<RegisterSlice> slices,
                    const Peers &peers = {}) const;

  /// The sums of `slices` at `pivots`, with 0 for a gather. Given `power`, each
  /// exponential is multiplied by 2 to that, in the instruction that scales its
  /// argument.
  Values emitSums(ArrayRef<RegisterSlice> slices, ValueRange pivots,
                  SmallVector<Values> *kept, Value power = nullptr) const;

  /// Gives the reductions' results, from the state of the whole row.
  void bind(const Partial &whole) const;

private:
  struct Stream;
  Stream unpack(ValueRange carried) const;
  Values getPivots(ValueRange maxima) const;
  Values getList(ValueRange keys, size_t ranking) const;
  Values getSurveyed(ValueRange keys, size_t survey) const;

  Value emitExponential(Value shifted, Value rate, Value power) const;
  Value emitTerm(const Sweep::Sum &sum, const RegisterSlice &slice,
                 ValueRange shifted, Value exponential) const;
  Values withGathers(Values sums) const;
  Values rescale(Values sums, ValueRange from, ValueRange to) const;
  Values correct(Values sums, ValueRange rescaled, ValueRange from,
                 ValueRange to) const;
  Values move(const Values &sums, ValueRange from, ValueRange to) const;
  Values mergeKeys(ArrayRef<Partial> parts, const Peers &peers) const;
  Values admit(ValueRange keys, ArrayRef<RegisterSlice> slices,
               const Peers &peers) const;

  ImplicitLocOpBuilder &b;
  FloatBuilder f;
  const Sweep &sweep;
  Evaluator &row;
  int64_t rows;
  /// By maximum and by sum; null where there is no rate, or no gather.
  Values rates, gathered;
  SmallVector<Ranking, 1> rankings;
  SmallVector<Surveyor, 1> surveys;
};

} // namespace mlir::softmax

#endif // SOFTMAX_LIB_CODEGEN_MERGE_H
