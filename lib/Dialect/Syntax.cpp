#include "Syntax.h"

#include "mlir/IR/Builders.h"
#include "llvm/ADT/StringExtras.h"

using namespace mlir;
using namespace mlir::softmax;

ParseResult softmax::parseAxes(OpAsmParser &parser, DenseI64ArrayAttr &axes) {
  SmallVector<int64_t> list;
  auto parseOne = [&] { return parser.parseInteger(list.emplace_back()); };
  if (succeeded(parser.parseOptionalKeyword("axes"))) {
    if (parser.parseCommaSeparatedList(AsmParser::Delimiter::Square, parseOne))
      return failure();
  } else if (parser.parseKeyword("axis", " or 'axes'") || parseOne()) {
    return failure();
  }
  axes = parser.getBuilder().getDenseI64ArrayAttr(list);
  return success();
}

void softmax::printAxes(OpAsmPrinter &printer, Operation *,
                        DenseI64ArrayAttr axes) {
  if (axes.size() == 1)
    printer << "axis " << axes[0];
  else
    printer << "axes [" << axes.asArrayRef() << "]";
}

/// Not parsed as an attribute, which would take the op's `: types` for its own.
ParseResult softmax::parseNumber(OpAsmParser &parser, FloatAttr &number) {
  bool isNegative = succeeded(parser.parseOptionalMinus());
  SMLoc loc = parser.getCurrentLocation();
  const char *text = loc.getPointer();
  if (!llvm::isDigit(text[0]))
    return parser.emitError(loc) << "expected a number";
  // Only the bits of an infinity or a NaN are written in hexadecimal.
  bool isBits = text[0] == '0' && text[1] == 'x';
  double value = 0;
  if (APInt whole; !isBits && parser.parseOptionalInteger(whole).has_value())
    value = whole.roundToDouble();
  else if (parser.parseFloat(value))
    return failure();
  number = parser.getBuilder().getF64FloatAttr(isNegative ? -value : value);
  return success();
}

void softmax::printNumber(OpAsmPrinter &printer, Operation *,
                          FloatAttr number) {
  printer << " ";
  printer.printFloat(number.getValue());
}

ParseResult softmax::parseTemperature(OpAsmParser &parser,
                                      std::optional<Unresolved> &operand,
                                      FloatAttr &constant) {
  if (failed(parser.parseOptionalKeyword("temperature")))
    return success();
  Unresolved name;
  OptionalParseResult parsed = parser.parseOptionalOperand(name);
  if (!parsed.has_value())
    return parseNumber(parser, constant);
  operand = name;
  return *parsed;
}

void softmax::printTemperature(OpAsmPrinter &printer, Operation *op,
                               Value operand, FloatAttr constant) {
  if (operand || constant)
    printer << " temperature";
  if (operand)
    printer << " " << operand;
  else if (constant)
    printNumber(printer, op, constant);
}

ParseResult softmax::parseSameTypes(
    OpAsmParser &, Type type, ArrayRef<Unresolved> factors,
    SmallVectorImpl<Type> &factorTypes, const std::optional<Unresolved> &score,
    Type &scoreType, const std::optional<Unresolved> &rate, Type &rateType,
    const std::optional<Unresolved> &weight, Type &weightType) {
  factorTypes.assign(factors.size(), type);
  scoreType = score ? type : nullptr;
  rateType = rate ? type : nullptr;
  weightType = weight ? type : nullptr;
  return success();
}
