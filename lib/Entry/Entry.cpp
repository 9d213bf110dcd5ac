#include "Entry.h"

#include "mlir/Dialect/Affine/IR/AffineOps.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/ControlFlow/IR/ControlFlowOps.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "softmax/Conversion/HostFunction.h"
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
         (isa<linalg::IndexOp, linalg::YieldOp, scf::ConditionOp, scf::ForOp,
              scf::IfOp, scf::WhileOp, scf::YieldOp>(op) &&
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
  return isScalarOp(op) ||
         isa<func::ReturnOp, tensor::CastOp, tensor::CollapseShapeOp,
             tensor::EmptyOp, tensor::ExpandShapeOp, tensor::ExtractSliceOp,
             tensor::InsertSliceOp>(op);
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
  if (!isa<func::FuncOp>(op->getParentOp()))
    return error << ": expected scalar code in the body of a structured op";
  return error << ": expected row programs, structured linalg ops, tensor ops, "
                  "arith and math, in straight-line code";
}

static LogicalResult checkSignature(func::FuncOp func) {
  FunctionType type = func.getFunctionType();
  for (auto [kind, types] : {std::pair{"argument", type.getInputs()},
                             std::pair{"result", type.getResults()}})
    for (auto [index, each] : llvm::enumerate(types))
      if (!isPlainTensor(each))
        return emitError(func.getLoc())
               << "cannot compile @" << func.getName() << ": expected " << kind
               << " " << index
               << " to be a ranked tensor of f16, bf16, f32, f64 or integers, "
                  "but found "
               << each;
  if (type.getNumResults() == 0)
    return emitError(func.getLoc())
           << "cannot compile @" << func.getName() << ": it has no result";
  if (!func.getBody().hasOneBlock())
    return emitError(func.getLoc())
           << "cannot compile @" << func.getName() << ": it has branches";
  return success();
}

LogicalResult softmax::checkLowerable(func::FuncOp func) {
  for (Operation &op : func.getOps()) {
    if (!isLowerable(&op))
      return refuse(&op);
    if (!isa<linalg::LinalgOp>(op))
      continue;
    WalkResult walked =
        op.getRegion(0).walk([](Operation *inner) -> WalkResult {
          return isLowerableInBody(inner) ? success() : refuse(inner);
        });
    if (walked.wasInterrupted())
      return failure();
  }
  return success();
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
    for (RowsOp rows : llvm::make_early_inc_range(func.getOps<RowsOp>())) {
      if (failed(lowerRows(rows)))
        return failure();
      rows.erase();
    }
    for (auto op : llvm::make_early_inc_range(func.getOps<linalg::LinalgOp>()))
      if (failed(lowerLoops(op)))
        return failure();
  }
  return success();
}
