// How elements are stored in memory.

#ifndef SOFTMAX_SUPPORT_STORAGE_H
#define SOFTMAX_SUPPORT_STORAGE_H

#include "mlir/IR/BuiltinTypes.h"
#include "mlir/IR/TypeUtilities.h"

namespace mlir::softmax {

inline bool isSupportedFloat(Type type) {
  return isa<Float16Type, BFloat16Type, Float32Type, Float64Type>(type);
}

/// Whether an input or output may have elements of `type`.
inline bool isStorable(Type type) {
  if (!type.isSignlessInteger())
    return isSupportedFloat(type);
  return llvm::is_contained({1U, 8U, 16U, 32U, 64U},
                            type.getIntOrFloatBitWidth());
}

/// Whether `type` is a ranked tensor of such elements, with no encoding.
inline bool isPlainTensor(Type type) {
  auto tensor = dyn_cast<RankedTensorType>(type);
  return tensor && !tensor.getEncoding() && isStorable(tensor.getElementType());
}

/// A scalar crosses the interface as a tensor of rank 0, in host memory.
inline RankedTensorType asOperand(Type type) {
  return isa<ShapedType>(type) ? dyn_cast<RankedTensorType>(type)
                               : RankedTensorType::get({}, type);
}

/// The bytes that one element of `type` takes. An i1 takes a whole byte.
inline int64_t getStorageBytes(Type type) {
  return (getElementTypeOrSelf(type).getIntOrFloatBitWidth() + 7) / 8;
}

} // namespace mlir::softmax

#endif // SOFTMAX_SUPPORT_STORAGE_H
