// A loss's gradient is full of values that are one thing at the row's label and
// another everywhere else. Such a value needs no arithmetic for each element,
// and its sum no sweep.

#ifndef SOFTMAX_LIB_TRANSFORMS_FUSEONLINE_LABELS_H
#define SOFTMAX_LIB_TRANSFORMS_FUSEONLINE_LABELS_H

#include "softmax/Dialect/SoftmaxOps.h"

namespace mlir::softmax {

/// Leaves dead ops behind.
void foldLabelTests(RowsOp op);

} // namespace mlir::softmax

#endif // SOFTMAX_LIB_TRANSFORMS_FUSEONLINE_LABELS_H
