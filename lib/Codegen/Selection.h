// The generator for programs that select: those with a threshold, a choice or a
// long ranking. Each sweep reads the row again, which the caches then hold.

#ifndef SOFTMAX_LIB_CODEGEN_SELECTION_H
#define SOFTMAX_LIB_CODEGEN_SELECTION_H

#include "Team.h"

namespace mlir::softmax {

/// Emits one thread's work on row number `row`. The program has the form of
/// rows.
void emitSelection(ImplicitLocOpBuilder &b, RowsOp op, const Domain &domain,
                   const Int &row, Team &team);

} // namespace mlir::softmax

#endif // SOFTMAX_LIB_CODEGEN_SELECTION_H
