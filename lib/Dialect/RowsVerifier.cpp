// The verifiers of a row program and its body. The numbers are those in
// RowOps.td.

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/IR/TypeUtilities.h"
#include "softmax/Dialect/Forms.h"
#include "softmax/Dialect/Operands.h"
#include "softmax/Dialect/Schedule.h"
#include "softmax/Dialect/TileSchedule.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace mlir::softmax;

namespace {

/// A failure, even where nobody sees its message. An `InFlightDiagnostic` that
/// goes nowhere would count as a success.
struct Complaint {
  InFlightDiagnostic diagnostic;

  Complaint &operator<<(auto &&part) {
    diagnostic << part;
    return *this;
  }
  operator LogicalResult() const { return failure(); }
};

} // namespace

using Complain = function_ref<Complaint()>;

bool softmax::isOperandMap(AffineMap map, Value operand) {
  DimSet seen(map.getNumDims());
  for (auto [result, size] : llvm::zip(
           map.getResults(), cast<ShapedType>(operand.getType()).getShape())) {
    auto dim = dyn_cast<AffineDimExpr>(result);
    if (dim ? seen.test(dim.getPosition()) : !(result == 0 && size == 1))
      return false;
    if (dim)
      seen.set(dim.getPosition());
  }
  return map.getNumSymbols() == 0;
}

/// (R2)
static LogicalResult verifyMap(RowsOp op, unsigned operand, Complain error) {
  AffineMap map = op.getMap(operand);
  auto type = cast<ShapedType>(op.getOperand(operand).getType());
  if (map.getNumResults() != type.getRank())
    return error() << "expects the map of operand " << operand << " to have "
                   << type.getRank() << " results, but got "
                   << map.getNumResults();
  if (!isOperandMap(map, op.getOperand(operand)))
    return error()
           << "expects the map of operand " << operand
           << " to give distinct dimensions, or 0 where the size is 1, but got "
           << AffineMapAttr::get(map);
  return success();
}

/// (R3)
static LogicalResult verifyDomain(RowsOp op, Complain error) {
  for (auto [dim, size] : llvm::enumerate(op.getStaticDomain())) {
    bool spanned = false;
    for (auto [operand, type] : llvm::enumerate(op.getOperandTypes())) {
      std::optional<unsigned> own = op.getOperandDim(operand, dim);
      if (!own)
        continue;
      spanned = true;
      int64_t found = cast<ShapedType>(type).getDimSize(*own);
      if (ShapedType::isStatic(found) && found != size)
        return error() << "expects size " << size << " along dimension " << dim
                       << " of the domain, but operand " << operand << " has "
                       << found;
    }
    if (!spanned)
      return error() << "expects an operand to span dimension " << dim
                     << " of the domain, but none does";
  }
  return success();
}

/// (R11)
static LogicalResult verifySide(RowsOp op, Complain error) {
  DimSet taken = op.getReducedDims();
  for (int64_t dim : op.getSide()) {
    if (dim < 0 || dim >= op.getDomainRank() || taken.test(dim))
      return error() << "expects different side dimensions in [0, "
                     << op.getDomainRank()
                     << ") that are not reduced, but got [" << op.getSide()
                     << "]";
    taken.set(dim);
  }
  return success();
}

static LogicalResult verifyOperands(RowsOp op, Complain error) {
  if (op.getOutputs().empty()) // (R5)
    return error() << "expects at least one output";
  if (!op.hasPureTensorSemantics() && !op.hasPureBufferSemantics()) // (R6)
    return error() << "expects all tensors or all memrefs, but got both";
  if (op.getMaps().size() != op.getNumOperands()) // (R1)
    return error() << "expects " << op.getNumOperands()
                   << " maps, one per operand, but got " << op.getMaps().size();
  int64_t rank = op.getDomainRank();
  for (unsigned operand = 0; operand < op.getNumOperands(); ++operand) {
    AffineMap map = op.getMap(operand);
    if (map.getNumDims() != rank || map.getNumSymbols() != 0) // (R1)
      return error() << "expects every map to have " << rank
                     << " dimensions and no symbols, but got "
                     << AffineMapAttr::get(map);
    if (failed(verifyMap(op, operand, error)))
      return failure();
  }
  if (failed(verifyDomain(op, error)))
    return failure();

  int64_t previous = -1;
  for (int64_t axis : op.getAxes()) {
    if (axis <= previous || axis >= rank) // (R4)
      return error() << "expects increasing axes in [0, " << rank
                     << "), but got [" << op.getAxes() << "]";
    previous = axis;
  }

  if (failed(verifySide(op, error)))
    return failure();

  DimSet rowDims = op.getRowDims();
  for (unsigned output = 0; output < op.getOutputs().size(); ++output) {
    unsigned operand = op.getInputs().size() + output;
    DimSet span = op.getSpan(operand) & ~op.getSideDims();
    if (span != rowDims && span != ~op.getSideDims()) // (R5)
      return error() << "expects output " << output
                     << " to span the row dimensions, and all or none of the "
                        "reduced ones, but got "
                     << AffineMapAttr::get(op.getMap(operand));
  }
  return success();
}

LogicalResult RowsOp::verify() {
  return verifyOperands(*this, [&] { return Complaint{emitOpError()}; });
}

bool softmax::hasLegalOperands(RowsOp op) {
  return succeeded(verifyOperands(op, [] { return Complaint(); }));
}

bool softmax::isPlainScalar(Type type) {
  if (type.isSignlessInteger())
    return type.getIntOrFloatBitWidth() <= 64;
  return type.isIndex() || isSupportedFloat(type);
}

static SmallVector<Type> getElementTypes(ValueRange values) {
  return llvm::map_to_vector(
      values, [](Value value) { return getElementTypeOrSelf(value); });
}

/// (R12)
static LogicalResult verifyReduction(Operation *op,
                                     const Variation &variation) {
  Value perRow =
      TypeSwitch<Operation *, Value>(op)
          .Case<OnlineSumOp, OnlineMomentOp>(
              [](auto online) { return online.getRate(); })
          .Case([](GatherOp gather) { return gather.getPosition(); })
          .Case([](SurveyOp survey) { return survey.getSize(); })
          .Case([](ThresholdOp cut) -> Value {
            return cut.getCount() ? Value(cut.getCount()) : cut.getShare();
          })
          .Case([](ChoiceOp choice) { return choice.getBits(); })
          .Default(Value());
  if (perRow && variation.variesInRow(perRow))
    return op->emitOpError()
           << "expects one "
           << (isa<GatherOp>(op)      ? "position"
               : isa<SurveyOp>(op)    ? "size"
               : isa<ThresholdOp>(op) ? "limit"
               : isa<ChoiceOp>(op)    ? "set of bits"
                                      : "rate")
           << " per row, but got one that varies along the row";
  return success();
}

/// `user` is what needs the program to have this form.
static LogicalResult verifyForm(RowsOp op, Form form, const Twine &user) {
  std::optional<Breach> breach = findBreach(op, form);
  if (!breach)
    return success();
  return breach->op->emitOpError()
         << "expects " << breach->expectation << ", as " << user << " needs";
}

static LogicalResult verifySchedule(RowsOp op, Attribute attr) {
  if (op.selects())
    return op.emitOpError() << "selects, and so takes no schedule";
  auto tiles = dyn_cast<TilesAttr>(attr);
  if (failed(tiles ? verifyForm(op, Form::Attention, "#softmax.tiles")
                   : verifyForm(op, Form::Rows, "#softmax.schedule")))
    return failure();
  std::optional<std::string> fault =
      tiles
          ? TileSchedule::from(tiles).findFault(op)
          : Schedule::from(cast<ScheduleAttr>(attr)).findFault(RowProfile(op));
  if (fault)
    return op.emitOpError() << "has an illegal schedule: " << *fault;
  return success();
}

/// (U1), (U2)
static LogicalResult verifyRoundingMarks(Operation *op) {
  for (StringRef name : {kStorage, kDeliberate})
    if (Attribute mark = op->getDiscardableAttr(name);
        mark && !(isa<UnitAttr>(mark) && isa<arith::TruncFOp>(op)))
      return op->emitOpError() << "cannot have " << name
                               << ", which is a unit attribute of arith.truncf";
  if (op->hasAttr(kStorage) && op->hasAttr(kDeliberate))
    return op->emitOpError()
           << "cannot have both " << kStorage << " and " << kDeliberate;
  return success();
}

LogicalResult RowsOp::verifyRegions() {
  Block *body = getBody();
  SmallVector<Type> arguments(body->getArgumentTypes());
  if (arguments != getElementTypes(getInputs())) // (R7)
    return emitOpError() << "expects body arguments of types ("
                         << getElementTypes(getInputs()) << "), but got ("
                         << arguments << ")";
  for (Operation &op : *body) // (R8)
    if (!isa_and_present<arith::ArithDialect, math::MathDialect,
                         SoftmaxDialect>(op.getDialect()) ||
        !llvm::all_of(op.getOperandTypes(), isPlainScalar) ||
        !llvm::all_of(op.getResultTypes(), isPlainScalar))
      return op.emitOpError() << "cannot be in a row program, which holds only "
                                 "scalar arith, math and softmax ops";

  for (Operation &op : *body)
    if (failed(verifyRoundingMarks(&op)))
      return failure();

  SmallVector<Type> yielded(getYielded().getTypes());
  if (yielded != getElementTypes(getOutputs())) // (R9)
    return emitOpError() << "expects the body to yield ("
                         << getElementTypes(getOutputs()) << "), but got ("
                         << yielded << ")";
  Variation variation(*this);
  for (Operation &op : *body)
    if (op.hasTrait<Reduction>() && failed(verifyReduction(&op, variation)))
      return failure();
  if (auto found =
          llvm::find_if(*body, llvm::IsaPred<LargestOp, ThresholdOp, ChoiceOp,
                                             SurveyOp, CheckIndexOp>);
      found != body->end() && // (D3), (D6), (D7), (I2)
      failed(verifyForm(*this, Form::Rows, found->getName().getStringRef())))
    return failure();
  for (CheckIndexOp check : getOps<CheckIndexOp>())
    for (OpOperand &operand : check->getOpOperands())
      if (variation.variesInRow(operand.get())) // (I1)
        return check.emitOpError()
               << "expects operands that do not vary along the row, but "
                  "operand "
               << operand.getOperandNumber() << " does";
  for (auto [output, value] : llvm::enumerate(getYielded())) {
    DimSet lacking =
        variation.getDims(value) & ~getSpan(getInputs().size() + output);
    if (lacking.any()) // (R10)
      return emitOpError() << "yields a value that varies along dimension "
                           << lacking.find_first() << " into output " << output
                           << ", which does not span it";
  }

  for (Attribute attr :
       getSchedules().value_or(ArrayAttr::get(getContext(), {})))
    if (failed(verifySchedule(*this, attr)))
      return failure();
  return success();
}

/// (D1)
static LogicalResult verifyDomainDim(Operation *op, IntegerAttr dim) {
  int64_t rank = cast<RowsOp>(op->getParentOp()).getDomainRank();
  if (dim.getInt() < 0 || dim.getInt() >= rank)
    return op->emitOpError() << "expects a dimension in [0, " << rank
                             << "), but got " << dim.getInt();
  return success();
}

LogicalResult IndexOp::verify() { return verifyDomainDim(*this, getDimAttr()); }

LogicalResult SizeOp::verify() { return verifyDomainDim(*this, getDimAttr()); }

/// (D2)
static LogicalResult verifySideDim(Operation *op, IntegerAttr dim) {
  ArrayRef<int64_t> side = cast<RowsOp>(op->getParentOp()).getSide();
  if (!llvm::is_contained(side, dim.getInt()))
    return op->emitOpError() << "expects one of the side dimensions [" << side
                             << "], but got " << dim.getInt();
  return success();
}

LogicalResult SideSumOp::verify() { return verifySideDim(*this, getDimAttr()); }

int64_t DotOp::getContractedDim() {
  IntegerAttr dim = getDimAttr();
  return dim ? dim.getInt()
             : cast<RowsOp>((*this)->getParentOp()).getSide().front();
}

LogicalResult DotOp::verify() {
  if (cast<RowsOp>((*this)->getParentOp()).getSide().empty()) // (D4)
    return emitOpError() << "expects a program with a side dimension";
  for (Type type : getOperandTypes())
    if (type.getIntOrFloatBitWidth() >
        getType().getIntOrFloatBitWidth()) // (D5)
      return emitOpError() << "expects a result no narrower than " << type
                           << ", but got " << getType();
  return getDimAttr() ? verifySideDim(*this, getDimAttr()) : success();
}

LogicalResult LargestOp::verify() {
  if (failed(verifySideDim(*this, getDimAttr())))
    return failure();
  RowsOp rows = cast<RowsOp>(getOperation()->getParentOp());
  int64_t width = rows.getStaticWidth(), count = rows.getSideSize();
  int64_t most = rows.selects() ? kMaxSelectedWidth : kMaxRankedWidth;
  if (ShapedType::isStatic(width) && (width < count || width > most)) // (D3)
    return emitOpError() << "expects rows of " << count << " to " << most
                         << " elements, but got " << width;
  return success();
}

LogicalResult CheckIndexOp::verify() {
  if (getWhat().empty() || !llvm::all_of(getWhat(), llvm::isPrint)) // (I3)
    return emitOpError() << "expects a name in printable ASCII, but got "
                         << getWhatAttr();
  if (getIndex() ? !getHigh() : !getUnless() || getNumOperands() > 1) // (I4)
    return emitOpError("expects an index and 'below', or else only 'unless'");
  return success();
}

LogicalResult OnlineMomentOp::verify() {
  if (getFactors().empty() || getFactors().size() > kMaxMomentFactors) // (M1)
    return emitOpError() << "expects 1 to " << kMaxMomentFactors
                         << " factors, but got " << getFactors().size();
  for (Type type : getOperandTypes())
    if (type != getType() && !type.isInteger(1)) // (M1)
      return emitOpError() << "expects operands of type " << getType()
                           << ", but got " << type;
  if (getRate() && !getScore()) // (M2)
    return emitOpError() << "expects a score for its rate";
  return success();
}
