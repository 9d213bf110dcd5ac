// An outlined function as JSON, for a host that has no MLIR of its own.

#ifndef SOFTMAX_LIB_CAPI_LISTING_H
#define SOFTMAX_LIB_CAPI_LISTING_H

#include "mlir/IR/BuiltinOps.h"
#include "llvm/Support/JSON.h"

namespace mlir::softmax {

/// An object for each op of the function that is not outlined itself. Values
/// are numbers: the arguments, and then the results in order.
llvm::json::Value listHostOps(ModuleOp module);

/// The text of each outlined function, and of the module with only their
/// declarations.
llvm::json::Value takeCallees(ModuleOp module);

/// Takes out of a function the summaries of masks that need only its arguments.
/// Gives each as a call, and the text of the rest, which has their results as
/// further arguments.
llvm::json::Value takeSummaries(ModuleOp module);

/// Rewrites a module's one outlined function for a chunk of the dimensions in
/// its attribute `cut.dims`. Gives the text, and what each argument takes: an
/// old "argument", the chunk of an "operand", or a dimension's "positions" or
/// "count".
llvm::json::Value cutProgram(ModuleOp module);

/// The names in a location.
llvm::json::Array listNames(Location loc);
/// Its files and lines, with the innermost frame first.
llvm::json::Array listLines(Location loc);

} // namespace mlir::softmax

#endif // SOFTMAX_LIB_CAPI_LISTING_H
