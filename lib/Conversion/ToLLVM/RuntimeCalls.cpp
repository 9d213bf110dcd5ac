#include "RuntimeCalls.h"

#include "mlir/Dialect/ControlFlow/IR/ControlFlowOps.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/GPU/IR/GPUDialect.h"
#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "softmax/Conversion/HostFunction.h"
#include "softmax/Dialect/SoftmaxOps.h"
#include "softmax/Runtime/Abi.h"
#include "softmax/Support/Int.h"
#include "llvm/ADT/TypeSwitch.h"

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
           TensorMapOp, BadIndexOp, IsAliveOp, ReadOp, cf::AssertOp>(op))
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
        Values words{getText(op.getMessageAttr())};
        for (Value number : op.getNumbers())
          words.push_back(toWord(number));
        call(op.getNumbers().empty() ? "softmaxRtBadValue"
                                     : "softmaxRtBadIndex",
             words);
      })
      .Case([&](cf::AssertOp op) {
        call("softmaxRtExpect",
             {toWord(op.getArg()), getText(op.getMsgAttr())});
      })
      .Case([&](IsAliveOp op) {
        Int alive(b, call("softmaxRtIsAlive", {}, b.getI64Type()));
        op.replaceAllUsesWith(alive.equals(1).emit(b));
      })
      .Case([&](ReadOp op) {
        op.replaceAllUsesWith(
            call("softmaxRtRead",
                 {op.getAddress(), word(op.getBytesAttr().getInt())},
                 b.getI64Type()));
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

void softmax::callRuntime(ModuleOp module, bool keepsUpstream) {
  RuntimeCalls calls(module);
  for (auto func : llvm::to_vector(module.getOps<func::FuncOp>()))
    func.walk([&](Operation *op) {
      if (!keepsUpstream || isa_and_present<SoftmaxDialect>(op->getDialect()))
        calls.rewrite(op);
    });
}
