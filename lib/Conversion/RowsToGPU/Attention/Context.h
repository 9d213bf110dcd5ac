// What all parts of the attention generator know while they emit one kernel.
//
// A *group* is the queries that share their keys and values. A block takes a
// tile of one group's queries, and walks along the keys a tile at a time.

#ifndef SOFTMAX_LIB_CONVERSION_ROWSTOGPU_ATTENTION_CONTEXT_H
#define SOFTMAX_LIB_CONVERSION_ROWSTOGPU_ATTENTION_CONTEXT_H

#include "../../../Codegen/RegisterSlice.h"
#include "../Problem.h"
#include "Instructions.h"
#include "softmax/Analysis/Walks.h"
#include "softmax/Dialect/TileSchedule.h"
#include "softmax/Support/Float.h"

namespace mlir::softmax {

/// What host code knows of a program that contracts.
struct Attention : Problem {
  Attention(ImplicitLocOpBuilder &b, RowsOp op);

  Contraction parts;
  SmallVector<Walk, 0> walks;
  Int keys;
};

/// Host values that say how a schedule divides the work.
struct Partition {
  Partition(const Attention &attention, const TileSchedule &tiles);

  /// The position of query number `query` of `group`.
  Position locate(const Domain &domain, const Int &group,
                  const Int &query) const;

  TileSchedule tiles;
  /// The row dimensions that number the groups, and a group's queries.
  SmallVector<unsigned> groupDims, queryDims;
  Int groups = 1, queries = 1;
  /// The tiles of queries in a group, and in all groups.
  Int groupTiles, allTiles;
  /// How many blocks share the keys of a tile of queries.
  Int splits = 1;
  /// Where these leave their partial states.
  Value states;
};

/// A tile of queries.
struct Work {
  Int group, firstQuery;
};

struct AttentionContext {
  AttentionContext(ImplicitLocOpBuilder &b, gpu::GPUFuncOp kernel,
                   const Attention &attention, const Partition &partition,
                   int64_t threads);

  /// The element of `operand` at `position`.
  Value getPointer(unsigned operand, const Position &position);
  Int getBlock(const Int &blocks) const;
  /// `count` neighbouring lanes, a power of two.
  Peers getLanes(const Int &count);

  ImplicitLocOpBuilder &b;
  FloatBuilder f;
  Hardware hardware;
  Instructions instructions;
  const Attention &attention;
  const Partition &partition;
  const TileSchedule &tiles;
  Int thread, lane;
  /// The first element of each operand.
  Values bases;
};

/// Numbers for each of a thread's queries.
using Grid = SmallVector<Values>;

Values flatten(const Grid &grid);
/// Cuts `values` into `rows` of equal length.
Grid toGrid(ValueRange values, size_t rows);

/// Places along a dimension: `first` plus each of `offsets`.
struct Places {
  Int first;
  SmallVector<int64_t> offsets;

  /// `count` places in runs of `run` neighbours, which start `step` apart.
  static Places inRuns(const Int &first, int64_t count, int64_t run,
                       int64_t step);
  Int operator[](size_t number) const { return first + offsets[number]; }
  size_t size() const { return offsets.size(); }
};

/// What one thread holds of a block's tiles: the scores of its queries for its
/// keys, and their sums for its features. `peers` lanes share each query.
struct Fragment {
  Places queries, keys, features;
  int64_t peers;
};

} // namespace mlir::softmax

#endif // SOFTMAX_LIB_CONVERSION_ROWSTOGPU_ATTENTION_CONTEXT_H
