// Fits an elastic schedule to a row length, while compiling or at run time.

#ifndef SOFTMAX_ANALYSIS_GEOMETRY_H
#define SOFTMAX_ANALYSIS_GEOMETRY_H

#include "softmax/Dialect/Schedule.h"
#include "softmax/Support/Int.h"

namespace mlir::softmax {

/// The numbers of a schedule that a launch may change.
struct Geometry {
  Int threads, rows, blocks;
};

/// The fewest blocks, and then the fewest threads, that cover a row of `width`.
/// A schedule that is not elastic gets its own numbers.
Geometry fitGeometry(const Schedule &schedule, const Int &width);

} // namespace mlir::softmax

#endif // SOFTMAX_ANALYSIS_GEOMETRY_H
