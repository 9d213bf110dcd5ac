// A second tiled program that has the weights of the first, with lines and
// columns exchanged, as the gradients of attention's queries and keys do.
//
// The first program's blocks then also take its product, for their own lines.
// They add these parts to a workspace in the order of their lines, so that each
// call gives the same bits. A counter for each tile of columns says whose turn
// it is. Blocks stay, and draw the number of each next share, so none waits for
// a share that no block has.

#ifndef SOFTMAX_LIB_CONVERSION_ROWSTOGPU_TILED_COMPANION_H
#define SOFTMAX_LIB_CONVERSION_ROWSTOGPU_TILED_COMPANION_H

#include "Plan.h"

namespace mlir::softmax {

struct Companion {
  /// Null unless a launch for `plan` can take all of `other` along.
  static std::optional<Companion>
  match(const Plan &plan, const Problem &problem, const Tiled &other);

  /// Host code. The first two go before the launch, and the last after it.
  void allocate(ImplicitLocOpBuilder &b, const Plan &plan);
  void clear(ImplicitLocOpBuilder &b, const Destination &destination) const;
  void finish(ImplicitLocOpBuilder &b, const Destination &destination,
              const Plan &plan) const;
  /// Emits whether its outputs are stored in whole chunks.
  Bool isAligned() const;

  /// Unless it `isSolo`, each of two warpgroups takes this many features.
  int64_t countFeatures() const { return partBytes / 4 / 128; }
  /// With the barriers and two numbers.
  int64_t countSharedBytes() const {
    return spareBytes + weightBytes + buffers * partBytes + 80;
  }

  /// The number of a tile of columns.
  static Int getTile(const Plan &plan, const Int &group, const Int &walk,
                     const Int &columnTile);
  Value getCounter(TileContext &context, const Int &tile) const;
  Value getPart(TileContext &context, const Int &tile) const;

  const Problem *problem;
  Tiled tiled;
  /// The first program's sum that has the weights, and its lines' factor.
  size_t sum;
  Tiled::Matrix factor;
  int64_t weightBytes, partBytes;
  /// With 128 columns, the second warpgroup takes the whole part, transposed.
  /// The first then runs ahead, and their exponentials take turns.
  bool isSolo;
  /// Where there is room, parts have two buffers, and so has the factor.
  int64_t buffers = 1, spareBytes = 0;
  Int tiles;
  /// `counters` starts with the next share's number.
  Value counters, parts;
};

} // namespace mlir::softmax

#endif // SOFTMAX_LIB_CONVERSION_ROWSTOGPU_TILED_COMPANION_H
