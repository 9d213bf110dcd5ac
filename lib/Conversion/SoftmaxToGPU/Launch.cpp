#include "Launch.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/LLVMIR/NVVMDialect.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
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
