// Ops that are not ours, on their way through upstream's lowering to loops.

#ifndef SOFTMAX_LIB_ENTRY_FOREIGN_FOREIGN_H
#define SOFTMAX_LIB_ENTRY_FOREIGN_FOREIGN_H

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/SCF/IR/SCF.h"

namespace mlir::softmax {

/// Rewrites what computes or moves elements as structured ops and slices.
LogicalResult normalizeForeignOps(func::FuncOp func);

/// Keeps each scalar that comes from a tensor's elements in a tensor of rank 0,
/// so that host code never reads one. Fails where the host would need it.
LogicalResult boxScalars(func::FuncOp func);

/// The sizes of the loops of a structured op whose iterations are independent.
/// Emits them at the insertion point of `b`.
SmallVector<Value> emitParallelSizes(ImplicitLocOpBuilder &b, Operation *op);

/// Replaces a structured op on memrefs with loops. Returns those of
/// `emitParallelSizes`, which are the outermost.
FailureOr<SmallVector<scf::ForOp>> lowerToLoops(Operation *op);

} // namespace mlir::softmax

#endif // SOFTMAX_LIB_ENTRY_FOREIGN_FOREIGN_H
