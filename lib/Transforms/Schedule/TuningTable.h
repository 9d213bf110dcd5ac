// The table that schedules are chosen from. docs/schedules.md gives its format.

#ifndef SOFTMAX_LIB_TRANSFORMS_SCHEDULE_TUNINGTABLE_H
#define SOFTMAX_LIB_TRANSFORMS_SCHEDULE_TUNINGTABLE_H

#include "softmax/Dialect/Schedule.h"
#include "softmax/Support/Arch.h"

namespace mlir::softmax {

/// Lists of schedules, best first, measured on plain softmax.
class TuningTable {
public:
  /// Reads the lists for `arch` from `path`, or the built-in ones if it is
  /// empty.
  static FailureOr<TuningTable> load(StringRef path, const Arch &arch,
                                     MLIRContext *context);

  /// The list for a contiguous axis, and for 2-byte or 4-byte elements.
  ArrayRef<Schedule> get(Lanes lanes, int64_t elementBytes) const {
    return lists[lanes == Lanes::Row][elementBytes > 2];
  }

private:
  SmallVector<Schedule, 0> lists[2][2];
};

} // namespace mlir::softmax

#endif // SOFTMAX_LIB_TRANSFORMS_SCHEDULE_TUNINGTABLE_H
