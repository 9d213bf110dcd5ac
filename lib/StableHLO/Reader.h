// What the reader keeps of an op's custom syntax.

#ifndef SOFTMAX_LIB_STABLEHLO_READER_H
#define SOFTMAX_LIB_STABLEHLO_READER_H

#include "softmax/StableHLO/StableHLO.h"

namespace mlir::softmax {

/// An array of what follows the op's name: text, a unit for the next operand,
/// a dictionary of attributes, `[unit]` for the region's next argument, `[]`
/// for the region, or a number for the type of an operand or, past those, of a
/// result.
constexpr llvm::StringLiteral kSpelling = "stablehlo.spelling";

constexpr llvm::StringLiteral kReturn = "stablehlo.return";

/// An op in the generic form, with empty regions.
Operation *createStableHLO(ImplicitLocOpBuilder &b, StringRef name,
                           ValueRange operands, TypeRange results,
                           ArrayRef<NamedAttribute> attributes = {},
                           unsigned regions = 0);

} // namespace mlir::softmax

#endif // SOFTMAX_LIB_STABLEHLO_READER_H
