// One query as one thread sees it: its values per row, its scores, and its
// results.

#ifndef SOFTMAX_LIB_CONVERSION_ROWSTOGPU_ATTENTION_QUERY_H
#define SOFTMAX_LIB_CONVERSION_ROWSTOGPU_ATTENTION_QUERY_H

#include "../../../Codegen/Merge.h"
#include "../Tiles/Reach.h"
#include "Context.h"

namespace mlir::softmax {

class Query {
public:
  /// The query at `place` in `work`. Threads past the last query repeat it,
  /// since they must take part in shuffles and barriers, but store nothing.
  Query(AttentionContext &context, const Work &work, const Int &place,
        Places features = {});
  Query(const Query &) = delete;

  /// Evaluates the body for key `first + offset`, where the dot product is
  /// `score`. The values count as 1, and the walk's limits as kept. Unless it
  /// `isInside` the row, the key may be negative.
  Evaluator atKey(const Walk &walk, const Int &first, int64_t offset,
                  Value score, bool isInside);

  /// Gives the sum of values its result, for each of the thread's features.
  void bindProduct(const Walk &walk, ValueRange sums);
  /// Tells that these are `sums` times `factor`. A result that is a multiple of
  /// them then takes one product for each feature.
  void factorProduct(const Walk &walk, ValueRange sums, Value factor);
  /// Of the threads that share a query, the one with feature 0 stores what is
  /// per row.
  void store(const Bool &stores = true);

  /// Its number among the queries of all groups.
  Int getFlatNumber() const { return flatNumber; }
  const Bool &doesExist() const { return exists; }
  Evaluator &getRow() { return row; }

private:
  Value emitRowLeaf(Value value, int64_t feature);
  Value convertPosition(arith::SIToFPOp convert, const Int &first,
                        int64_t offset);
  Values emitFeatures(Value value);
  Value getPointer(unsigned operand, unsigned dim, const Int &coordinate);

  AttentionContext &context;
  const Attention &attention;
  Places features;
  Bool exists;
  Int flatNumber;
  Position position;
  Evaluator row;
  struct {
    ArrayRef<Value> results;
    Values sums;
    Value factor;
  } factored;
};

/// What the queries of `work` see. A whole warp must call this.
Reach findReach(AttentionContext &context, const Work &work, const Walk &walk);

} // namespace mlir::softmax

#endif // SOFTMAX_LIB_CONVERSION_ROWSTOGPU_ATTENTION_QUERY_H
