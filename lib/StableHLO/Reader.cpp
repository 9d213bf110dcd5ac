// Parses and prints the ops of StableHLO, CHLO and Shardy as unregistered ops.
//
// Nearly all have one syntax: words and operands up to a colon, and then types.
// The words are kept as text, so any such op prints as it was read.

#include "Reader.h"

#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/IR/DialectImplementation.h"
#include "mlir/Transforms/InliningUtils.h"
#include "softmax/Dialect/SoftmaxOps.h"

using namespace mlir;
using namespace mlir::softmax;
using Operand = OpAsmParser::UnresolvedOperand;

Operation *softmax::createStableHLO(ImplicitLocOpBuilder &b, StringRef name,
                                    ValueRange operands, TypeRange results,
                                    ArrayRef<NamedAttribute> attributes,
                                    unsigned regions) {
  OperationState state(b.getLoc(), ("stablehlo." + name).str(), operands,
                       results, attributes);
  for (unsigned region = 0; region < regions; ++region)
    state.addRegion();
  return b.insert(Operation::create(state));
}

namespace {

class OpParser {
public:
  OpParser(OpAsmParser &parser, OperationState &state)
      : parser(parser), state(state), b(parser.getBuilder()),
        done(parser.getNameLoc().getPointer() +
             state.name.getStringRef().size()) {}

  ParseResult parse();

private:
  const char *here() const { return parser.getCurrentLocation().getPointer(); }
  bool isAtLineStart() const;
  void keepText() { keepText(here()); }
  void keepText(const char *end);
  ParseResult skipToken(int &depth);
  ParseResult parseValue(int depth);
  ParseResult parseBraces();
  ParseResult parseWords();
  ParseResult parseTypes();
  ParseResult parseTypeList(SmallVectorImpl<Type> &types, size_t first);
  ParseResult parseConstant();
  ParseResult parseLoop();
  ParseResult parseReducer();

  OpAsmParser &parser;
  OperationState &state;
  Builder &b;
  /// The end of the text that `spelling` stands for.
  const char *done;
  SmallVector<Attribute> spelling;
  SmallVector<Operand> operands;
  /// Those of the region, if they are written before it.
  SmallVector<OpAsmParser::Argument> bodyArguments;
  /// The op that a reduction `applies`.
  StringRef combiner;
};

} // namespace

bool OpParser::isAtLineStart() const {
  StringRef before(parser.getNameLoc().getPointer(),
                   here() - parser.getNameLoc().getPointer());
  return before.rtrim(" \t").ends_with("\n") || *here() == '\0';
}

void OpParser::keepText(const char *end) {
  if (end > done)
    spelling.push_back(b.getStringAttr(StringRef(done, end - done)));
  done = end;
}

ParseResult OpParser::skipToken(int &depth) {
  for (auto open :
       {&AsmParser::parseOptionalLParen, &AsmParser::parseOptionalLSquare,
        &AsmParser::parseOptionalLess, &AsmParser::parseOptionalLBrace})
    if (succeeded((parser.*open)()))
      return success(++depth);
  for (auto close :
       {&AsmParser::parseOptionalRParen, &AsmParser::parseOptionalRSquare,
        &AsmParser::parseOptionalGreater, &AsmParser::parseOptionalRBrace})
    if (succeeded((parser.*close)()))
      return success(--depth >= 0);
  for (auto sign :
       {&AsmParser::parseOptionalComma, &AsmParser::parseOptionalEqual,
        &AsmParser::parseOptionalColon, &AsmParser::parseOptionalArrow,
        &AsmParser::parseOptionalQuestion, &AsmParser::parseOptionalMinus})
    if (succeeded((parser.*sign)()))
      return success();
  StringRef word;
  if (succeeded(parser.parseOptionalKeyword(&word)))
    return word == "applies" ? parser.parseKeyword(&combiner) : success();
  std::string text;
  APInt number;
  if (succeeded(parser.parseOptionalString(&text)))
    return success();
  if (auto parsed = parser.parseOptionalInteger(number); parsed.has_value())
    return *parsed;
  Attribute other;
  return parser.parseAttribute(other);
}

/// An operand or, with a type in brackets, an argument of the region.
ParseResult OpParser::parseValue(int depth) {
  Operand value;
  if (parser.parseOperand(value))
    return failure();
  if (depth == 0 || failed(parser.parseOptionalColon())) {
    operands.push_back(value);
    spelling.push_back(b.getUnitAttr());
    return success();
  }
  spelling.push_back(b.getArrayAttr(b.getUnitAttr()));
  OpAsmParser::Argument &argument = bodyArguments.emplace_back();
  argument.ssaName = value;
  return failure(parser.parseType(argument.type) ||
                 parser.parseOptionalLocationSpecifier(argument.sourceLoc));
}

/// A region if the line ends after its brace, and else attributes.
ParseResult OpParser::parseBraces() {
  const char *next = here() + 1 + std::strspn(here() + 1, " \t\r");
  if (*next == '\n' && state.regions.empty()) {
    spelling.push_back(b.getArrayAttr({}));
    return parser.parseRegion(*state.addRegion(), bodyArguments);
  }
  NamedAttrList attributes;
  if (parser.parseOptionalAttrDict(attributes))
    return failure();
  spelling.push_back(attributes.getDictionary(b.getContext()));
  state.addAttributes(attributes);
  return success();
}

/// Up to the colon, or to the end of the op if it has none.
ParseResult OpParser::parseWords() {
  for (int depth = 0;;) {
    if (depth == 0 && (isAtLineStart() || *here() == ':' || *here() == '}' ||
                       std::strncmp(here(), "loc(", 4) == 0))
      return success();
    const char *start = here();
    if (*start == '%' || (*start == '{' && depth == 0 && start[-1] != '=')) {
      keepText();
      if (*start == '%' ? parseValue(depth) : parseBraces())
        return failure();
    } else if (skipToken(depth)) {
      return parser.emitError(SMLoc::getFromPointer(start),
                              "cannot read this part of ")
             << state.name;
    } else {
      continue;
    }
    done = start + StringRef(start, here() - start).rtrim().size();
  }
}

/// Numbers the types from `first` on.
ParseResult OpParser::parseTypeList(SmallVectorImpl<Type> &types,
                                    size_t first) {
  bool isBracketed = succeeded(parser.parseOptionalLParen());
  if (isBracketed && succeeded(parser.parseOptionalRParen())) {
    spelling.push_back(b.getStringAttr("()"));
    return success();
  }
  if (parser.parseTypeList(types) || (isBracketed && parser.parseRParen()))
    return failure();
  for (size_t number = 0; number < types.size(); ++number)
    spelling.append(
        {b.getStringAttr(number > 0 ? ", " : (isBracketed ? "(" : "")),
         b.getIndexAttr(static_cast<int64_t>(first + number))});
  if (isBracketed)
    spelling.push_back(b.getStringAttr(")"));
  return success();
}

ParseResult OpParser::parseTypes() {
  SMLoc loc = parser.getCurrentLocation();
  SmallVector<Type> types;
  if (failed(parser.parseOptionalColon()))
    return parser.resolveOperands(operands, types, loc, state.operands);
  spelling.push_back(b.getStringAttr(" : "));
  if (parseTypeList(types, 0))
    return failure();
  if (succeeded(parser.parseOptionalArrow())) {
    spelling.push_back(b.getStringAttr(" -> "));
    return failure(
        parseTypeList(state.types, operands.size()) ||
        parser.resolveOperands(operands, types, loc, state.operands));
  }
  if (types.empty())
    return parser.emitError(loc, "expected a type");
  // The last type stands for all that are left.
  size_t results = parser.getNumResults();
  state.types.assign(results, types.back());
  if (results == types.size())
    state.types.assign(types);
  auto whole = dyn_cast<ShapedType>(types.back());
  auto complex = dyn_cast<ComplexType>(getElementTypeOrSelf(types.back()));
  if (whole && complex && state.name.stripDialect() == "complex") {
    types = {whole.clone(complex.getElementType())};
    spelling.back() = b.getIndexAttr(std::ssize(operands));
  } else if (auto tuple = dyn_cast<TupleType>(types.back());
             tuple && state.name.stripDialect() == "tuple") {
    types.assign(tuple.begin(), tuple.end());
    spelling.back() = b.getIndexAttr(std::ssize(operands));
  }
  if (types.size() > std::max<size_t>(operands.size(), 1))
    return parser.emitError(loc, "expected at most one type for each operand");
  types.resize(operands.size(), types.empty() ? Type() : Type(types.back()));
  return parser.resolveOperands(operands, types, loc, state.operands);
}

ParseResult OpParser::parseConstant() {
  ElementsAttr value;
  if (parser.parseOptionalAttrDict(state.attributes) ||
      parser.parseAttribute(value, "value", state.attributes))
    return failure();
  state.addTypes(value.getType());
  return success();
}

ParseResult OpParser::parseLoop() {
  SmallVector<OpAsmParser::Argument> arguments;
  SMLoc loc = parser.getCurrentLocation();
  if (parser.parseAssignmentList(arguments, operands) ||
      parser.parseOptionalColonTypeList(state.types) ||
      parser.resolveOperands(operands, state.types, loc, state.operands) ||
      parser.parseOptionalAttrDictWithKeyword(state.attributes))
    return failure();
  for (auto [argument, type] : llvm::zip(arguments, state.types))
    argument.type = type;
  return failure(parser.parseKeyword("cond") ||
                 parser.parseRegion(*state.addRegion(), arguments) ||
                 parser.parseKeyword("do") ||
                 parser.parseRegion(*state.addRegion(), arguments));
}

/// A body that is named, or else spelled with a pair of arguments per input.
ParseResult OpParser::parseReducer() {
  Region &body = *state.addRegion();
  if (!combiner.empty()) {
    if (state.operands.size() != 2 || !combiner.consume_front("stablehlo."))
      return parser.emitError(parser.getNameLoc(),
                              "expected an op of StableHLO for one input");
    Type type = state.operands.back().getType();
    ImplicitLocOpBuilder inner(state.location, b.getContext());
    Block *block = inner.createBlock(&body, {}, {type, type},
                                     {state.location, state.location});
    Operation *combined =
        createStableHLO(inner, combiner, block->getArguments(), type);
    createStableHLO(inner, "return", combined->getResults(), {});
    return success();
  }
  SmallVector<OpAsmParser::Argument> firsts, seconds;
  if (parser.parseKeyword("reducer"))
    return failure();
  while (succeeded(parser.parseOptionalLParen()))
    if (parser.parseArgument(firsts.emplace_back(), /*allowType=*/true) ||
        parser.parseComma() ||
        parser.parseArgument(seconds.emplace_back(), /*allowType=*/true) ||
        parser.parseRParen())
      return failure();
  firsts.append(seconds);
  return parser.parseRegion(body, firsts);
}

ParseResult OpParser::parse() {
  StringRef name = state.name.stripDialect();
  if (name == "constant")
    return parseConstant();
  if (name == "while")
    return parseLoop();
  if (parseWords())
    return failure();
  keepText(done + StringRef(done, here() - done).rtrim().size());
  // Each input is written beside its start, but all inputs come first.
  if (name == "reduce") {
    SmallVector<Operand> written = operands;
    for (size_t number = 0; number < written.size() / 2 * 2; ++number)
      operands[number / 2 + number % 2 * (written.size() / 2)] =
          written[number];
  }
  if (parseTypes() || (name == "reduce" && parseReducer()))
    return failure();
  state.addAttribute(kSpelling, b.getArrayAttr(spelling));
  return success();
}

static void printReducer(Region &body, OpAsmPrinter &printer) {
  printer << " reducer";
  unsigned inputs = body.getNumArguments() / 2;
  for (unsigned input = 0; input < inputs; ++input) {
    printer << "(";
    printer.printRegionArgument(body.getArgument(input));
    printer << ", ";
    printer.printRegionArgument(body.getArgument(inputs + input));
    printer << ") ";
  }
  printer.printRegion(body, /*printEntryBlockArgs=*/false);
}

static bool isReduction(Operation *op) {
  return op->getNumRegions() == 1 && op->getName().stripDialect() == "reduce";
}

static void printSpelling(Operation *op, OpAsmPrinter &printer) {
  SmallVector<Type> types(op->getOperandTypes());
  llvm::append_range(types, op->getResultTypes());
  bool reduces = isReduction(op), namesBody = false;
  unsigned next = 0, arguments = 0;
  for (Attribute piece : op->getAttrOfType<ArrayAttr>(kSpelling)) {
    if (auto text = dyn_cast<StringAttr>(piece)) {
      printer << text.getValue();
      namesBody |= text.getValue().contains("applies");
    } else if (auto type = dyn_cast<IntegerAttr>(piece)) {
      printer << types[type.getInt()];
    } else if (isa<UnitAttr>(piece)) {
      printer << op->getOperand(
          reduces ? next / 2 + next % 2 * (op->getNumOperands() / 2) : next);
      ++next;
    } else if (auto list = dyn_cast<ArrayAttr>(piece); !list) {
      printer << piece;
    } else if (list.empty()) {
      printer.printRegion(op->getRegion(0), arguments == 0);
    } else {
      printer.printRegionArgument(op->getRegion(0).getArgument(arguments++));
    }
  }
  if (reduces && !namesBody)
    printReducer(op->getRegion(0), printer);
}

/// The generic form could carry any array under this name.
static bool hasSpelling(Operation *op) {
  auto pieces = op->getAttrOfType<ArrayAttr>(kSpelling);
  if (!pieces)
    return false;
  Builder b(op);
  auto regions = llvm::count(pieces, b.getArrayAttr({}));
  auto arguments = llvm::count_if(pieces, llvm::IsaPred<ArrayAttr>) - regions;
  return regions + isReduction(op) == op->getNumRegions() &&
         (arguments == 0 ||
          (regions == 1 && arguments == op->getRegion(0).getNumArguments())) &&
         llvm::count_if(pieces, llvm::IsaPred<UnitAttr>) ==
             op->getNumOperands() &&
         llvm::all_of(pieces, [&](Attribute piece) {
           auto type = dyn_cast<IntegerAttr>(piece);
           return !type || type.getValue().ult(op->getNumOperands() +
                                               op->getNumResults());
         });
}

static ParseResult parseOp(OpAsmParser &parser, OperationState &state) {
  return OpParser(parser, state).parse();
}

namespace {

struct Inliner : DialectInlinerInterface {
  using DialectInlinerInterface::DialectInlinerInterface;
  bool isLegalToInline(Operation *, Region *, bool, IRMapping &) const final {
    return true;
  }
  bool isLegalToInline(Region *, Region *, bool, IRMapping &) const final {
    return true;
  }
};

class Reader : public Dialect {
public:
  std::optional<ParseOpHook> getParseOperationHook(StringRef) const override {
    return ParseOpHook(parseOp);
  }
  llvm::unique_function<void(Operation *, OpAsmPrinter &)>
  getOperationPrinter(Operation *op) const override {
    if (!hasSpelling(op))
      return nullptr;
    return printSpelling;
  }
  Attribute parseAttribute(DialectAsmParser &parser, Type type) const override {
    return OpaqueAttr::get(parser.getBuilder().getStringAttr(getNamespace()),
                           parser.getFullSymbolSpec(),
                           type ? type : parser.getBuilder().getNoneType());
  }

protected:
  Reader(StringRef name, MLIRContext *context, TypeID id)
      : Dialect(name, context, id) {
    allowUnknownOperations();
    allowUnknownTypes();
    addInterfaces<Inliner>();
    // A pass that meets these ops lowers them, and cannot load a dialect.
    context->loadDialect<func::FuncDialect, linalg::LinalgDialect,
                         scf::SCFDialect, SoftmaxDialect>();
  }
};

#define SOFTMAX_DEFINE_READER(Class, name)                                     \
  struct Class : Reader {                                                      \
    MLIR_DEFINE_EXPLICIT_INTERNAL_INLINE_TYPE_ID(Class)                        \
    explicit Class(MLIRContext *context)                                       \
        : Reader(name, context, TypeID::get<Class>()) {}                       \
    static constexpr StringLiteral getDialectNamespace() { return name; }      \
  }

SOFTMAX_DEFINE_READER(StableHLOReader, "stablehlo");
SOFTMAX_DEFINE_READER(CHLOReader, "chlo");
SOFTMAX_DEFINE_READER(MHLOReader, "mhlo");
SOFTMAX_DEFINE_READER(ShardyReader, "sdy");

} // namespace

void softmax::registerStableHLOReader(DialectRegistry &registry) {
  registry.insert<StableHLOReader, CHLOReader, MHLOReader, ShardyReader>();
}

bool softmax::isStableHLO(Operation *op) {
  return isa_and_present<StableHLOReader, CHLOReader, MHLOReader, ShardyReader>(
      op->getDialect());
}

bool softmax::holdsStableHLO(Operation *root) {
  MLIRContext *context = root->getContext();
  auto find = [](Operation *op) {
    return isStableHLO(op) ? WalkResult::interrupt() : WalkResult::advance();
  };
  return (context->getLoadedDialect("stablehlo") ||
          context->getLoadedDialect("chlo")) &&
         root->walk(find).wasInterrupted();
}
