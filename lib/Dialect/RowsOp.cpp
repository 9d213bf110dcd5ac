// Building, querying, parsing and printing a row program.

#include "Syntax.h"
#include "mlir/IR/Builders.h"
#include "mlir/IR/TypeUtilities.h"
#include "softmax/Dialect/SoftmaxOps.h"
#include "llvm/Support/CheckedArithmetic.h"

using namespace mlir;
using namespace mlir::softmax;

static SmallVector<Type> keepTensors(TypeRange types) {
  return llvm::filter_to_vector(types, llvm::IsaPred<RankedTensorType>);
}

void RowsOp::build(OpBuilder &builder, OperationState &state, ValueRange inputs,
                   ValueRange outputs, ArrayRef<int64_t> axes,
                   ArrayRef<AffineMap> maps, ArrayRef<int64_t> side) {
  build(builder, state, keepTensors(outputs.getTypes()), inputs, outputs, axes,
        side, builder.getAffineMapArrayAttr(maps), /*schedules=*/nullptr);
  Block &body = state.regions.front()->emplaceBlock();
  for (Value input : inputs)
    body.addArgument(getElementTypeOrSelf(input), state.location);
}

std::optional<unsigned> RowsOp::getOperandDim(unsigned operand, unsigned dim) {
  return getMap(operand).getResultPosition(getAffineDimExpr(dim, getContext()));
}

std::pair<unsigned, unsigned> RowsOp::findOperandDim(unsigned dim) {
  for (unsigned operand = 0;; ++operand)
    if (std::optional<unsigned> own = getOperandDim(operand, dim))
      return {operand, *own};
}

DimSet RowsOp::getSpan(unsigned operand) {
  DimSet span(getDomainRank());
  for (AffineExpr result : getMap(operand).getResults())
    if (auto dim = dyn_cast<AffineDimExpr>(result))
      span.set(dim.getPosition());
  return span;
}

static DimSet toSet(ArrayRef<int64_t> dims, unsigned rank) {
  DimSet set(rank);
  for (int64_t dim : dims)
    set.set(dim);
  return set;
}

DimSet RowsOp::getReducedDims() { return toSet(getAxes(), getDomainRank()); }

DimSet RowsOp::getSideDims() { return toSet(getSide(), getDomainRank()); }

bool RowsOp::hasChecks() { return !getOps<CheckIndexOp>().empty(); }

SmallVector<int64_t> RowsOp::getStaticDomain() {
  SmallVector<int64_t> sizes(getDomainRank(), ShapedType::kDynamic);
  for (auto [operand, type] : llvm::enumerate(getOperandTypes()))
    for (auto [result, size] : llvm::zip(getMap(operand).getResults(),
                                         cast<ShapedType>(type).getShape()))
      if (auto dim = dyn_cast<AffineDimExpr>(result))
        if (ShapedType::isDynamic(sizes[dim.getPosition()]))
          sizes[dim.getPosition()] = size;
  return sizes;
}

static int64_t multiplySizes(ArrayRef<int64_t> sizes, const DimSet &dims) {
  std::optional<int64_t> product = 1;
  for (int dim : dims.set_bits()) {
    if (sizes[dim] == 0)
      return 0;
    if (product && ShapedType::isStatic(sizes[dim]))
      product = llvm::checkedMul(*product, sizes[dim]);
    else
      product.reset();
  }
  return product.value_or(ShapedType::kDynamic);
}

int64_t RowsOp::getStaticRows() {
  return multiplySizes(getStaticDomain(), getRowDims());
}

int64_t RowsOp::getStaticWidth() {
  return multiplySizes(getStaticDomain(), getReducedDims());
}

void RowsOp::getEffects(
    SmallVectorImpl<MemoryEffects::EffectInstance> &effects) {
  for (OpOperand &operand : getOperation()->getOpOperands()) {
    if (!isa<MemRefType>(operand.get().getType()))
      continue;
    if (isDpsInit(&operand))
      effects.emplace_back(MemoryEffects::Write::get(), &operand);
    else
      effects.emplace_back(MemoryEffects::Read::get(), &operand);
  }
}

/// The maps that the short syntax stands for, or null if an operand has none.
static ArrayAttr inferMaps(MLIRContext *context, TypeRange types,
                           ArrayRef<int64_t> axes) {
  SmallVector<int64_t> ranks;
  for (Type type : types) {
    auto shaped = dyn_cast<ShapedType>(type);
    ranks.push_back(shaped && shaped.hasRank() ? shaped.getRank() : 0);
  }
  int64_t domain = ranks.empty() ? 0 : *llvm::max_element(ranks);
  SmallVector<AffineExpr> rowDims;
  for (int64_t dim = 0; dim < domain; ++dim)
    if (!llvm::is_contained(axes, dim))
      rowDims.push_back(getAffineDimExpr(dim, context));

  SmallVector<AffineMap> maps;
  for (int64_t rank : ranks) {
    if (rank == domain)
      maps.push_back(AffineMap::getMultiDimIdentityMap(domain, context));
    else if (rank == std::ssize(rowDims))
      maps.push_back(AffineMap::get(domain, 0, rowDims, context));
    else if (rank == 0)
      maps.push_back(AffineMap::get(domain, 0, context));
    else
      return nullptr;
  }
  return Builder(context).getAffineMapArrayAttr(maps);
}

/// Parses `(%a, %b : types)`.
static ParseResult parseOperandGroup(OpAsmParser &parser,
                                     SmallVectorImpl<Value> &values) {
  SmallVector<OpAsmParser::UnresolvedOperand> operands;
  SmallVector<Type> types;
  SMLoc loc = parser.getCurrentLocation();
  return failure(parser.parseLParen() || parser.parseOperandList(operands) ||
                 parser.parseColonTypeList(types) || parser.parseRParen() ||
                 parser.resolveOperands(operands, types, loc, values));
}

ParseResult RowsOp::parse(OpAsmParser &parser, OperationState &state) {
  Builder &builder = parser.getBuilder();
  auto &properties = state.getOrAddProperties<Properties>();
  if (parseAxes(parser, properties.axes))
    return failure();
  SmallVector<int64_t> side;
  if (succeeded(parser.parseOptionalKeyword("side"))) {
    auto parseDim = [&] { return parser.parseInteger(side.emplace_back()); };
    if (succeeded(parser.parseOptionalLSquare())
            ? parser.parseCommaSeparatedList(parseDim) || parser.parseRSquare()
            : failed(parseDim()))
      return failure();
  }
  properties.side = builder.getDenseI64ArrayAttr(side);

  if (succeeded(parser.parseOptionalKeyword("maps")) &&
      parser.parseAttribute(properties.maps))
    return failure();
  if (succeeded(parser.parseOptionalKeyword("schedule"))) {
    Attribute schedule;
    if (parser.parseAttribute(schedule))
      return failure();
    auto list = dyn_cast<ArrayAttr>(schedule);
    properties.schedules = list ? list : builder.getArrayAttr(schedule);
  }

  SmallVector<Value> inputs, outputs;
  if (succeeded(parser.parseOptionalKeyword("ins")) &&
      parseOperandGroup(parser, inputs))
    return failure();
  if (parser.parseKeyword("outs") || parseOperandGroup(parser, outputs))
    return failure();
  state.addOperands(inputs);
  state.addOperands(outputs);
  state.addTypes(keepTensors(ValueRange(outputs).getTypes()));
  properties.operandSegmentSizes = {static_cast<int32_t>(inputs.size()),
                                    static_cast<int32_t>(outputs.size())};

  if (!properties.maps && !side.empty())
    return parser.emitError(parser.getNameLoc()) << "needs 'maps' with 'side'";
  if (!properties.maps)
    properties.maps =
        inferMaps(parser.getContext(), ValueRange(state.operands).getTypes(),
                  properties.axes);
  if (!properties.maps)
    return parser.emitError(parser.getNameLoc())
           << "needs 'maps': an operand has neither the domain's rank, nor the "
              "rows' rank, nor rank 0";
  return failure(parser.parseOptionalAttrDictWithKeyword(state.attributes) ||
                 parser.parseRegion(*state.addRegion()));
}

void RowsOp::print(OpAsmPrinter &printer) {
  printer << " ";
  printAxes(printer, *this, getAxesAttr());
  if (getSide().size() > 1)
    printer << " side [" << getSide() << "]";
  else if (!getSide().empty())
    printer << " side " << getSide().front();
  if (!getSide().empty() ||
      getMaps() != inferMaps(getContext(), getOperandTypes(), getAxes()))
    printer << " maps " << getMaps();
  if (ArrayAttr schedules = getSchedulesAttr())
    printer << " schedule "
            << (schedules.size() == 1 ? schedules[0] : schedules);
  if (!getInputs().empty())
    printer << " ins(" << getInputs() << " : " << getInputs().getTypes() << ")";
  printer << " outs(" << getOutputs() << " : " << getOutputs().getTypes()
          << ")";
  printer.printOptionalAttrDictWithKeyword(
      llvm::to_vector(getOperation()->getDiscardableAttrs()));
  printer << " ";
  printer.printRegion(getRegion());
}

bool RowsOp::selects() {
  return llvm::any_of(*getBody(), [&](Operation &inner) {
    return isa<ThresholdOp, ChoiceOp>(inner) ||
           (isa<LargestOp>(inner) && getSideSize() > kMaxSideSize);
  });
}
