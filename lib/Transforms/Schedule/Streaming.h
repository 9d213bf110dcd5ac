// Schedules for row programs that write no rows. The tuning table is measured
// on one that does, and holds its row on chip to that end.

#ifndef SOFTMAX_LIB_TRANSFORMS_SCHEDULE_STREAMING_H
#define SOFTMAX_LIB_TRANSFORMS_SCHEDULE_STREAMING_H

#include "softmax/Dialect/Schedule.h"
#include "softmax/Support/Arch.h"

namespace mlir::softmax {

/// The list to choose from, best first, given the table's list.
SmallVector<Schedule> adaptToReading(ArrayRef<Schedule> table,
                                     const RowProfile &profile,
                                     const Arch &arch);

} // namespace mlir::softmax

#endif // SOFTMAX_LIB_TRANSFORMS_SCHEDULE_STREAMING_H
