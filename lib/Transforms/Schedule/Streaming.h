// Schedules for row programs that gain nothing from holding their row on chip,
// as the one does that the tuning table is measured on.

#ifndef SOFTMAX_LIB_TRANSFORMS_SCHEDULE_STREAMING_H
#define SOFTMAX_LIB_TRANSFORMS_SCHEDULE_STREAMING_H

#include "softmax/Dialect/Schedule.h"
#include "softmax/Support/Arch.h"

namespace mlir::softmax {

/// Whether it writes no rows, or would leave few threads room to run.
bool isBetterStreamed(const RowProfile &profile);

/// The list to choose from, best first, given the table's list.
SmallVector<Schedule> adaptToStreaming(ArrayRef<Schedule> table,
                                       const RowProfile &profile,
                                       const Arch &arch);

} // namespace mlir::softmax

#endif // SOFTMAX_LIB_TRANSFORMS_SCHEDULE_STREAMING_H
