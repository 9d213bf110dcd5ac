// The sweeps of a row program on the CPU, and how threads share them.

#ifndef SOFTMAX_LIB_CONVERSION_ROWSTOLOOPS_TASK_H
#define SOFTMAX_LIB_CONVERSION_ROWSTOLOOPS_TASK_H

#include "Nest.h"

namespace mlir::softmax {

/// Emits all of the work, with lanes `across` rows or along them. `condition`
/// says at run time whether it is to be done.
void emitTasks(const Nest &nest, bool across, const Bool &condition);

} // namespace mlir::softmax

#endif // SOFTMAX_LIB_CONVERSION_ROWSTOLOOPS_TASK_H
