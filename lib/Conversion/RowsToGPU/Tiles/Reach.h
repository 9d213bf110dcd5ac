// Which tiles of keys a tile of queries needs. What is called *together* needs
// all lanes of a warp.

#ifndef SOFTMAX_LIB_CONVERSION_ROWSTOGPU_TILES_REACH_H
#define SOFTMAX_LIB_CONVERSION_ROWSTOGPU_TILES_REACH_H

#include "../../../Codegen/KeyRange.h"
#include "TileContext.h"

namespace mlir::softmax {

/// What some queries see of their keys.
struct Reach {
  /// Those that count for any of them, and for all.
  KeyRange any, all;
  /// The segments that any has. Null where nothing tells of segments.
  Value live, rough;

  /// Of the `count` keys from `first` on: whether any may count, whether a
  /// limit may hide one, and whether the mask must be read.
  Bool sees(const Int &first, int64_t count) const;
  Bool isOnEdge(const Int &first, int64_t count) const;
  Bool needsMask(const Int &first, int64_t count) const;

  ImplicitLocOpBuilder *b;
  /// All keys.
  Int keys;
};

/// Gathers a `Reach`, to which each lane adds queries of its own.
class ReachFinder {
public:
  /// `segments` may be null.
  ReachFinder(TileContext &context, ArrayRef<Limit> limits,
              NeedsMaskOp segments, const Int &keys);

  /// Gives that query's own range.
  KeyRange add(Evaluator &query);
  /// Together.
  Reach finish() const;

private:
  TileContext &context;
  ArrayRef<Limit> limits;
  NeedsMaskOp segments;
  Int keys;
  /// The four ends as maxima, of which two count back from the last key.
  Int anyBack, anyEnd, allBegin, allBack;
  Value live, rough;
};

/// The tiles of a walk, which are counted back from its end. So no key past
/// that is ever read, and only the last tile can be ragged: it may start below
/// 0.
class Route {
public:
  Route() = default;
  /// `live` is that of another route with the same ends, or null.
  Route(ImplicitLocOpBuilder &b, const Int &end, const Int &tiles,
        int64_t width, Value live = nullptr);
  static Route over(ImplicitLocOpBuilder &b, const KeyRange &range,
                    int64_t width, Value live = nullptr);
  /// Without the tiles that `reach` does not see. Together.
  static Route over(TileContext &context, const Reach &reach, int64_t width);

  /// Leaves out the tiles that do not pass `isLive`, which takes the first key.
  /// Beyond 64 tiles, that goes by runs of them. Together.
  Route keep(TileContext &context,
             function_ref<Bool(const Int &)> isLive) const;
  Int getFirst(const Int &number) const;

  /// The tiles that are visited.
  Int count;
  Value live;

private:
  Int getFirstOfAll(const Int &tile) const;

  ImplicitLocOpBuilder *b = nullptr;
  Int end, tiles;
  int64_t width = 0;
};

} // namespace mlir::softmax

#endif // SOFTMAX_LIB_CONVERSION_ROWSTOGPU_TILES_REACH_H
