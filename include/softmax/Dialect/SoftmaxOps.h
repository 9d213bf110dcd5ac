// The softmax dialect: its ops and attributes.

#ifndef SOFTMAX_DIALECT_SOFTMAXOPS_H
#define SOFTMAX_DIALECT_SOFTMAXOPS_H

#include "mlir/Bytecode/BytecodeOpInterface.h"
#include "mlir/IR/BuiltinTypes.h"
#include "mlir/IR/Dialect.h"
#include "mlir/IR/OpDefinition.h"
#include "mlir/IR/OpImplementation.h"
#include "mlir/Interfaces/ControlFlowInterfaces.h"
#include "mlir/Interfaces/DestinationStyleOpInterface.h"
#include "mlir/Interfaces/InferTypeOpInterface.h"
#include "mlir/Interfaces/SideEffectInterfaces.h"
#include "llvm/ADT/SmallBitVector.h"

namespace mlir::softmax {

/// A set of dimensions of a row program's domain.
using DimSet = llvm::SmallBitVector;

/// Marks an op whose results have lost the reduced dimensions.
template <typename ConcreteType>
class Reduction : public OpTrait::TraitBase<ConcreteType, Reduction> {};

/// Marks an op that `--softmax-decompose` turns into row programs.
template <typename ConcreteType>
class Named : public OpTrait::TraitBase<ConcreteType, Named> {};

/// The label that cross-entropy ignores unless it is given another.
constexpr int64_t kDefaultIgnoreIndex = -100;
constexpr int64_t kMaxSideSize = 64;
constexpr int64_t kMaxHeadSize = 256;
/// The longest row that `softmax.largest` can tell the positions of.
constexpr int64_t kMaxRankedWidth = int64_t{1} << 32;
constexpr size_t kMaxMomentFactors = 3;

/// Counts a negative axis from the end.
inline int64_t normalizeAxis(int64_t axis, int64_t rank) {
  return axis < 0 ? axis + rank : axis;
}

/// Teaches One-Shot Bufferize about row programs.
void registerBufferizationModels(DialectRegistry &registry);

} // namespace mlir::softmax

#include "softmax/Dialect/SoftmaxDialect.h.inc"
#include "softmax/Dialect/SoftmaxEnums.h.inc"

#define GET_ATTRDEF_CLASSES
#include "softmax/Dialect/SoftmaxAttrs.h.inc"

#define GET_OP_CLASSES
#include "softmax/Dialect/SoftmaxOps.h.inc"

#endif // SOFTMAX_DIALECT_SOFTMAXOPS_H
