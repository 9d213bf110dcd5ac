#include "Syntax.h"

#include "mlir/IR/Builders.h"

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

void softmax::printAxes(OpAsmPrinter &printer, Operation *, DenseI64ArrayAttr axes) {
  if (axes.size() == 1)
    printer << "axis " << axes[0];
  else
    printer << "axes [" << axes.asArrayRef() << "]";
}

ParseResult softmax::parseNumber(OpAsmParser &parser, FloatAttr &number) {
  SMLoc loc = parser.getCurrentLocation();
  Attribute attr;
  // Only the bits of an infinity or a NaN are written in hexadecimal.
  bool isBits = loc.getPointer()[0] == '0' && loc.getPointer()[1] == 'x';
  if (parser.parseAttribute(attr, isBits ? parser.getBuilder().getF64Type() : Type()))
    return failure();
  if (auto real = dyn_cast<FloatAttr>(attr))
    number = parser.getBuilder().getF64FloatAttr(real.getValueAsDouble());
  else if (auto whole = dyn_cast<IntegerAttr>(attr); whole && !isa<BoolAttr>(attr))
    number = parser.getBuilder().getF64FloatAttr(whole.getValue().signedRoundToDouble());
  else
    return parser.emitError(loc) << "expected a number, but found " << attr;
  return success();
}

void softmax::printNumber(OpAsmPrinter &printer, Operation *, FloatAttr number) {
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

void softmax::printTemperature(OpAsmPrinter &printer, Operation *op, Value operand,
                      FloatAttr constant) {
  if (operand || constant)
    printer << " temperature";
  if (operand)
    printer << " " << operand;
  else if (constant)
    printNumber(printer, op, constant);
}

ParseResult softmax::parseSameTypes(OpAsmParser &, Type type,
                           ArrayRef<Unresolved> factors,
                           SmallVectorImpl<Type> &factorTypes,
                           const std::optional<Unresolved> &score, Type &scoreType,
                           const std::optional<Unresolved> &rate, Type &rateType,
                           const std::optional<Unresolved> &weight, Type &weightType) {
  factorTypes.assign(factors.size(), type);
  scoreType = score ? type : nullptr;
  rateType = rate ? type : nullptr;
  weightType = weight ? type : nullptr;
  return success();
}
