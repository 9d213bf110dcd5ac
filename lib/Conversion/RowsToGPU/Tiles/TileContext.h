// What any kernel that multiplies tiles knows while it is emitted. A tile of
// scores has `tiles.queries` lines and `tiles.keys` columns.

#ifndef SOFTMAX_LIB_CONVERSION_ROWSTOGPU_TILES_TILECONTEXT_H
#define SOFTMAX_LIB_CONVERSION_ROWSTOGPU_TILES_TILECONTEXT_H

#include "../../../Codegen/RegisterSlice.h"
#include "../Launch.h"
#include "../Problem.h"
#include "Instructions.h"
#include "softmax/Dialect/TileSchedule.h"
#include "softmax/Support/Float.h"

namespace mlir::softmax {

struct TileContext {
  TileContext(ImplicitLocOpBuilder &b, gpu::GPUFuncOp kernel,
              const Problem &problem, const TileSchedule &tiles,
              int64_t threads, const Int &cluster = 1);

  /// The element of `operand` at `position`.
  Value getPointer(unsigned operand, const Position &position);
  /// Keeps ptxas from reading the place of shared memory anew in each step of a
  /// loop. All threads must emit this.
  void pinLaunchedShared();
  Int getBlock(const Int &blocks) const;
  /// `count` neighbouring lanes, a power of two.
  Peers getLanes(const Int &count);

  ImplicitLocOpBuilder &b;
  FloatBuilder f;
  Hardware hardware;
  Instructions instructions;
  const Problem &problem;
  const TileSchedule &tiles;
  /// How many blocks are launched together.
  Int cluster;
  Int thread, lane;
  /// The first element of each operand.
  Values bases;
};

/// Adds an empty kernel that multiplies as `tiles` says.
gpu::GPUFuncOp addTileKernel(const Destination &destination, RowsOp op,
                             StringRef suffix, const TileSchedule &tiles);

/// Emits whether `operand` runs along `dim` in whole pieces of `unit` elements.
Bool isAligned(const Problem &problem, unsigned operand, unsigned dim,
               int64_t unit);

/// Emits a loop that threads `carried` through `goesOn`, which may change it,
/// and then through `body` if that holds.
Values emitWhile(ImplicitLocOpBuilder &b, ValueRange carried,
                 function_ref<Bool(Values &)> goesOn,
                 function_ref<Values(ValueRange)> body);

/// Emits host code that takes `bytes` of the workspace.
Value reserveWorkspace(ImplicitLocOpBuilder &b, const Int &bytes);

/// Emits a launch that sets `count` counters of 32 bits to 0.
void clearCounters(ImplicitLocOpBuilder &b, const Destination &destination,
                   Operation *op, Value counters, const Int &count);

/// Numbers for each of a thread's queries.
using Grid = SmallVector<Values>;

Values flatten(const Grid &grid);
/// Cuts `values` into `rows` of equal length.
Grid toGrid(ValueRange values, size_t rows);

/// Places along a dimension: `first` plus each of `offsets`.
struct Places {
  Int first;
  SmallVector<int64_t> offsets;
  /// Whether four neighbouring lanes have a pair each of every eight places.
  bool inQuads = false;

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

#endif // SOFTMAX_LIB_CONVERSION_ROWSTOGPU_TILES_TILECONTEXT_H
