// What a function on tensors has become once its row programs are lowered.
//
//   @f(inputs..., outputs..., workspace)       does the work;
//   @f.sizes(inputs...) -> index...            checks the inputs' sizes, and
//                                              gives every output dimension;
//   @f.workspace(inputs..., outputs...) -> index   gives the workspace's bytes.
//
// Inputs and outputs are memrefs with run-time strides.

#ifndef SOFTMAX_CONVERSION_HOSTFUNCTION_H
#define SOFTMAX_CONVERSION_HOSTFUNCTION_H

#include "mlir/Dialect/Func/IR/FuncOps.h"

namespace mlir::softmax {

constexpr llvm::StringLiteral kSizesSuffix = ".sizes";
constexpr llvm::StringLiteral kWorkspaceSuffix = ".workspace";

/// On `@f`: references to the other two, which also keep them alive.
constexpr llvm::StringLiteral kSizesAttr = "softmax.sizes";
constexpr llvm::StringLiteral kWorkspaceAttr = "softmax.workspace";
/// On `@f`: the type that it had on tensors.
constexpr llvm::StringLiteral kSignatureAttr = "softmax.signature";
/// On `@f`: pairs of an input and an output that may be the same memory.
constexpr llvm::StringLiteral kInPlaceAttr = "softmax.in_place";
/// On a kernel: its blocks wait for each other, so all must run at once.
constexpr llvm::StringLiteral kCooperativeAttr = "softmax.cooperative";
/// On a kernel: it waits for the one before it by itself.
constexpr llvm::StringLiteral kOverlapsAttr = "softmax.overlaps";
/// On a kernel: how many arguments, from the first on, point to tensor maps.
constexpr llvm::StringLiteral kTensorMapsAttr = "softmax.tensor_maps";
/// On a kernel: the schedule that it obeys.
constexpr llvm::StringLiteral kScheduleAttr = "softmax.schedule";

/// Host code refers to kernel `k` through the `SoftmaxRtKernel` `k.record`.
constexpr llvm::StringLiteral kRecordSuffix = ".record";

inline int64_t countTensorMaps(Operation *kernel) {
  auto count = kernel->getAttrOfType<IntegerAttr>(kTensorMapsAttr);
  return count ? count.getInt() : 0;
}

/// The type of `func` on tensors, whether or not it has been lowered.
inline FunctionType getSignature(func::FuncOp func) {
  auto attr = func->getAttrOfType<TypeAttr>(kSignatureAttr);
  auto type = attr ? dyn_cast<FunctionType>(attr.getValue()) : nullptr;
  return type ? type : func.getFunctionType();
}

} // namespace mlir::softmax

#endif // SOFTMAX_CONVERSION_HOSTFUNCTION_H
