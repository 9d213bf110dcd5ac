// Chooses the schedules of a program that contracts.

#ifndef SOFTMAX_LIB_TRANSFORMS_SCHEDULE_TILECHOICE_H
#define SOFTMAX_LIB_TRANSFORMS_SCHEDULE_TILECHOICE_H

#include "softmax/Dialect/TileSchedule.h"
#include "softmax/Support/Arch.h"

namespace mlir::softmax {

/// From the fastest, which needs the most of a launch, to one that needs
/// nothing.
SmallVector<TileSchedule> chooseTiles(RowsOp op, const Arch &arch);

} // namespace mlir::softmax

#endif // SOFTMAX_LIB_TRANSFORMS_SCHEDULE_TILECHOICE_H
