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
/// A side dimension is unrolled up to the first. Only a ranking may pass it.
constexpr int64_t kMaxSideSize = 64, kMaxRanked = 1024;
constexpr int64_t kMaxHeadSize = 256;
/// The longest row that `softmax.largest` can tell the positions of.
constexpr int64_t kMaxRankedWidth = int64_t{1} << 32;
/// The longest row of a program that selects, and the bits that its weights
/// have after the point.
constexpr int64_t kMaxSelectedWidth = 1 << 24;
constexpr int kWeightBits = 38;
/// What `softmax.sample` adds to a shared seed from row to row, and what it
/// says of a row that has no token to draw.
constexpr uint64_t kSeedStep = 0x9E3779B97F4A7C15;
constexpr llvm::StringLiteral kBadRow =
    "cannot sample a row with NaN, +inf or nothing visible";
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
