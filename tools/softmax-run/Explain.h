// What --explain prints.

#ifndef SOFTMAX_TOOLS_RUN_EXPLAIN_H
#define SOFTMAX_TOOLS_RUN_EXPLAIN_H

#include "softmax/Runtime/Abi.h"
#include "softmax/Target/Program.h"

namespace mlir::softmax {

/// Prints a pass's remark. Other diagnostics are left to the next handler.
LogicalResult explainRemark(Diagnostic &diagnostic);

/// Prints how many sweeps each row program makes.
void explainSweeps(ModuleOp module);

/// Prints each op that computes or moves elements, and is not a row program.
void explainForeignOps(ModuleOp module);

void explainLaunch(const Kernel &kernel, const SoftmaxRtLaunch &launch);

} // namespace mlir::softmax

#endif // SOFTMAX_TOOLS_RUN_EXPLAIN_H
