// Lowers host functions to the LLVM dialect and calls of Runtime/Abi.h.

#include "DeviceMath.h"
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
#include "softmax/Dialect/SoftmaxOps.h"
#include "softmax/Runtime/Abi.h"
#include "softmax/Support/Int.h"
#include "llvm/ADT/TypeSwitch.h"

namespace mlir::softmax {
#define GEN_PASS_DEF_HOSTTOLLVMPASS
#include "softmax/Conversion/Passes.h.inc"
} // namespace mlir::softmax

using namespace mlir;
using namespace mlir::softmax;

namespace {

/// Replaces the ops that need the runtime.
class RuntimeCalls {
public:
  explicit RuntimeCalls(ModuleOp module)
      : module(module), symbols(module),
        b(module.getLoc(), module.getContext()),
        pointer(LLVM::LLVMPointerType::get(module.getContext())) {
    module.walk([&](gpu::LaunchFuncOp op) {
      if (Value bytes = op.getDynamicSharedMemorySize())
        sharedBytes[op.getKernel()] = getConstantIntValue(bytes).value_or(0);
    });
  }

  void rewrite(Operation *op);

private:
  void launch(gpu::LaunchFuncOp op);
  Value describe(TensorMapOp op);
  Value spill(Operation *op, ValueRange words);
  Value toWord(Value value);
  Value word(int64_t number) { return Int(number).emit(b); }
  Value getRecord(SymbolRefAttr kernel);
  Value getText(StringAttr text);
  Value call(StringRef name, ValueRange arguments, Type result = nullptr);

  ModuleOp module;
  SymbolTable symbols;
  SymbolTableCollection nested;
  ImplicitLocOpBuilder b;
  Type pointer;
  DenseMap<StringAttr, LLVM::GlobalOp> texts;
  /// Each kernel's dynamic shared memory, which is the same at every launch.
  DenseMap<SymbolRefAttr, int64_t> sharedBytes;
};

} // namespace

Value RuntimeCalls::call(StringRef name, ValueRange arguments, Type result) {
  auto callee = symbols.lookup<LLVM::LLVMFuncOp>(name);
  if (!callee) {
    OpBuilder detached(b.getContext());
    auto type = LLVM::LLVMFunctionType::get(
        result ? result : LLVM::LLVMVoidType::get(b.getContext()),
        llvm::to_vector(arguments.getTypes()));
    callee = LLVM::LLVMFuncOp::create(detached, module.getLoc(), name, type);
    symbols.insert(callee);
  }
  return LLVM::CallOp::create(b, callee, arguments).getResult();
}

Value RuntimeCalls::getRecord(SymbolRefAttr kernel) {
  std::string name = (kernel.getLeafReference().strref() + kRecordSuffix).str();
  auto record = symbols.lookup<LLVM::GlobalOp>(name);
  if (!record) {
    OpBuilder detached(b.getContext());
    record = LLVM::GlobalOp::create(detached, module.getLoc(), b.getI8Type(),
                                    /*isConstant=*/false,
                                    LLVM::Linkage::External, name, nullptr);
    symbols.insert(record);
  }
  return LLVM::AddressOfOp::create(b, record);
}

Value RuntimeCalls::getText(StringAttr text) {
  LLVM::GlobalOp &global = texts[text];
  if (!global) {
    OpBuilder detached(b.getContext());
    std::string bytes = text.str() + '\0';
    global = LLVM::GlobalOp::create(
        detached, module.getLoc(),
        LLVM::LLVMArrayType::get(b.getI8Type(), bytes.size()),
        /*isConstant=*/true, LLVM::Linkage::Private, "softmax.text",
        b.getStringAttr(bytes));
    symbols.insert(global);
  }
  return LLVM::AddressOfOp::create(b, global);
}

Value RuntimeCalls::toWord(Value value) {
  Type type = value.getType();
  if (isa<LLVM::LLVMPointerType>(type))
    return LLVM::PtrToIntOp::create(b, b.getI64Type(), value);
  if (isa<FloatType>(type))
    value = arith::BitcastOp::create(
        b, b.getIntegerType(type.getIntOrFloatBitWidth()), value);
  if (type.isInteger(1))
    value = arith::ExtUIOp::create(b, b.getI64Type(), value);
  return Int(b, value).emit(b);
}

/// Stores `words` on the stack of the function around `op`.
Value RuntimeCalls::spill(Operation *op, ValueRange words) {
  Value array;
  {
    OpBuilder::InsertionGuard guard(b);
    b.setInsertionPointToStart(&op->getParentOfType<func::FuncOp>().front());
    array = LLVM::AllocaOp::create(b, pointer, b.getI64Type(),
                                   word(std::ssize(words)));
  }
  // Lets all launches of a function share one stretch of the stack.
  LLVM::LifetimeStartOp::create(b, array);
  for (auto [index, value] : llvm::enumerate(words)) {
    Value place = LLVM::GEPOp::create(b, pointer, b.getI64Type(), array,
                                      ArrayRef<LLVM::GEPArg>{int32_t(index)});
    LLVM::StoreOp::create(b, toWord(value), place);
  }
  return array;
}

/// Fills a `SoftmaxRtLaunch`, which the arguments follow.
void RuntimeCalls::launch(gpu::LaunchFuncOp op) {
  Operation *kernel = nested.lookupSymbolIn(module, op.getKernel());
  Values words;
  for (gpu::KernelDim3 size :
       {op.getGridSizeOperandValues(), op.getBlockSizeOperandValues()})
    words.append({size.x, size.y, size.z});
  words.push_back(op.hasClusterSize() ? op.getClusterSizeX() : word(0));
  words.push_back(word(kernel->hasAttr(kCooperativeAttr)));
  words.push_back(word(kernel->hasAttr(kOverlapsAttr)));
  Value bytes = op.getDynamicSharedMemorySize();
  words.push_back(bytes ? bytes : word(0));
  words.push_back(word(countTensorMaps(kernel)));
  words.push_back(word(op.getNumKernelOperands()));
  llvm::append_range(words, op.getKernelOperands());

  Value array = spill(op, words);
  call("softmaxRtLaunch", {getRecord(op.getKernel()), array});
  LLVM::LifetimeEndOp::create(b, array);
}

/// Fills a `SoftmaxRtTensorMap`.
Value RuntimeCalls::describe(TensorMapOp op) {
  Values words{op.getAddress(), word(std::ssize(op.getSizes())),
               word(op.getRowsAttr().getInt())};
  llvm::append_range(words, op.getSizes());
  words.resize(offsetof(SoftmaxRtTensorMap, strides) / sizeof(int64_t),
               word(1));
  llvm::append_range(words, op.getStrides());
  words.resize(sizeof(SoftmaxRtTensorMap) / sizeof(int64_t), word(0));
  return spill(op, words);
}

void RuntimeCalls::rewrite(Operation *op) {
  if (!isa<gpu::LaunchFuncOp, ExpectSizeOp, ExpectWidthOp, ResidentBlocksOp,
           TensorMapOp, BadIndexOp, cf::AssertOp>(op))
    return;
  b.setLoc(op->getLoc());
  b.setInsertionPoint(op);
  TypeSwitch<Operation *>(op)
      .Case([&](gpu::LaunchFuncOp op) { launch(op); })
      .Case([&](TensorMapOp op) { op.replaceAllUsesWith(describe(op)); })
      .Case([&](ExpectSizeOp op) {
        call("softmaxRtExpectSize",
             {toWord(op.getFound()), toWord(op.getExpected()),
              word(op.getInputAttr().getInt()),
              word(op.getDimAttr().getInt())});
      })
      .Case([&](ExpectWidthOp op) {
        call("softmaxRtExpectWidth",
             {toWord(op.getWidth()), word(op.getLeastAttr().getInt()),
              word(op.getMostAttr().getInt())});
      })
      .Case([&](BadIndexOp op) {
        call("softmaxRtBadIndex",
             {getText(op.getMessageAttr()), toWord(op.getIndex()),
              toWord(op.getLow()), toWord(op.getHigh())});
      })
      .Case([&](cf::AssertOp op) {
        call("softmaxRtExpect",
             {toWord(op.getArg()), getText(op.getMsgAttr())});
      })
      .Case([&](ResidentBlocksOp op) {
        op.replaceAllUsesWith(
            call("softmaxRtResidentBlocksV2",
                 {getRecord(op.getKernel()), op.getThreads(), op.getCluster(),
                  word(sharedBytes.lookup(op.getKernel()))},
                 b.getI64Type()));
      });
  op->erase();
}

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

namespace {
struct HostToLLVM : softmax::impl::HostToLLVMPassBase<HostToLLVM> {
  void runOnOperation() override {
    ModuleOp module = getOperation();
    if (module.getOps<func::FuncOp>().empty())
      return markAllAnalysesPreserved();
    LLVMTypeConverter converter(&getContext());
    module.walk([](scf::ParallelOp loop) { expandHostMath(loop); });
    splitHostFunction(module);
    if (failed(lowerParallelLoops(module, converter)))
      return signalPassFailure();
    RuntimeCalls calls(module);
    for (auto func : llvm::to_vector(module.getOps<func::FuncOp>()))
      func.walk([&](Operation *op) { calls.rewrite(op); });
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
