// Lowers host functions to the LLVM dialect and calls of Runtime/Abi.h.

#include "DeviceMath.h"
#include "RuntimeCalls.h"
#include "SplitHostFunction.h"
#include "Threads.h"
#include "Upstream.h"
#include "mlir/Conversion/FuncToLLVM/ConvertFuncToLLVM.h"
#include "mlir/Conversion/LLVMCommon/VectorPattern.h"
#include "mlir/Conversion/MathToLibm/MathToLibm.h"
#include "mlir/Conversion/MemRefToLLVM/MemRefToLLVM.h"
#include "mlir/Dialect/Affine/IR/AffineOps.h"
#include "mlir/Dialect/Arith/Utils/Utils.h"
#include "mlir/Dialect/ControlFlow/IR/ControlFlowOps.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/Dialect/Math/Transforms/Passes.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/MemRef/Transforms/Transforms.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "mlir/Transforms/GreedyPatternRewriteDriver.h"
#include "softmax/Conversion/HostFunction.h"
#include "softmax/Conversion/Passes.h"
#include "softmax/Support/Storage.h"

namespace mlir::softmax {
#define GEN_PASS_DEF_HOSTTOLLVMPASS
#include "softmax/Conversion/Passes.h.inc"
} // namespace mlir::softmax

using namespace mlir;
using namespace mlir::softmax;

/// Upstream's expansion crashes where a dimension is split into several dynamic
/// ones.
static void expandDynamicSplit(memref::ExpandShapeOp op) {
  if (op.getResultType().getNumDynamicDims() < 2)
    return;
  ImplicitLocOpBuilder b(op.getLoc(), op);
  auto source = memref::ExtractStridedMetadataOp::create(b, op.getSrc());
  auto [fixed, offset] = op.getResultType().getStridesAndOffset();
  SmallVector<OpFoldResult> sizes = op.getMixedOutputShape();
  SmallVector<OpFoldResult> strides(sizes.size());
  auto orFixed = [&](Value value, int64_t known) -> OpFoldResult {
    if (ShapedType::isDynamic(known))
      return value;
    return b.getIndexAttr(known);
  };
  for (auto [dim, group] : llvm::enumerate(op.getReassociationIndices())) {
    Value stride = source.getStrides()[dim];
    for (int64_t part : llvm::reverse(group)) {
      strides[part] = orFixed(stride, fixed[part]);
      stride = arith::MulIOp::create(
          b, stride,
          getValueOrCreateConstantIndexOp(b, b.getLoc(), sizes[part]));
    }
  }
  op.replaceAllUsesWith(memref::ReinterpretCastOp::create(
                            b, op.getResultType(), source.getBaseBuffer(),
                            orFixed(source.getOffset(), offset), sizes, strides)
                            .getResult());
  op.erase();
}

/// Upstream assumes that strides are not negative. Ours may be.
static void allowNegativeOffsets(Operation *op) {
  if (auto gep = dyn_cast<LLVM::GEPOp>(op))
    gep.setNoWrapFlags(LLVM::GEPNoWrapFlags::none);
  else if (auto add = dyn_cast<LLVM::AddOp>(op))
    add.setOverflowFlags(LLVM::IntegerOverflowFlags::none);
  else if (auto mul = dyn_cast<LLVM::MulOp>(op))
    mul.setOverflowFlags(LLVM::IntegerOverflowFlags::none);
}

/// Keeps an op that CPUs have an instruction for away from libm.
template <typename From, typename To>
using Instruction = VectorConvertToLLVMPattern<From, To>;

/// A division by 0, or one that overflows, would end the process. It divides by
/// 1 instead. The first has failed the call, and the second then wraps around.
static void avoidTrap(Operation *op) {
  bool isSigned = isa<LLVM::SDivOp, LLVM::SRemOp>(op);
  if (!isSigned && !isa<LLVM::UDivOp, LLVM::URemOp>(op))
    return;
  ImplicitLocOpBuilder b(op->getLoc(), op);
  Value divisor = op->getOperand(1);
  Type type = divisor.getType();
  unsigned bits = getElementTypeOrSelf(type).getIntOrFloatBitWidth();
  auto constant = [&](const APInt &number) -> Value {
    if (auto vector = dyn_cast<VectorType>(type))
      return LLVM::ConstantOp::create(b, type,
                                      DenseElementsAttr::get(vector, number));
    return LLVM::ConstantOp::create(b, type, number);
  };
  auto equals = [&](Value value, const APInt &number) -> Value {
    return LLVM::ICmpOp::create(b, LLVM::ICmpPredicate::eq, value,
                                constant(number));
  };
  Value traps = equals(divisor, APInt::getZero(bits));
  if (isSigned) {
    Value isLeast = equals(op->getOperand(0), APInt::getSignedMinValue(bits));
    Value overflows = LLVM::AndOp::create(
        b, isLeast, equals(divisor, APInt::getAllOnes(bits)));
    traps = LLVM::OrOp::create(b, traps, overflows);
  }
  op->setOperand(
      1, LLVM::SelectOp::create(b, traps, constant(APInt(bits, 1)), divisor));
}

/// The runtime passes a kernel words, on the stream of the call.
static WalkResult checkLaunch(gpu::LaunchFuncOp op) {
  auto isWord = [](Type type) {
    return isa<IndexType, LLVM::LLVMPointerType>(type) || isStorable(type);
  };
  if (op->getNumResults() == 0 && llvm::all_of(op->getOperandTypes(), isWord))
    return WalkResult::advance();
  return emitError(op.getLoc())
         << "expected only the launches that --softmax-to-gpu emits";
}

namespace {
struct HostToLLVM : softmax::impl::HostToLLVMPassBase<HostToLLVM> {
  void runOnOperation() override {
    ModuleOp module = getOperation();
    if (module.getOps<func::FuncOp>().empty())
      return markAllAnalysesPreserved();
    if (module.walk(checkLaunch).wasInterrupted())
      return signalPassFailure();
    LLVMTypeConverter converter(&getContext());
    module.walk([](scf::ParallelOp loop) { expandHostMath(loop); });
    splitHostFunction(module);
    if (failed(lowerParallelLoops(module, converter)))
      return signalPassFailure();
    callRuntime(module, /*keepsUpstream=*/false);
    for (auto kernels :
         llvm::make_early_inc_range(module.getOps<gpu::GPUModuleOp>()))
      kernels.erase();
    module->removeAttr(gpu::GPUDialect::getContainerModuleAttrName());

    module.walk(expandDynamicSplit);
    RewritePatternSet expansions(&getContext());
    memref::populateExpandStridedMetadataPatterns(expansions);
    // Not every libm has this.
    math::populateExpansionPatterns(expansions, {"rsqrt"});
    if (failed(applyPatternsGreedily(module, std::move(expansions))))
      return signalPassFailure();

    RewritePatternSet patterns(&getContext());
    SymbolTableCollection symbols;
    populateFuncToLLVMConversionPatterns(converter, patterns, &symbols);
    populateFinalizeMemRefToLLVMConversionPatterns(converter, patterns);
    // libm is accurate near 0, where LLVM's expansions of log1p and expm1 are
    // not.
    populateMathToLibmConversionPatterns(patterns, /*benefit=*/2);
    patterns.add<Instruction<math::AbsFOp, LLVM::FAbsOp>,
                 Instruction<math::CeilOp, LLVM::FCeilOp>,
                 Instruction<math::FloorOp, LLVM::FFloorOp>,
                 Instruction<math::FmaOp, LLVM::FMAOp>,
                 Instruction<math::SqrtOp, LLVM::SqrtOp>>(converter,
                                                          /*benefit=*/3);
    if (failed(convertToLLVM(module, converter, std::move(patterns))))
      return signalPassFailure();
    module.walk(allowNegativeOffsets);
    module.walk(avoidTrap);
  }
};
} // namespace
