// Selecting programs on the CPU, where a row has one thread.

#ifndef SOFTMAX_LIB_CONVERSION_ROWSTOLOOPS_SELECTING_H
#define SOFTMAX_LIB_CONVERSION_ROWSTOLOOPS_SELECTING_H

#include "Nest.h"

namespace mlir::softmax {

void emitSelecting(const Nest &nest);

} // namespace mlir::softmax

#endif // SOFTMAX_LIB_CONVERSION_ROWSTOLOOPS_SELECTING_H
