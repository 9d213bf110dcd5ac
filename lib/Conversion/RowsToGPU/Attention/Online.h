// The softmax of one walk, between its two products: scores go in, and weights
// for the values come out. The row generator's merge keeps the state.

#ifndef SOFTMAX_LIB_CONVERSION_ROWSTOGPU_ATTENTION_ONLINE_H
#define SOFTMAX_LIB_CONVERSION_ROWSTOGPU_ATTENTION_ONLINE_H

#include "../Tiles/SpilledSums.h"
#include "Query.h"
#include <deque>

namespace mlir::softmax {

/// The queries that a thread holds of `work`.
std::deque<Query> holdQueries(AttentionContext &context, const Work &work,
                              const Fragment &fragment);

/// All lanes of a warp must reach each call.
class Online {
public:
  /// One that ends the walk of another must have the same `spills`.
  Online(AttentionContext &context, const Walk &walk, const Fragment &fragment,
         std::deque<Query> &queries, const SpilledSums *spills = nullptr);
  static SpilledSums planSpills(AttentionContext &context,
                                const Fragment &fragment);

  struct Step {
    Values state;
    Grid weights;
  };

  /// What a loop over tiles carries, beside the sums of values.
  Values begin();
  Grid emitMaskedScores(const Grid &scores, const Int &firstKey,
                        ArrayRef<SharedTile> patches = {});
  /// `onPivots` gets a state with the next pivots, before any exponential.
  Step step(ValueRange state, const Grid &scores, const Grid &masked,
            const Int &firstKey,
            function_ref<void(ValueRange)> onPivots = nullptr);
  /// Whether `guess` may stand in for `step`.
  bool canGuess() const;
  /// Whether guesses leave the maxima behind too.
  bool skipsMaxima() const;
  /// A step that leaves the pivots where they are, and so need not wait for the
  /// maxima. It counts only if it `holds` in the whole warp.
  Step guess(ValueRange state, const Grid &scores, const Grid &masked,
             const Int &firstKey, const Int &tile, Bool &holds);
  /// Moves sums of values from the pivots of one state to those of the next,
  /// before the products of `tile` join them.
  Grid follow(const Grid &sums, ValueRange state, ValueRange next,
              const Int &tile);

  /// The state of each query after `count` tiles, with `sums` moved to its
  /// pivot.
  SmallVector<Partial> finish(ValueRange state, Grid &sums, const Int &count);
  /// Gives the reductions' results, from the state of the whole row.
  void bind(ArrayRef<Partial> states, const Grid &sums);

private:
  struct Chunk;
  void fill(Chunk &chunk, size_t query, const Values &scores,
            const Values &masked, const Int &firstKey);
  Values weigh(size_t query, const Chunk &chunk, ArrayRef<Values> exponentials);
  Value isFar(Value pivot, double slope) const;
  Value getOffset(Value pivot, double slope) const;
  Bool counts(size_t query, const Int &firstKey, size_t key) const;
  Values getPivots(ValueRange state) const;
  Value estimateMaximum(size_t query, ValueRange state) const;
  Value emitPower();
  std::optional<double> findSlope() const;
  Values foldPivots(std::deque<Chunk> &chunks, ValueRange pivots, double slope);
  Grid scale(Grid sums, ValueRange from, ValueRange to);

  AttentionContext &context;
  const Walk &walk;
  const Fragment &fragment;
  std::deque<Query> &queries;
  /// By query.
  SmallVector<KeyRange> ranges;
  std::deque<Merger> mergers;
  /// Of the warp's queries.
  Reach reach;
  /// The logarithm to base 2 of the walk's headroom, where the exponentials
  /// carry that. The state's sums then do too, until `finish`.
  Value power;
  /// For a walk that sums values.
  std::optional<SpilledSums> spilled;
};

} // namespace mlir::softmax

#endif // SOFTMAX_LIB_CONVERSION_ROWSTOGPU_ATTENTION_ONLINE_H
