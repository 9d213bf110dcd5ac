// Turns functions on tensors into the host functions of HostFunction.h.

#ifndef SOFTMAX_LIB_ENTRY_ENTRY_H
#define SOFTMAX_LIB_ENTRY_ENTRY_H

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "softmax/Dialect/SoftmaxOps.h"

namespace mlir::softmax {

/// Emits the code for a row program on memrefs, before it. May allocate.
using RowLowering = function_ref<LogicalResult(RowsOp)>;

/// Replaces a structured op on memrefs with the code for it.
using LoopLowering = function_ref<LogicalResult(Operation *)>;

/// How far a public function has come.
enum class Stage : uint8_t { Tensors, Buffers, Lowered };

SmallVector<func::FuncOp> listEntries(ModuleOp module, Stage stage);

/// Lowers the ops of each public function that has been bufferized.
LogicalResult lowerBufferOps(ModuleOp module, RowLowering lowerRows,
                             LoopLowering lowerLoops);

/// Whether `func` uses a buffer, takes an index or gives a scalar.
bool hasOtherSignature(func::FuncOp func);
/// Rewrites it so that it does none of these, or fails with a located error.
LogicalResult normalizeSignature(func::FuncOp func);

/// Makes the function's type agree with its block.
void updateType(func::FuncOp func);

/// Fails with a located error if `func` cannot become a host function.
LogicalResult checkEntry(func::FuncOp func, SymbolTable &symbols);

/// Fails with a located error if `func` has a type or an op with no lowering.
LogicalResult checkLowerable(func::FuncOp func);

/// Puts checks of its operands' sizes before `op`.
void addSizeChecks(Operation *op);

/// Adds `@func.sizes`, and makes `func` work on memrefs that the caller owns.
LogicalResult bufferizeEntry(func::FuncOp func);

/// Moves the allocations of `func` into a workspace argument, and adds
/// `@func.workspace`.
LogicalResult planWorkspace(func::FuncOp func);

/// Replaces each `tensor.dim` with arithmetic on the sizes of the inputs.
void resolveSizes(func::FuncOp func);

/// Also applies the canonicalizations of the dialects that compute sizes.
LogicalResult simplifySizes(func::FuncOp func);

} // namespace mlir::softmax

#endif // SOFTMAX_LIB_ENTRY_ENTRY_H
