// What softmax.check_index becomes, for every generator.

#ifndef SOFTMAX_LIB_CODEGEN_INDEXCHECKS_H
#define SOFTMAX_LIB_CODEGEN_INDEXCHECKS_H

#include "Evaluator.h"

namespace mlir::softmax {

/// Whether a check fails, and its index and range if it has them. These are
/// scalars, or vectors with a lane for each row.
struct IndexTest {
  Value fails;
  SmallVector<Value> numbers;
};

/// Tests `check` at one place along the side.
IndexTest emitIndexTest(ImplicitLocOpBuilder &b, CheckIndexOp check,
                        Evaluator &values, int64_t side);

/// Fails the call with the first of `tests` that fails, if any. All the work of
/// finding that one is behind one branch.
void emitIndexFailure(ImplicitLocOpBuilder &b, StringRef message,
                      ArrayRef<IndexTest> tests);

/// Makes all checks of `op`. `row` must have the reductions that they need.
void emitIndexChecks(ImplicitLocOpBuilder &b, RowsOp op, Evaluator &row);

} // namespace mlir::softmax

#endif // SOFTMAX_LIB_CODEGEN_INDEXCHECKS_H
