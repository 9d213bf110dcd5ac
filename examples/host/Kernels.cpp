#include "Kernels.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Bufferization/IR/Bufferization.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "softmax-c/softmax.h"

using namespace mlir;

static std::vector<SoftmaxTensor> operands;

/// Shapes are static and buffers dense, so an address says all.
static void pass(void *data) { operands.push_back({data, nullptr, nullptr}); }

static void launch(const SoftmaxFunction *kernel) {
  size_t bytes = 0;
  int32_t status = softmaxQuery(kernel, operands.data(), nullptr, &bytes);
  std::vector<char> workspace(bytes);
  if (status != SOFTMAX_OK ||
      softmaxLaunch(kernel, operands.data(),
                    operands.data() + softmaxGetInputCount(kernel),
                    workspace.data(), bytes, nullptr) != SOFTMAX_OK)
    llvm::reportFatalUsageError(softmaxGetMessage());
  operands.clear();
}

SmallVector<std::pair<const char *, void *>> listRuntime() {
  return {{"host_pass", reinterpret_cast<void *>(pass)},
          {"host_launch", reinterpret_cast<void *>(launch)}};
}

static MemRefType asBuffer(Type type) {
  auto tensor = cast<ShapedType>(type);
  return MemRefType::get(tensor.getShape(), tensor.getElementType());
}

static void callKernel(func::FuncOp func, const SoftmaxFunction *kernel) {
  func.eraseBody();
  func->removeAttr("softmax.outlined");
  auto b =
      ImplicitLocOpBuilder::atBlockBegin(func.getLoc(), func.addEntryBlock());
  auto passBuffer = [&](Value buffer) {
    Value address = memref::ExtractAlignedPointerAsIndexOp::create(b, buffer);
    func::CallOp::create(b, "host_pass", TypeRange(), address);
    return buffer;
  };
  for (Value input : func.getArguments())
    passBuffer(bufferization::ToBufferOp::create(b, asBuffer(input.getType()),
                                                 input, /*read_only=*/true));
  auto outputs = llvm::map_to_vector(func.getResultTypes(), [&](Type type) {
    return passBuffer(memref::AllocOp::create(b, asBuffer(type)));
  });
  Value handle =
      arith::ConstantIndexOp::create(b, reinterpret_cast<int64_t>(kernel));
  func::CallOp::create(b, "host_launch", TypeRange(), handle);
  for (auto [output, type] : llvm::zip(outputs, func.getResultTypes()))
    output =
        bufferization::ToTensorOp::create(b, type, output, /*restrict=*/true);
  func::ReturnOp::create(b, outputs);
}

LogicalResult compileKernels(ModuleOp module) {
  module.getContext()
      ->loadDialect<arith::ArithDialect, bufferization::BufferizationDialect,
                    memref::MemRefDialect>();
  for (auto func : module.getOps<func::FuncOp>()) {
    if (!func->hasAttr("softmax.outlined"))
      continue;
    auto isStatic = [](Type type) {
      return cast<ShapedType>(type).hasStaticShape();
    };
    if (!llvm::all_of(func.getArgumentTypes(), isStatic))
      return func.emitError("this host takes only static shapes");
    std::string text, name = func.getName().str();
    llvm::raw_string_ostream stream(text);
    func->print(stream, OpPrintingFlags().useLocalScope());
    SoftmaxOptions options = {.size = sizeof options, .entry = name.c_str()};
    SoftmaxFunction *kernel = nullptr;
    if (softmaxCompile(text.data(), text.size(), &options, &kernel) !=
        SOFTMAX_OK)
      return func.emitError(softmaxGetMessage());
    llvm::outs() << "calls @" << name << "\n";
    callKernel(func, kernel);
  }
  auto b =
      ImplicitLocOpBuilder::atBlockBegin(module.getLoc(), module.getBody());
  for (auto [name, address] : listRuntime())
    func::FuncOp::create(b, name, b.getFunctionType(b.getIndexType(), {}))
        .setPrivate();
  return success();
}
