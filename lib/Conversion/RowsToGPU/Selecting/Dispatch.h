// Launches a selecting program, with a cluster for each row.

#ifndef SOFTMAX_LIB_CONVERSION_ROWSTOGPU_SELECTING_DISPATCH_H
#define SOFTMAX_LIB_CONVERSION_ROWSTOGPU_SELECTING_DISPATCH_H

#include "../Launch.h"
#include "../Problem.h"

namespace mlir::softmax {

/// There must be a row, of at most `kMaxSelectedWidth` elements.
void launchSelecting(ImplicitLocOpBuilder &b, const Problem &problem,
                     const Destination &destination);

} // namespace mlir::softmax

#endif // SOFTMAX_LIB_CONVERSION_ROWSTOGPU_SELECTING_DISPATCH_H
