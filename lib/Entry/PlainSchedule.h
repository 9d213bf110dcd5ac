// Runs any row program as linalg ops: one for each reduction, dot product and
// output. Their results are stored, and all between them is computed again
// where it is needed.

#ifndef SOFTMAX_LIB_ENTRY_PLAINSCHEDULE_H
#define SOFTMAX_LIB_ENTRY_PLAINSCHEDULE_H

#include "softmax/Dialect/Variation.h"

namespace mlir::softmax {

/// Replaces each program under `root` that has the general form. Fails with a
/// located error at one on memrefs.
LogicalResult applyPlainSchedule(Operation *root, bool keepsTiled,
                                 bool keepsDeep);

/// Emits loops before a program on tensors that give `visit` each element of an
/// operand of one of its scalar ops.
void visitElements(OpOperand &use,
                   function_ref<void(ImplicitLocOpBuilder &, Value)> visit);

} // namespace mlir::softmax

#endif // SOFTMAX_LIB_ENTRY_PLAINSCHEDULE_H
