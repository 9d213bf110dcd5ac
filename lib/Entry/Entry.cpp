#include "Entry.h"

#include "mlir/Dialect/Affine/IR/AffineOps.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/ControlFlow/IR/ControlFlowOps.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "softmax/Analysis/ControlFlow.h"
#include "softmax/Conversion/HostFunction.h"
#include "softmax/StableHLO/StableHLO.h"
#include "softmax/Support/Input.h"
#include "softmax/Support/Storage.h"

using namespace mlir;
using namespace mlir::softmax;

static bool isHoldable(Type type) {
  auto tensor = dyn_cast<RankedTensorType>(type);
  if (!tensor)
    return !isa<ShapedType>(type);
  return isPlainTensor(type) ||
         (!tensor.getEncoding() && tensor.getElementType().isIndex());
}

static bool isScalarOp(Operation *op) {
  if (auto size = dyn_cast<tensor::DimOp>(op)) {
    std::optional<int64_t> dim = size.getConstantIndex();
    auto source = dyn_cast<RankedTensorType>(size.getSource().getType());
    return source && dim && 0 <= *dim && *dim < source.getRank();
  }
  return (isa_and_present<arith::ArithDialect, math::MathDialect>(
              op->getDialect()) ||
          isa<affine::AffineApplyOp, affine::AffineMaxOp, affine::AffineMinOp,
              cf::AssertOp, tensor::ExtractOp>(op)) &&
         llvm::none_of(op->getResultTypes(), llvm::IsaPred<ShapedType>);
}

static bool isLowerableInBody(Operation *op) {
  return isScalarOp(op) ||
         ((isControlFlow(op) || isa<linalg::IndexOp, linalg::YieldOp,
                                    scf::ConditionOp, scf::YieldOp>(op)) &&
          llvm::none_of(op->getResultTypes(), llvm::IsaPred<ShapedType>));
}

static bool hasPlainMaps(linalg::LinalgOp op) {
  bool isPlain = true;
  for (AffineMap map : op.getIndexingMapsArray())
    for (AffineExpr result : map.getResults())
      result.walk([&](AffineExpr expr) {
        isPlain &= expr.isPureAffine() && !isa<AffineSymbolExpr>(expr);
        auto binary = dyn_cast<AffineBinaryOpExpr>(expr);
        if (!binary || expr.getKind() == AffineExprKind::Add ||
            expr.getKind() == AffineExprKind::Mul)
          return;
        auto divisor = dyn_cast<AffineConstantExpr>(binary.getRHS());
        isPlain &= divisor && divisor.getValue() > 0;
      });
  return isPlain;
}

static bool isLowerable(Operation *op) {
  if (!llvm::all_of(op->getResultTypes(), isHoldable))
    return false;
  if (auto rows = dyn_cast<RowsOp>(op))
    return rows.hasPureTensorSemantics();
  if (auto structured = dyn_cast<linalg::LinalgOp>(op))
    return structured.hasPureTensorSemantics() && hasPlainMaps(structured);
  if (auto constant = dyn_cast<arith::ConstantOp>(op))
    return !isa<ShapedType>(constant.getType()) ||
           isa<DenseElementsAttr>(constant.getValue());
  return isScalarOp(op) || isControlFlow(op) ||
         isa<func::ReturnOp, scf::ConditionOp, scf::YieldOp, tensor::CastOp,
             tensor::CollapseShapeOp, tensor::EmptyOp, tensor::ExpandShapeOp,
             tensor::ExtractSliceOp, tensor::InsertSliceOp>(op);
}

static LogicalResult refuse(Operation *op) {
  InFlightDiagnostic error = emitError(op->getLoc())
                             << "cannot compile '" << op->getName() << "'";
  if (isa<ForeignOp>(op))
    return error << ": only the host compiler can, after --softmax-outline";
  if (isa_and_present<SoftmaxDialect>(op->getDialect()) && !isa<RowsOp>(op))
    return error << ": run --softmax-decompose first";
  for (Type type : op->getResultTypes())
    if (!isHoldable(type))
      return error << ": expected ranked tensors of f16, bf16, f32, f64, "
                      "integers or indices, but found "
                   << type;
  if (isa<arith::ConstantOp>(op))
    return error << ": expected all of its elements to be in the file";
  if (isa<func::CallOp>(op))
    return error << ": expected a callee that has a body, and does not call "
                    "itself";
  if (op->getParentOfType<linalg::LinalgOp>())
    return error << ": expected scalar code in the body of a structured op";
  if (isStableHLO(op))
    return error << ": it has no lowering with these attributes and types";
  return error << ": expected row programs, structured linalg ops, tensor ops, "
                  "arith, math, and scf's for, while, if and index_switch";
}

static LogicalResult checkSignature(func::FuncOp func) {
  FunctionType type = func.getFunctionType();
  for (auto [kind, types] : {std::pair{"argument", type.getInputs()},
                             std::pair{"result", type.getResults()}})
    for (auto [index, each] : llvm::enumerate(types))
      if (!isPlainTensor(each) && !isStorable(each))
        return emitError(func.getLoc())
               << "cannot compile @" << func.getName() << ": expected " << kind
               << " " << index
               << " to be a scalar, a ranked tensor or a memref of f16, bf16, "
                  "f32, f64 or integers, but found "
               << each;
  if (!llvm::all_of(type.getResults(), isPlainTensor))
    return emitError(func.getLoc()) << "cannot compile @" << func.getName()
                                    << ": expected its results to be tensors";
  if (type.getNumResults() == 0)
    return emitError(func.getLoc())
           << "cannot compile @" << func.getName() << ": it has no result";
  if (!func.getBody().hasOneBlock())
    return emitError(func.getLoc())
           << "cannot compile @" << func.getName() << ": it has branches";
  return success();
}

LogicalResult softmax::checkLowerable(func::FuncOp func) {
  WalkResult walked =
      func.getBody().walk<WalkOrder::PreOrder>([](Operation *op) -> WalkResult {
        if (op->getParentOfType<linalg::LinalgOp>() ? !isLowerableInBody(op)
                                                    : !isLowerable(op))
          return refuse(op);
        return isa<RowsOp>(op) ? WalkResult::skip() : WalkResult::advance();
      });
  return failure(walked.wasInterrupted());
}

void softmax::updateType(func::FuncOp func) {
  Block &block = func.front();
  func.setType(FunctionType::get(func.getContext(), block.getArgumentTypes(),
                                 block.getTerminator()->getOperandTypes()));
  func.removeArgAttrsAttr();
  func.removeResAttrsAttr();
}

LogicalResult softmax::checkEntry(func::FuncOp func, SymbolTable &symbols) {
  if (failed(checkSignature(func)) || failed(checkTensorLimits(func)))
    return failure();
  for (StringRef suffix : {kSizesSuffix, kWorkspaceSuffix})
    if (Operation *taken = symbols.lookup((func.getName() + suffix).str()))
      return emitError(taken->getLoc())
             << "this name is needed to compile @" << func.getName();
  return success();
}

SmallVector<func::FuncOp> softmax::listEntries(ModuleOp module, Stage stage) {
  return llvm::filter_to_vector(
      module.getOps<func::FuncOp>(), [&](func::FuncOp func) {
        Stage own = !func->hasAttr(kSignatureAttr)   ? Stage::Tensors
                    : !func->hasAttr(kWorkspaceAttr) ? Stage::Buffers
                                                     : Stage::Lowered;
        return func.isPublic() && !func.isExternal() && own == stage;
      });
}

LogicalResult softmax::lowerBufferOps(ModuleOp module, RowLowering lowerRows,
                                      LoopLowering lowerLoops) {
  for (func::FuncOp func : listEntries(module, Stage::Buffers)) {
    SmallVector<RowsOp> programs;
    SmallVector<Operation *> others;
    forEachStep(func.front(), [&](Operation *op) {
      if (auto rows = dyn_cast<RowsOp>(op))
        programs.push_back(rows);
      else if (isa<linalg::LinalgOp>(op))
        others.push_back(op);
    });
    for (RowsOp rows : programs) {
      if (failed(lowerRows(rows)))
        return failure();
      rows.erase();
    }
    for (Operation *op : others)
      if (failed(lowerLoops(op)))
        return failure();
  }
  return success();
}
