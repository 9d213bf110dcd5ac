#include "Entry.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/IR/Dominance.h"
#include "mlir/Transforms/CSE.h"
#include "softmax/Conversion/HostFunction.h"
#include "softmax/Support/Storage.h"

using namespace mlir;
using namespace mlir::softmax;

static bool isPassable(Type type) {
  auto tensor = dyn_cast<RankedTensorType>(type);
  return tensor && !tensor.getEncoding() && isStorable(tensor.getElementType());
}

static bool isLowerable(Operation *op) {
  if (auto rows = dyn_cast<RowsOp>(op))
    return rows.hasPureTensorSemantics();
  if (auto constant = dyn_cast<arith::ConstantOp>(op))
    return !isa<ShapedType>(constant.getType()) ||
           (isa<DenseElementsAttr>(constant.getValue()) &&
            isPassable(constant.getType()));
  if (isa<arith::ArithDialect, math::MathDialect>(op->getDialect()))
    return llvm::none_of(op->getResultTypes(), llvm::IsaPred<ShapedType>);
  return isa<func::ReturnOp, tensor::CastOp, tensor::CollapseShapeOp,
             tensor::DimOp, tensor::EmptyOp, tensor::ExpandShapeOp>(op) &&
         llvm::none_of(op->getResultTypes(), llvm::IsaPred<UnrankedTensorType>);
}

LogicalResult softmax::checkLowerable(func::FuncOp func) {
  FunctionType type = func.getFunctionType();
  for (auto [kind, types] : {std::pair{"argument", type.getInputs()},
                             std::pair{"result", type.getResults()}})
    for (auto [index, each] : llvm::enumerate(types))
      if (!isPassable(each))
        return emitError(func.getLoc())
               << "cannot compile @" << func.getName() << ": expected " << kind
               << " " << index
               << " to be a ranked tensor of f16, bf16, f32, f64 or integers, "
                  "but found "
               << each;
  if (type.getNumResults() == 0)
    return emitError(func.getLoc())
           << "cannot compile @" << func.getName() << ": it has no result";
  for (Operation &op : func.getOps()) {
    if (!op.getDialect() || !isLowerable(&op)) {
      InFlightDiagnostic error = emitError(op.getLoc())
                                 << "cannot compile '" << op.getName() << "'";
      if (isa_and_present<SoftmaxDialect>(op.getDialect()) && !isa<RowsOp>(op))
        return error << ": run --softmax-decompose first";
      return error << ": expected row programs on tensors, constants, and ops "
                      "on shapes only";
    }
  }
  return success();
}

/// Whether output argument `output` may be the memory of `input`: one row
/// program writes it element by element, and is the last to read `input`.
static bool mayAlias(BlockArgument input, BlockArgument output) {
  OpOperand *write = nullptr;
  for (OpOperand &use : output.getUses()) {
    auto user = dyn_cast<RowsOp>(use.getOwner());
    if (user && user.isDpsInit(&use))
      write = &use;
  }
  if (!write ||
      getStorageBytes(input.getType()) != getStorageBytes(output.getType()))
    return false;
  auto writer = cast<RowsOp>(write->getOwner());
  if (!writer.spansRows(write->getOperandNumber()))
    return false;
  return llvm::all_of(input.getUses(), [&](OpOperand &use) {
    Operation *user = use.getOwner();
    if (user == writer)
      return writer.getMap(use.getOperandNumber()) ==
             writer.getMap(write->getOperandNumber());
    if (isa<RowsOp>(user))
      return user->isBeforeInBlock(writer);
    // A view may be read at any time.
    return llvm::none_of(user->getResultTypes(), llvm::IsaPred<MemRefType>);
  });
}

static void recordInPlace(func::FuncOp func, unsigned inputs) {
  SmallVector<int64_t> pairs;
  for (BlockArgument input : func.getArguments().take_front(inputs))
    for (BlockArgument output : func.getArguments().drop_front(inputs))
      if (mayAlias(input, output))
        pairs.append({input.getArgNumber(), output.getArgNumber() - inputs});
  func->setAttr(kInPlaceAttr, DenseI64ArrayAttr::get(func.getContext(), pairs));
}

LogicalResult softmax::lowerEntries(ModuleOp module, RowLowering lowerRows) {
  SmallVector<func::FuncOp> entries;
  SymbolTable symbols(module);
  for (auto func : module.getOps<func::FuncOp>()) {
    if (!func.isPublic() || func.isExternal() || func->hasAttr(kSignatureAttr))
      continue;
    if (failed(checkLowerable(func)))
      return failure();
    for (StringRef suffix : {kSizesSuffix, kWorkspaceSuffix})
      if (Operation *taken = symbols.lookup((func.getName() + suffix).str()))
        return emitError(taken->getLoc())
               << "this name is needed to compile @" << func.getName();
    entries.push_back(func);
  }

  IRRewriter rewriter(module.getContext());
  for (func::FuncOp func : entries) {
    unsigned inputs = func.getNumArguments();
    if (failed(bufferizeEntry(func)))
      return failure();
    recordInPlace(func, inputs);
    for (RowsOp rows : llvm::make_early_inc_range(func.getOps<RowsOp>())) {
      if (failed(lowerRows(rows)))
        return failure();
      rows.erase();
    }
    planWorkspace(func);
    DominanceInfo dominance;
    eliminateCommonSubExpressions(rewriter, dominance, func);
  }
  return success();
}
