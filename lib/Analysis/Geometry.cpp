#include "softmax/Analysis/Geometry.h"

using namespace mlir;
using namespace mlir::softmax;

Geometry softmax::fitGeometry(const Schedule &schedule, const Int &width) {
  Geometry fitted{schedule.threads, schedule.rows, schedule.blocks};
  if (!schedule.elastic)
    return fitted;
  Int tiles = max(width / schedule.getTileWidth(), 1);
  Int needed = tiles.ceilDiv(schedule.vectors);
  fitted.blocks = min(needed.ceilDiv(schedule.threads), schedule.blocks);
  Int threads = min(max(needed.ceilDiv(fitted.blocks), 1), schedule.threads);

  if (schedule.lanes == Lanes::Row || schedule.threads > kWarpSize) {
    int64_t share = schedule.getWarpShare();
    // Staging divides its copies among a fixed number of threads.
    if (schedule.access != Access::Staged)
      fitted.threads = threads.ceilDiv(share) * share;
  } else if (schedule.blocks == 1) {
    // Rows share a warp, so more of them take the threads that are set free.
    // A ragged row keeps a thread for each element that its ends may have.
    int64_t least = schedule.hasEnds() ? 2 * schedule.vector : 1;
    fitted.threads =
        max(threads.ceilPowerOfTwo(), std::min(least, schedule.threads));
    fitted.rows = schedule.threads * schedule.rows / fitted.threads;
  }
  return fitted;
}
