// The row generator: one kernel from a row program and a schedule.
//
// A *group* is the rows that one block works on. With `lanes = reduced`,
// `threads = 4` and `vectors = 2`, the threads t of a row own its vectors so:
//
//            | block 0 of the row      | block 1 of the row      |
//   tile     | 0           1           | 0           1           |
//   thread   | t0 t1 t2 t3 t0 t1 t2 t3 | t0 t1 t2 t3 t0 t1 t2 t3 |
//
// A streaming schedule repeats this pattern along the row. With `lanes = row`
// each place in it is one element of `vector` neighbouring rows, and it is the
// threads of neighbouring rows that are neighbours in a warp.

#ifndef SOFTMAX_LIB_CONVERSION_ROWSTOGPU_KERNEL_H
#define SOFTMAX_LIB_CONVERSION_ROWSTOGPU_KERNEL_H

#include "Hardware.h"
#include "Problem.h"
#include "softmax/Analysis/Geometry.h"

namespace mlir::softmax {

/// Host values that describe one launch. A kernel may use any of them, and any
/// of the problem's; those it does use become its arguments.
struct Launch {
  Schedule schedule;
  Geometry geometry;
  /// All groups, and the first of this launch and their number in it.
  Int groups, firstGroup, launchedGroups;
  /// Groups at the end of the grid that have no rows, and only check indices.
  Int checkingGroups = 0;
  /// Where the blocks of a row meet, if that is in the workspace. It is zeroed.
  Value mailboxes;
  /// Whether it may start before the kernel before it has ended.
  bool overlaps = false;
};

/// What all parts of the generator know while they emit one kernel.
struct KernelContext {
  KernelContext(ImplicitLocOpBuilder &b, gpu::GPUFuncOp kernel,
                const Problem &problem, const Launch &launch);

  /// Whether this is the first thread of its row.
  Bool isLeader() const {
    Bool first = thread.equals(0);
    return first & part.equals(0);
  }

  ImplicitLocOpBuilder &b;
  Hardware hardware;
  const Problem &problem;
  const Launch &launch;
  const Schedule &schedule;
  const Geometry &geometry;

  /// This thread's place along its row, and its row's place in the block.
  Int thread, rowSlot;
  /// This block's place along its rows, and its group's place in the launch.
  Int part, groupSlot;
  /// The first element of each operand.
  Values bases;
};

/// Whether indices are checked by blocks of their own, with a thread for each
/// row. Otherwise a row's threads check after their stores. That reads nothing
/// twice, but any branch in their path can cost a third more registers.
bool checksApart(const Problem &problem, const Schedule &schedule);

/// Checks the indices of `threads` rows in each block of another, flat kernel.
/// A cooperative grid has no room for more blocks.
void emitFlatChecks(ImplicitLocOpBuilder &b, gpu::GPUFuncOp kernel,
                    const Problem &problem, const Int &blocks, int64_t threads);

/// Fills the body of `kernel`, at `b`'s insertion point.
void emitKernelBody(KernelContext &context);

} // namespace mlir::softmax

#endif // SOFTMAX_LIB_CONVERSION_ROWSTOGPU_KERNEL_H
