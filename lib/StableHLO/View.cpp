// Turns what is left of the descriptions into StableHLO again.

#include "Addressing.h"
#include "Lowering.h"
#include "Reader.h"
#include "Scalars.h"
#include "mlir/IR/Matchers.h"
#include "softmax/Dialect/SoftmaxOps.h"
#include "softmax/Support/Float.h"
#include "softmax/Support/Marks.h"
#include "llvm/Support/FormatVariadic.h"

using namespace mlir;
using namespace mlir::softmax;
using Origin = StableHLOView::Origin;

/// XLA would store each element of a splat.
static Value emitConstant(ImplicitLocOpBuilder &b, DenseElementsAttr elements) {
  ShapedType type = elements.getType();
  bool spreads = elements.isSplat() && type.getRank() > 0;
  if (spreads)
    elements = elements.resizeSplat(type.clone(ArrayRef<int64_t>()));
  Operation *op = createStableHLO(b, "constant", {}, elements.getType(),
                                  b.getNamedAttr("value", elements));
  if (spreads)
    op = createStableHLO(
        b, "broadcast_in_dim", op->getResults(), type,
        b.getNamedAttr("broadcast_dimensions", b.getDenseI64ArrayAttr({})));
  return op->getResult(0);
}

static Value emitNumber(ImplicitLocOpBuilder &b, Type element, double number) {
  return emitConstant(b,
                      DenseElementsAttr::get(RankedTensorType::get({}, element),
                                             b.getFloatAttr(element, number)));
}

static bool startsFromZero(ForeignRole role) {
  return llvm::is_contained(
      {ForeignRole::Adds, ForeignRole::FillsZeros, ForeignRole::Sums}, role);
}

/// The body of a scatter or a scan, for the role and the type that it has now.
static void writeBody(Region &body, ForeignRole role, Type element,
                      Location loc) {
  body.getBlocks().clear();
  ImplicitLocOpBuilder b(loc, loc.getContext());
  auto type = RankedTensorType::get({}, element);
  Values x(b.createBlock(&body, {}, {type, type}, {loc, loc})->getArguments());
  auto apply = [&](StringRef name, ValueRange operands) {
    Type result = name == "is_finite" ? type.clone(b.getI1Type()) : type;
    return createStableHLO(b, name, operands, result)->getResult(0);
  };
  Value result = x.back();
  if (role != ForeignRole::Moves)
    result = apply(startsFromZero(role) ? "add" : "maximum", x);
  if (role == ForeignRole::ScansLogarithms) {
    Value gap = apply("subtract", {apply("minimum", x), result});
    Value sum = apply(
        "add", {result, apply("log_plus_one", apply("exponential", gap))});
    result = apply("select", {apply("is_finite", result), sum, result});
  }
  createStableHLO(b, "return", result, {});
}

/// The gather that reads the places to which `scatter` adds.
static Operation *emitGather(ImplicitLocOpBuilder &b, Operation *scatter,
                             ForeignOp op) {
  auto getShape = [](Value tensor) {
    return cast<ShapedType>(tensor.getType()).getShape();
  };
  Value table = op.getData().front(), indices = op.getOthers().front();
  Addressing at = Addressing::read(Fields(scatter), getShape(table),
                                   getShape(indices), getShape(op.getResult()))
                      .value_or(Addressing());
  auto list = [](const Ints &dims) {
    return llvm::make_range(dims.begin(), dims.end());
  };
  std::string text = llvm::formatv(
      "gather<offset_dims = [{0}], collapsed_slice_dims = [{1}], "
      "operand_batching_dims = [{2}], start_indices_batching_dims = [{3}], "
      "start_index_map = [{4}], index_vector_dim = {5}>",
      list(at.windowDims), list(at.collapsedDims), list(at.batchDims),
      list(at.indexBatchDims), list(at.startDims), at.vectorDim);
  return createStableHLO(
      b, "gather", {table, indices}, op.getType(),
      {b.getNamedAttr("dimension_numbers",
                      OpaqueAttr::get(b.getStringAttr("stablehlo"), text,
                                      b.getNoneType())),
       b.getNamedAttr("slice_sizes", b.getDenseI64ArrayAttr(at.window))});
}

/// The original on the description's operands, which a copy has in other types.
static Operation *restorePlain(ImplicitLocOpBuilder &b, Operation *op,
                               const Origin &origin) {
  auto copy = op->hasAttr(kCopyOf) ? dyn_cast<ForeignOp>(op) : nullptr;
  if (copy && copy.getRole() == ForeignRole::Gathers)
    return emitGather(b, origin.op.get(), copy);
  Type element = getElementTypeOrSelf(op->getResult(0));
  Values operands;
  for (const auto &source : origin.operands) {
    if (const auto *number = std::get_if<unsigned>(&source)) {
      operands.push_back(op->getOperand(*number));
      continue;
    }
    auto constant = cast<DenseElementsAttr>(*std::get_if<TypedAttr>(&source));
    if (!copy)
      operands.push_back(emitConstant(b, constant));
    else if (copy.getRole() == ForeignRole::Fills)
      operands.push_back(emitNumber(
          b, element, constant.getSplatValue<APFloat>().convertToDouble()));
    else
      operands.push_back(emitNumber(
          b, element, startsFromZero(copy.getRole()) ? 0 : -kInfinity));
  }
  Operation *restored = b.clone(*origin.op.get());
  restored->setOperands(operands);
  for (auto [result, type] :
       llvm::zip(restored->getResults(), op->getResultTypes()))
    result.setType(type);
  if (copy && restored->getNumRegions() == 1)
    writeBody(restored->getRegion(0), copy.getRole(), element, b.getLoc());
  return restored;
}

/// The tensor that a condition or an index was read from.
static Value findTensor(Value scalar) {
  while (!isa<TensorType>(scalar.getType()))
    scalar = scalar.getDefiningOp()->getOperand(0);
  return scalar;
}

static Operation *restoreControl(ImplicitLocOpBuilder &b, Operation *op,
                                 const Origin &origin) {
  Operation *model = origin.op.get();
  Values operands(op->getOperands());
  if (!isa<scf::WhileOp>(op))
    operands = {findTensor(operands.front())};
  unsigned count = op->getNumRegions();
  Operation *restored =
      createStableHLO(b, model->getName().stripDialect(), operands,
                      op->getResultTypes(), model->getAttrs(), count);
  for (auto [number, region] : llvm::enumerate(restored->getRegions())) {
    region.takeBody(
        op->getRegion((number + isa<scf::IndexSwitchOp>(op)) % count));
    Operation *last = &region.front().back();
    ImplicitLocOpBuilder inner(last->getLoc(), last);
    Values results(last->getOperands());
    if (isa<scf::ConditionOp>(last))
      results = {findTensor(results.front())};
    createStableHLO(inner, "return", results, {});
    last->erase();
  }
  return restored;
}

/// Ops that the lowering or a pass has made, and that StableHLO has too.
static Value restoreUnmarked(ImplicitLocOpBuilder &b, Operation *op) {
  auto type = op->getNumResults() == 1
                  ? dyn_cast<RankedTensorType>(op->getResult(0).getType())
                  : nullptr;
  if (!type || !type.hasStaticShape() || !type.getElementType().isIntOrFloat())
    return nullptr;
  if (isa<tensor::CastOp, tensor::CollapseShapeOp, tensor::ExpandShapeOp>(op)) {
    Value source = op->getOperand(0);
    if (!cast<ShapedType>(source.getType()).hasStaticShape())
      return nullptr;
    return createStableHLO(b, "reshape", source, type)->getResult(0);
  }
  DenseElementsAttr elements =
      isa<arith::ConstantOp>(op) ? findElements(op->getResult(0)) : nullptr;
  if (TypedAttr element; isa<tensor::SplatOp>(op) &&
                         matchPattern(op->getOperand(0), m_Constant(&element)))
    elements = DenseElementsAttr::get(type, element);
  if (isa<tensor::EmptyOp>(op) &&
      llvm::none_of(op->getUsers(), llvm::IsaPred<DestinationStyleOpInterface>))
    elements = cast<DenseElementsAttr>(b.getZeroAttr(type));
  return elements ? emitConstant(b, elements) : nullptr;
}

static IntegerAttr findNumber(Operation *op) {
  auto own = op->getAttrOfType<IntegerAttr>(kNode);
  return own ? own : op->getAttrOfType<IntegerAttr>(kCopyOf);
}

StableHLOView::StableHLOView(Operation *root) : root(root) {
  // Another view has numbered the ops, or a host has.
  auto isNumbered = [](Operation *op) {
    return findNumber(op) ? WalkResult::interrupt() : WalkResult::advance();
  };
  if (holdsStableHLO(root) && !root->walk(isNumbered).wasInterrupted())
    hasChanged = lowerOps(root, &origins);
  if (hasChanged)
    eraseDeadHelpers(root);
}

StableHLOView::~StableHLOView() {
  if (!hasChanged)
    return;
  eraseDeadHelpers(root);
  root->walk([&](Operation *op) {
    op->removeDiscardableAttr(kPhase);
    IntegerAttr number = findNumber(op);
    if (!number)
      return;
    const Origin &origin = origins[number.getInt()];
    ImplicitLocOpBuilder b(op->getLoc(), op);
    op->replaceAllUsesWith(isa<DestinationStyleOpInterface>(op)
                               ? restorePlain(b, op, origin)
                               : restoreControl(b, op, origin));
    op->erase();
  });
  eraseDeadHelpers(root);
  root->walk<WalkOrder::PreOrder>([&](Operation *op) {
    ImplicitLocOpBuilder b(op->getLoc(), op->getContext());
    if (op == root || op->hasAttr(kOutlined))
      return op == root ? WalkResult::advance() : WalkResult::skip();
    b.setInsertionPoint(op);
    Value restored = restoreUnmarked(b, op);
    if (!restored)
      return WalkResult::advance();
    op->getResult(0).replaceAllUsesWith(restored);
    op->erase();
    return WalkResult::skip();
  });
  eraseDeadHelpers(root);
}
