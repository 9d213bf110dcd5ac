#include "Launch.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/LLVMIR/NVVMDialect.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "softmax/Conversion/HostFunction.h"
#include "softmax/Dialect/SoftmaxOps.h"
#include "llvm/ADT/StringExtras.h"

using namespace mlir;
using namespace mlir::softmax;

gpu::GPUFuncOp softmax::addKernel(SymbolTable &kernels, Operation *op,
                                  StringRef suffix, int64_t threads) {
  // PTX names are letters, digits and underscores, and none may be a keyword.
  std::string name = "softmax_";
  for (char c : op->getParentOfType<func::FuncOp>().getName())
    name += llvm::isAlnum(c) ? c : '_';
  OpBuilder b(op->getContext());
  auto kernel = gpu::GPUFuncOp::create(b, op->getLoc(), name + suffix.str(),
                                       b.getFunctionType({}, {}));
  kernels.insert(kernel);
  kernel->setAttr(gpu::GPUDialect::getKernelFuncAttrName(), b.getUnitAttr());
  // Tells ptxas how many registers a thread can have.
  kernel->setAttr(
      NVVM::NVVMDialect::getMaxntidAttrName(),
      b.getDenseI32ArrayAttr({static_cast<int32_t>(threads), 1, 1}));
  return kernel;
}

Values softmax::captureHostValues(gpu::GPUFuncOp kernel) {
  Block &entry = kernel.front();
  llvm::MapVector<Value, Value> arguments;
  // Tensor maps come first.
  kernel.walk([&](Operation *op) {
    for (Value value : op->getOperands())
      if (value.getDefiningOp<TensorMapOp>() && !arguments.contains(value))
        arguments[value] = entry.addArgument(value.getType(), value.getLoc());
  });
  if (!arguments.empty())
    kernel->setAttr(kTensorMapsAttr,
                    Builder(kernel).getI64IntegerAttr(entry.getNumArguments()));
  kernel.walk([&](Operation *op) {
    for (OpOperand &operand : op->getOpOperands()) {
      Value value = operand.get();
      if (kernel.getBody().isAncestor(value.getParentRegion()))
        continue;
      Value &argument = arguments[value];
      if (!argument)
        argument = entry.addArgument(value.getType(), value.getLoc());
      operand.set(argument);
    }
  });
  kernel.setType(
      FunctionType::get(kernel.getContext(), entry.getArgumentTypes(), {}));
  return llvm::to_vector(llvm::make_first_range(arguments));
}

void softmax::launchFlat(ImplicitLocOpBuilder &b, gpu::GPUFuncOp kernel,
                         const Int &blocks, const Int &threads,
                         int64_t sharedBytes, function_ref<void()> body,
                         const Int &cluster) {
  {
    OpBuilder::InsertionGuard guard(b);
    b.setInsertionPointToStart(&kernel.front());
    body();
    gpu::ReturnOp::create(b);
  }
  Value one = Int(1).emit(b);
  gpu::KernelDim3 grid{blocks.emit(b), one, one};
  gpu::KernelDim3 block{threads.emit(b), one, one};
  std::optional<gpu::KernelDim3> together;
  if (!cluster.is(1))
    together = {cluster.emit(b), one, one};
  Value shared =
      sharedBytes ? Int(sharedBytes).emit(b, b.getI32Type()) : nullptr;
  gpu::LaunchFuncOp::create(b, kernel, grid, block, shared,
                            captureHostValues(kernel), /*token=*/nullptr,
                            /*dependencies=*/ValueRange(), together);
}

Int softmax::countResidentBlocks(ImplicitLocOpBuilder &b, gpu::GPUFuncOp kernel,
                                 const Int &threads, const Int &cluster) {
  auto name =
      SymbolRefAttr::get(SymbolTable::getSymbolName(kernel->getParentOp()),
                         SymbolRefAttr::get(kernel));
  Value size = threads.emit(b), together = cluster.emit(b);
  return {b, ResidentBlocksOp::create(b, b.getI64Type(), name, size, together),
          0};
}

DenseElementsAttr softmax::findConstant(Value memref) {
  while (auto view = memref.getDefiningOp<ViewLikeOpInterface>())
    memref = view.getViewSource();
  auto reference = memref.getDefiningOp<memref::GetGlobalOp>();
  if (!reference)
    return nullptr;
  auto global = SymbolTable::lookupNearestSymbolFrom<memref::GlobalOp>(
      reference, reference.getNameAttr());
  return cast<DenseElementsAttr>(global.getConstantInitValue());
}
