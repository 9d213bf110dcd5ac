// What all parts of the attention generator know while they emit one kernel.
//
// A *group* is the queries that share their keys and values. A block takes a
// tile of one group's queries, and walks along the keys a tile at a time.

#ifndef SOFTMAX_LIB_CONVERSION_ROWSTOGPU_ATTENTION_CONTEXT_H
#define SOFTMAX_LIB_CONVERSION_ROWSTOGPU_ATTENTION_CONTEXT_H

#include "../Tiles/SharedTile.h"
#include "softmax/Analysis/Walks.h"

namespace mlir::softmax {

/// What host code knows of a program that contracts.
struct Attention : Problem {
  Attention(ImplicitLocOpBuilder &b, RowsOp op);

  Contraction parts;
  SmallVector<Walk, 0> walks;
  /// May be null.
  NeedsMaskOp segments;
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
  /// See `Turns`. May be null.
  Value counter;
  /// With 2, the next tile of queries comes while this one is in use.
  int64_t queryStages = 1;
  /// The inputs that come in patches.
  SmallVector<unsigned, 1> patches;
};

/// A tile of queries, of which those before `endQuery` count.
struct Work {
  Int group, firstQuery, endQuery;
};

struct AttentionContext : TileContext {
  AttentionContext(ImplicitLocOpBuilder &b, gpu::GPUFuncOp kernel,
                   const Attention &attention, const Partition &partition,
                   int64_t threads)
      : TileContext(b, kernel, attention, partition.tiles, threads),
        attention(attention), partition(partition) {}

  const Attention &attention;
  const Partition &partition;
};

/// The queries, and then stages that each hold a tile of keys and of values,
/// and the patches.
struct SharedTiles {
  explicit SharedTiles(AttentionContext &context);

  SharedTile getQueries(const Int &stage) const;
  SharedTile getKeys(const Int &stage) const;
  SharedTile getValues(const Int &stage) const;
  SmallVector<SharedTile, 1> getPatches(const Int &stage) const;

  SharedTile queries, keys, values;
  SmallVector<SharedTile, 1> patches;
  int64_t stageBytes;
};

} // namespace mlir::softmax

#endif // SOFTMAX_LIB_CONVERSION_ROWSTOGPU_ATTENTION_CONTEXT_H
