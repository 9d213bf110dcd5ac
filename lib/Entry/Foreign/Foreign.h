// Ops that are not ours, on their way through upstream's lowering to loops.

#ifndef SOFTMAX_LIB_ENTRY_FOREIGN_FOREIGN_H
#define SOFTMAX_LIB_ENTRY_FOREIGN_FOREIGN_H

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/SCF/IR/SCF.h"

namespace mlir::softmax {

/// Rewrites what computes or moves elements as structured ops and slices.
LogicalResult normalizeForeignOps(func::FuncOp func);

/// Patterns for the ops of `math` that no device has as they are.
void addMathShorthands(RewritePatternSet &patterns);

/// A tensor whose element at each position is what `element` emits.
Value generate(ImplicitLocOpBuilder &b, RankedTensorType type,
               ValueRange dynamicSizes,
               function_ref<Value(ImplicitLocOpBuilder &, ValueRange)> element);

/// Rewrites each slice whose offset comes from a tensor as a structured op.
void lowerLateSlices(func::FuncOp func);

/// Whether `op` gives scalars alone, and does no work on tensors.
bool isScalarCode(Operation *op);
/// Whether it, or an op in it, reads an element or a value that `isData`.
bool readsAny(Operation *op, function_ref<bool(Value)> isData);

/// Keeps each scalar that comes from a tensor's elements in a tensor of rank 0.
/// The host reads one only to control a loop or a branch. Fails where it would
/// need one for a size.
LogicalResult boxScalars(func::FuncOp func);

/// The sizes of the loops of a structured op whose iterations are independent.
/// Emits them at the insertion point of `b`.
SmallVector<Value> emitParallelSizes(ImplicitLocOpBuilder &b, Operation *op);

/// Replaces a structured op on memrefs with loops. Returns those of
/// `emitParallelSizes`, which are the outermost.
FailureOr<SmallVector<scf::ForOp>> lowerToLoops(Operation *op);

} // namespace mlir::softmax

#endif // SOFTMAX_LIB_ENTRY_FOREIGN_FOREIGN_H
