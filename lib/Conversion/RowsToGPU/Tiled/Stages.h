// What the warps of a `wgmma` kernel pass to each other in shared memory, and
// the first warpgroup, which feeds the others.

#ifndef SOFTMAX_LIB_CONVERSION_ROWSTOGPU_TILED_STAGES_H
#define SOFTMAX_LIB_CONVERSION_ROWSTOGPU_TILED_STAGES_H

#include "../Tiles/Channel.h"
#include "Companion.h"
#include "Share.h"

namespace mlir::softmax {

class Stages {
public:
  /// `companion` may be null. All threads must emit this.
  Stages(TileContext &context, const Plan &plan, const Companion *companion);

  /// A share, and how many shares and steps have gone through the channels.
  struct Turn {
    const Share &share;
    Int shares, steps;
  };
  /// Emits `body` for each of the block's shares, in a whole warp. One warp
  /// `draws` their numbers.
  void forEachTurn(function_ref<void(const Turn &)> body,
                   bool draws = false) const;
  /// One warp drives the copy engine, one stages floats, and two add the
  /// companion's parts to the workspace.
  void produce(const Int &warp, ArrayRef<Box> boxes) const;

  /// Whether the companion's factor has two buffers, which shares take in turn.
  /// The next share's tiles can then come once the last dots are done.
  bool hasSpare() const { return companion && companion->spareBytes; }
  Value getFloats(const Int &step) const;
  /// The companion's.
  SharedTile getWeights() const;
  Value getPart(const Int &step) const;

private:
  /// What follows the tiles.
  struct Layout {
    Layout(const Plan &plan, const Companion *companion);

    int64_t spare, weights, part, floats, floatBytes, barriers, numbers;
  };

  Value at(int64_t offset, const Int &more = 0) const;
  Int getNumber(const Int &turn, bool draws) const;
  void copy(const Turn &turn, ArrayRef<Box> boxes) const;
  Bool stageOffsets(Value own) const;
  void stage(const Turn &turn) const;
  void send(const Turn &turn, const Int &parity) const;

  TileContext &context;
  ImplicitLocOpBuilder &b;
  const Plan &plan;
  const Companion *companion;
  Layout layout;

public:
  /// `parts` has a stage for each sender, also where they share a buffer.
  Channel fixed, stream, parts, numbers;
};

} // namespace mlir::softmax

#endif // SOFTMAX_LIB_CONVERSION_ROWSTOGPU_TILED_STAGES_H
