// The dialect's attributes that any op may have: (U1) to (U8) of
// SoftmaxDialect.td.

#ifndef SOFTMAX_SUPPORT_MARKS_H
#define SOFTMAX_SUPPORT_MARKS_H

#include "llvm/ADT/StringRef.h"

namespace mlir::softmax {

constexpr llvm::StringLiteral kStorage = "softmax.storage";
/// It outlasts rewrites that take the value's other uses away.
constexpr llvm::StringLiteral kDeliberate = "softmax.deliberate";
constexpr llvm::StringLiteral kSmallArgument = "softmax.small_argument";
constexpr llvm::StringLiteral kStable = "softmax.stable";
constexpr llvm::StringLiteral kOutlined = "softmax.outlined";
constexpr llvm::StringLiteral kNode = "softmax.node";
constexpr llvm::StringLiteral kCopyOf = "softmax.copy_of";
constexpr llvm::StringLiteral kPhase = "softmax.phase";

} // namespace mlir::softmax

#endif // SOFTMAX_SUPPORT_MARKS_H
