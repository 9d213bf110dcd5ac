// The parts of the ops' syntax that their assembly formats cannot express.

#ifndef SOFTMAX_LIB_DIALECT_SYNTAX_H
#define SOFTMAX_LIB_DIALECT_SYNTAX_H

#include "softmax/Dialect/SoftmaxOps.h"

namespace mlir::softmax {

using Unresolved = OpAsmParser::UnresolvedOperand;

/// `axis 1` or `axes [1, 2]`.
ParseResult parseAxes(OpAsmParser &parser, DenseI64ArrayAttr &axes);
void printAxes(OpAsmPrinter &printer, Operation *op, DenseI64ArrayAttr axes);

/// An integer or a float, with no type.
ParseResult parseNumber(OpAsmParser &parser, FloatAttr &number);
void printNumber(OpAsmPrinter &printer, Operation *op, FloatAttr number);

/// Nothing, `temperature %t` or `temperature 0.7`.
ParseResult parseTemperature(OpAsmParser &parser,
                             std::optional<Unresolved> &operand,
                             FloatAttr &constant);
void printTemperature(OpAsmPrinter &printer, Operation *op, Value operand,
                      FloatAttr constant);

/// Has no text: gives `type` to the operands of an online moment.
ParseResult
parseSameTypes(OpAsmParser &parser, Type type, ArrayRef<Unresolved> factors,
               SmallVectorImpl<Type> &factorTypes,
               const std::optional<Unresolved> &score, Type &scoreType,
               const std::optional<Unresolved> &rate, Type &rateType,
               const std::optional<Unresolved> &weight, Type &weightType);
template <typename... Ignored>
void printSameTypes(OpAsmPrinter &, const Ignored &...) {}

} // namespace mlir::softmax

#endif // SOFTMAX_LIB_DIALECT_SYNTAX_H
