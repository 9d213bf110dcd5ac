// --softmax-outline: each stable row program in a function of its own, and a
// call in its place.

#include "softmax/Transforms/Outline.h"

#include "Fuse/RowsBuilder.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/IR/IRMapping.h"
#include "mlir/IR/Matchers.h"
#include "mlir/Pass/PassManager.h"
#include "mlir/Transforms/RegionUtils.h"
#include "softmax/StableHLO/StableHLO.h"
#include "softmax/Support/Modules.h"
#include "softmax/Support/Remark.h"
#include "softmax/Transforms/Passes.h"

namespace mlir::softmax {
#define GEN_PASS_DEF_OUTLINEPASS
#include "softmax/Transforms/Passes.h.inc"
} // namespace mlir::softmax

using namespace mlir;
using namespace mlir::softmax;

/// Whether the function makes `value` itself, which saves the host a tensor.
static bool isMadeInside(Value value) {
  Attribute constant;
  if (value.getDefiningOp<arith::ConstantOp>() &&
      matchPattern(value, m_Constant(&constant)))
    return !isa<ShapedType>(value.getType()) ||
           isa<SplatElementsAttr>(constant);
  auto empty = value.getDefiningOp<tensor::EmptyOp>();
  return empty && empty.getType().hasStaticShape();
}

/// An input with a size along `dim` of the domain, and its own dimension.
static std::optional<std::pair<Value, unsigned>> findSize(RowsOp op,
                                                          AffineExpr dim) {
  for (auto [number, input] : llvm::enumerate(op.getInputs()))
    if (std::optional<unsigned> own = op.getMap(number).getResultPosition(dim))
      return std::pair(input, *own);
  return std::nullopt;
}

/// Whether a destination follows from the inputs' sizes.
static bool isImplied(OpOperand &use) {
  auto op = dyn_cast<RowsOp>(use.getOwner());
  auto type = dyn_cast<RankedTensorType>(use.get().getType());
  return op && type && op.isDpsInit(&use) &&
         llvm::all_of(llvm::seq(type.getRank()), [&](int64_t dim) {
           return !type.isDynamicDim(dim) ||
                  findSize(op,
                           op.getMap(use.getOperandNumber()).getResult(dim));
         });
}

/// The C interface takes only tensors.
static Value box(ImplicitLocOpBuilder &b, Value value) {
  if (isa<ShapedType>(value.getType()))
    return value;
  if (value.getType().isIndex())
    value = arith::IndexCastOp::create(b, b.getI64Type(), value);
  return tensor::FromElementsOp::create(
      b, RankedTensorType::get({}, value.getType()), value);
}

static Value unbox(ImplicitLocOpBuilder &b, Value argument, Type type) {
  if (isa<ShapedType>(type))
    return argument;
  Value value = tensor::ExtractOp::create(b, argument, ValueRange());
  return type.isIndex() ? arith::IndexCastOp::create(b, type, value) : value;
}

/// The places of all ops that went into `op`.
static Location findCovered(Operation *op) {
  SetVector<Location> places;
  places.insert(op->getLoc());
  op->walk([&](Operation *inner) { places.insert(inner->getLoc()); });
  return FusedLoc::get(op->getContext(), places.getArrayRef());
}

func::CallOp softmax::outline(Operation *op, SymbolTable &symbols,
                              Operation *host, const Twine &name) {
  SetVector<Value> needed;
  for (OpOperand &use : op->getOpOperands())
    if (!isImplied(use))
      needed.insert(use.get());
  getUsedValuesDefinedAbove(op->getRegions(), needed);
  auto passed = llvm::filter_to_vector(needed, std::not_fn(isMadeInside));
  // The inputs say on which device a call runs.
  ImplicitLocOpBuilder b(op->getLoc(), op);
  if (passed.empty())
    passed.push_back(
        tensor::EmptyOp::create(b, ArrayRef<int64_t>(), b.getI1Type()));
  auto operands =
      llvm::map_to_vector(passed, [&](Value value) { return box(b, value); });

  auto function = func::FuncOp::create(
      op->getLoc(), name.str(),
      b.getFunctionType(ValueRange(operands).getTypes(), op->getResultTypes()));
  function.setPrivate();
  function->setDiscardableAttr(kOutlined, b.getUnitAttr());
  symbols.insert(function, host->getIterator());
  auto call = func::CallOp::create(b, findCovered(op), function, operands);
  if (Attribute phase = op->removeDiscardableAttr(kPhase))
    call->setDiscardableAttr(kPhase, phase);

  b.setInsertionPointToStart(function.addEntryBlock());
  IRMapping inside;
  for (auto [value, argument] : llvm::zip(passed, function.getArguments()))
    inside.map(value, unbox(b, argument, value.getType()));
  for (Value value : llvm::make_filter_range(needed, isMadeInside))
    b.clone(*value.getDefiningOp(), inside);
  SmallVector<std::pair<unsigned, Value>> inits;
  for (OpOperand &use :
       llvm::make_filter_range(op->getOpOperands(), isImplied)) {
    auto rows = cast<RowsOp>(op);
    auto type = cast<RankedTensorType>(use.get().getType());
    SmallVector<Value> sizes;
    for (int64_t dim = 0; dim < type.getRank(); ++dim)
      if (auto found = findSize(
              rows, rows.getMap(use.getOperandNumber()).getResult(dim));
          found && type.isDynamicDim(dim))
        sizes.push_back(b.createOrFold<tensor::DimOp>(
            inside.lookup(found->first), found->second));
    inits.emplace_back(use.getOperandNumber(),
                       tensor::EmptyOp::create(b, type, sizes));
  }
  Operation *copy = b.clone(*op, inside);
  for (auto [number, init] : inits)
    copy->setOperand(number, init);
  func::ReturnOp::create(b, copy->getResults());
  replaceAndErase(op, Results(call.getResults()));
  return call;
}

namespace {
struct Outline : softmax::impl::OutlinePassBase<Outline> {
  using Base::Base;

  void outlineAll(ModuleOp module) {
    SymbolTable symbols(module);
    for (auto host : llvm::to_vector(module.getOps<FunctionOpInterface>())) {
      if (host->hasAttr(kOutlined))
        continue;
      SmallVector<RowsOp> ours;
      host.walk([&](RowsOp op) {
        if (op->hasAttr(kNode))
          return;
        if (SymbolTable::getNearestSymbolTable(op) == module)
          ours.push_back(op);
        else
          emitWarning(op.getLoc())
              << "this row program stays in place: MLIR allows no call from "
                 "inside an unregistered op that has one region";
      });
      for (auto [number, op] : llvm::enumerate(ours)) {
        Location loc = op.getLoc();
        func::CallOp call = outline(
            op, symbols, host, host.getName() + "_softmax_" + Twine(number));
        explain("Outline", loc, "outlined as @" + call.getCallee(), remarks);
      }
    }
  }

  void runOnOperation() override {
    StableHLOView view(getOperation());
    OpPassManager pm(ModuleOp::getOperationName());
    pm.addPass(createDifferentiatePass({/*onRequest=*/true}));
    pm.addPass(createRaisePass({remarks, /*forHost=*/true}));
    pm.addPass(createConvertToRowsPass({remarks, /*namedOnly=*/true}));
    pm.addPass(createSimplifyMasksPass());
    pm.addPass(createStabilizePass({remarks, strict}));
    if (failed(runPipeline(pm, getOperation())))
      return signalPassFailure();
    for (ModuleOp module : listModules(getOperation()))
      outlineAll(module);
  }
};
} // namespace
