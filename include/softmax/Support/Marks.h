// The dialect's attributes of upstream ops: (U1) to (U3) of SoftmaxDialect.td.

#ifndef SOFTMAX_SUPPORT_MARKS_H
#define SOFTMAX_SUPPORT_MARKS_H

#include "llvm/ADT/StringRef.h"

namespace mlir::softmax {

constexpr llvm::StringLiteral kStorage = "softmax.storage";
/// It outlasts rewrites that take the value's other uses away.
constexpr llvm::StringLiteral kDeliberate = "softmax.deliberate";
constexpr llvm::StringLiteral kSmallArgument = "softmax.small_argument";

} // namespace mlir::softmax

#endif // SOFTMAX_SUPPORT_MARKS_H
