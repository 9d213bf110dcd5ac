#include "softmax/Execution/Executable.h"

#include "softmax/Conversion/HostFunction.h"
#include "softmax/Runtime/Driver.h"
#include "softmax/Target/Emit.h"
#include "llvm/ExecutionEngine/Orc/AbsoluteSymbols.h"
#include "llvm/ExecutionEngine/Orc/LLJIT.h"
#include "llvm/ExecutionEngine/Orc/ObjectTransformLayer.h"
#include "llvm/Support/SaveAndRestore.h"
#include "llvm/Support/TargetSelect.h"

using namespace mlir;
using namespace mlir::softmax;
namespace orc = llvm::orc;

/// The executable whose host code this thread is in.
static thread_local Executable *running = nullptr;

Executable::Executable(Device &device)
    : device(device), context(std::make_unique<orc::ThreadSafeContext>(
                          std::make_unique<llvm::LLVMContext>())) {}

Executable::~Executable() {
  for (SoftmaxRtKernel &record : records)
    softmaxrt::unloadKernel(&record);
}

Error Executable::link() {
  llvm::InitializeNativeTarget();
  llvm::InitializeNativeTargetAsmPrinter();
  if (Error error = orc::LLJITBuilder().create().moveInto(jit))
    return error;

  orc::SymbolMap symbols;
  auto define = [&](const Twine &name, auto *address) {
    symbols[jit->mangleAndIntern(name.str())] = {
        orc::ExecutorAddr::fromPtr(address), llvm::JITSymbolFlags::Exported};
  };
  for (const Kernel &kernel : program.kernels)
    records.push_back({kernel.name.c_str()});
  for (SoftmaxRtKernel &record : records)
    define(record.name + kRecordSuffix, &record);
  for (const auto &hook : emulator::getHooks())
    define(hook.first(), hook.second);
  define("__truncsfbf2", softmaxRtFloatToBFloat);
  define("__truncdfbf2", softmaxRtDoubleToBFloat);
  define("softmaxRtExpect", softmaxRtExpect);
  define("softmaxRtExpectSize", softmaxRtExpectSize);
  define("softmaxRtBadIndex", softmaxRtBadIndex);
  define("softmaxRtBadValue", softmaxRtBadValue);
  define("softmaxRtExpectWidth", softmaxRtExpectWidth);
  define("softmaxRtIsAlive", softmaxRtIsAlive);
  define(
      "softmaxRtRead", +[](int64_t address, int64_t bytes) {
        return running->device.read(address, bytes);
      });
  define("softmaxRtParallel", softmaxRtParallel);
  define("softmaxRtPack", softmaxRtPack);
  define("softmaxRtUnpack", softmaxRtUnpack);
  define("softmaxRtCpuLevel", softmaxRtCpuLevel);
  define(
      "softmaxRtLaunch",
      +[](SoftmaxRtKernel *kernel, const SoftmaxRtLaunch *launch) {
        if (softmaxrt::hasFailed())
          return;
        if (running->onLaunch)
          running->onLaunch(
              running->program.kernels[kernel - running->records.data()],
              *launch);
        running->device.launch(*running, *kernel, *launch);
      });
  define(
      "softmaxRtResidentBlocksV2", +[](SoftmaxRtKernel *kernel, int64_t threads,
                                       int64_t cluster, int64_t sharedBytes) {
        return running->device.countResidentBlocks(*running, *kernel, threads,
                                                   cluster, sharedBytes);
      });
  if (Error error =
          jit->getMainJITDylib().define(orc::absoluteSymbols(symbols)))
    return error;
  // LLVM calls libgcc to round f64 to f16. The process's own symbols lack it
  // where we were loaded with RTLD_LOCAL, as in Python.
  if (Expected<orc::JITDylib &> libgcc =
          jit->loadPlatformDynamicLibrary("libgcc_s.so.1"))
    jit->getMainJITDylib().addToLinkOrder(*libgcc);
  else
    llvm::consumeError(libgcc.takeError());

  // Host code that only chooses and launches kernels gains next to nothing from
  // a full pipeline, which would take a third of the time to compile.
  StringRef passes = program.device
                         ? "function(instsimplify,early-cse,adce,simplifycfg)"
                         : "default<O2>";
  if (Error error = program.host
                        ? addModule(std::move(program.host), passes)
                        : jit->addObjectFile(
                              llvm::MemoryBuffer::getMemBufferCopy(hostObject)))
    return error;
  // Looking the descriptor up generates the host's code.
  orc::ObjectTransformLayer &objects = jit->getObjTransformLayer();
  objects.setTransform([&](std::unique_ptr<llvm::MemoryBuffer> object) {
    if (hostObject.empty())
      hostObject = object->getBuffer();
    return object;
  });
  Expected<void *> descriptor = lookup(program.entries.front().descriptor);
  if (!descriptor)
    return descriptor.takeError();
  function = static_cast<const SoftmaxRtFunction *>(*descriptor);
  return Error::success();
}

FailureOr<std::unique_ptr<Executable>> Executable::create(ModuleOp module,
                                                          Device &device) {
  std::unique_ptr<Executable> executable(new Executable(device));
  FailureOr<Program> program =
      executable->context->withContextDo([&](llvm::LLVMContext *context) {
        return Program::translate(module, *context);
      });
  if (failed(program))
    return failure();
  executable->program = std::move(*program);
  if (Error error = executable->link())
    return emitError(module.getLoc()) << llvm::toString(std::move(error));
  return executable;
}

Error Executable::addModule(std::unique_ptr<llvm::Module> module,
                            StringRef passes) {
  auto host = orc::JITTargetMachineBuilder::detectHost();
  if (!host)
    return host.takeError();
  auto machine = host->createTargetMachine();
  if (!machine)
    return machine.takeError();
  optimize(*module, **machine, passes);
  return jit->addIRModule({std::move(module), *context});
}

Expected<void *> Executable::lookup(StringRef symbol) {
  Expected<orc::ExecutorAddr> address = jit->lookup(symbol);
  if (!address)
    return address.takeError();
  return address->toPtr<void *>();
}

Expected<std::string> Executable::generatePtx(StringRef kernel) {
  if (Error error = loadKernels())
    return error;
  return emitPtx(program, kernel);
}

Error Executable::compileKernel(SoftmaxRtKernel &kernel) {
  if (kernel.image)
    return Error::success();
  Expected<std::string> ptx =
      supplyPtx ? supplyPtx(kernel.name) : generatePtx(kernel.name);
  if (!ptx)
    return ptx.takeError();
  kernel.image = images.emplace_back(std::move(*ptx)).c_str();
  return Error::success();
}

static Error toError(int32_t status) {
  return status == SOFTMAX_OK ? Error::success()
                              : makeError("{0}", softmaxRtError());
}

Error Executable::query(const SoftmaxTensor *inputs,
                        int64_t *const *outputSizes, size_t &workspaceBytes) {
  return toError(
      softmaxRtQuery(function, inputs, outputSizes, &workspaceBytes));
}

Error Executable::call(const SoftmaxTensor *inputs,
                       const SoftmaxTensor *outputs, void *workspace,
                       size_t workspaceBytes, void *stream) {
  llvm::SaveAndRestore scope(running, this);
  return toError(softmaxRtCall(function, inputs, outputs, workspace,
                               workspaceBytes, stream));
}
