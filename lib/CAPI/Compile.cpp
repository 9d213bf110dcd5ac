// The C API's compiler: from source to a function.

#include "Function.h"
#include "Message.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Parser/Parser.h"
#include "softmax/Pipelines/Pipelines.h"
#include "softmax/Support/Arch.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/SourceMgr.h"
#include "llvm/Support/TargetSelect.h"

#include <cstring>

using namespace mlir;
using namespace mlir::softmax;

/// Takes the options of a caller that was built with an older or newer header.
static int32_t readOptions(const SoftmaxOptions &given,
                           SoftmaxOptions &options) {
  // Every field is one word, and no version will have this many.
  constexpr size_t kWord = sizeof(size_t), kMaxBytes = 512 * kWord;
  if (given.size == 0 || given.size % kWord != 0 || given.size > kMaxBytes)
    return finishCall(SOFTMAX_BAD_ARGUMENT,
                      "options: expected size to be sizeof(SoftmaxOptions), "
                      "but found " +
                          Twine(given.size));
  StringRef bytes(reinterpret_cast<const char *>(&given), given.size);
  if (bytes.substr(sizeof(options)).find_first_not_of('\0') != StringRef::npos)
    return finishCall(SOFTMAX_INCOMPATIBLE,
                      "options: a field is set that version " SOFTMAX_VERSION
                      " of the library does not know");
  std::memcpy(&options, bytes.data(), std::min(bytes.size(), sizeof(options)));
  if (options.device != SOFTMAX_DEVICE_CPU &&
      options.device != SOFTMAX_DEVICE_CUDA)
    return finishCall(SOFTMAX_BAD_ARGUMENT,
                      "options: expected SOFTMAX_DEVICE_CPU or "
                      "SOFTMAX_DEVICE_CUDA, but found device " +
                          Twine(options.device));
  return SOFTMAX_OK;
}

/// LLVM's list of targets has no lock, so it is filled before any thread reads.
static void initializeTargets() {
  static std::once_flag once;
  std::call_once(once, [] {
    llvm::InitializeNativeTarget();
    llvm::InitializeNativeTargetAsmPrinter();
    LLVMInitializeNVPTXTargetInfo();
    LLVMInitializeNVPTXTarget();
    LLVMInitializeNVPTXTargetMC();
    LLVMInitializeNVPTXAsmPrinter();
  });
}

/// Leaves one function public: the one that is named, or else the only one.
static LogicalResult selectEntry(ModuleOp module, StringRef name) {
  name.consume_front("@");
  SmallVector<std::string> names;
  int64_t chosen = 0;
  for (auto func : module.getOps<func::FuncOp>()) {
    if (!func.isPublic() || func.isExternal())
      continue;
    names.push_back("@" + func.getName().str());
    if (name.empty() || func.getName() == name)
      ++chosen;
    else
      func.setPrivate();
  }
  if (chosen == 1)
    return success();
  std::string found = names.empty() ? "none" : llvm::join(names, ", ");
  InFlightDiagnostic error = emitError(UnknownLoc::get(module.getContext()));
  if (chosen > 1)
    return error << "choose a function with the option entry: found " << found;
  return error << "expected a public function" << (name.empty() ? "" : " @")
               << name << ", but found " << found;
}

/// Says why it fails through the context's diagnostics.
static int32_t compile(llvm::SourceMgr &files, const SoftmaxOptions &options,
                       SoftmaxFunction &function) {
  MLIRContext *context = &function.context;
  Location nowhere = UnknownLoc::get(context);
  OwningOpRef<ModuleOp> module = parseSourceFile<ModuleOp>(files, context);
  if (!module || failed(selectEntry(*module, options.entry)) ||
      (options.arch && failed(lookupArch(options.arch, nowhere))))
    return SOFTMAX_COMPILE_ERROR;

  PipelineOptions pipeline;
  bool onGpu = options.device == SOFTMAX_DEVICE_CUDA;
  if (!onGpu) {
    function.device = openCpuDevice();
  } else if (Error error =
                 openCudaDevice(pipeline.arch).moveInto(function.device)) {
    emitError(nowhere) << llvm::toString(std::move(error));
    return SOFTMAX_NO_DEVICE;
  }
  if (options.arch)
    pipeline.arch = options.arch;
  if (options.tuning)
    pipeline.tuning = options.tuning;

  PassManager pm(context, ModuleOp::getOperationName());
  buildRewritePipeline(pm, pipeline);
  if (onGpu)
    buildGPUPipeline(pm, pipeline);
  else
    buildCPUPipeline(pm);
  if (failed(pm.run(*module)))
    return SOFTMAX_COMPILE_ERROR;
  auto executable = Executable::create(*module, *function.device);
  if (failed(executable))
    return SOFTMAX_COMPILE_ERROR;
  function.executable = std::move(*executable);
  function.describeOperands();
  return SOFTMAX_OK;
}

const char *softmaxGetVersion() { return SOFTMAX_VERSION; }

int32_t softmaxCompile(const char *source, size_t length,
                       const SoftmaxOptions *options,
                       SoftmaxFunction **function) {
  if (!function)
    return finishCall(SOFTMAX_BAD_ARGUMENT, "function is NULL");
  *function = nullptr;
  if (!source)
    return finishCall(SOFTMAX_BAD_ARGUMENT, "source is NULL");
  SoftmaxOptions known{};
  if (int32_t status = options ? readOptions(*options, known) : SOFTMAX_OK)
    return status;
  std::unique_ptr<llvm::MemoryBuffer> copy =
      llvm::MemoryBuffer::getMemBufferCopy(
          {source, length}, known.sourceName ? known.sourceName : "<source>");
  if (!copy)
    return finishCall(SOFTMAX_BAD_ARGUMENT, "source: it is too long");
  llvm::SourceMgr files;
  files.AddNewSourceBuffer(std::move(copy), SMLoc());

  initializeTargets();
  auto made = std::make_unique<SoftmaxFunction>();
  DialectRegistry registry;
  registerDialects(registry);
  made->context.appendDialectRegistry(registry);
  made->context.printOpOnDiagnostic(false);
  std::string diagnostics;
  llvm::raw_string_ostream stream(diagnostics);
  SourceMgrDiagnosticHandler handler(files, &made->context, stream);
  int32_t status = compile(files, known, *made);
  if (status == SOFTMAX_OK)
    *function = made.release();
  return finishCall(status, StringRef(diagnostics).rtrim());
}
