// The C API's compiler: from source to a function.

#include "Function.h"
#include "Listing.h"
#include "Message.h"
#include "Recovery.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Parser/Parser.h"
#include "softmax/Pipelines/Pipelines.h"
#include "softmax/StableHLO/StableHLO.h"
#include "softmax/Support/Arch.h"
#include "softmax/Support/Input.h"
#include "softmax/Support/Modules.h"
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
  if (!name.empty())
    keepOutlined(module, name);
  SmallVector<std::string> names;
  int64_t chosen = 0;
  for (auto func : module.getOps<func::FuncOp>()) {
    if (!func.isPublic() || func.isExternal())
      continue;
    names.push_back(("@" + func.getName()).str());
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

namespace {

/// One call of `softmaxCompile` or `softmaxVerify`.
class Compilation {
public:
  ~Compilation() { softmaxDestroy(function); }

  int32_t readArguments(const char *source, size_t length,
                        const SoftmaxOptions *given);
  int32_t verify();
  int32_t outline(decltype(buildHostPipeline) buildPipeline,
                  llvm::json::Value (*describe)(ModuleOp));
  int32_t compile(SoftmaxFunction *&compiled);

private:
  int32_t run(function_ref<LogicalResult()> step);
  OwningOpRef<ModuleOp> parse();
  void openCache();
  LogicalResult load();
  LogicalResult lower();

  SoftmaxOptions options{};
  PipelineOptions pipeline;
  llvm::SourceMgr files;
  std::string diagnostics;
  SoftmaxFunction *function = new SoftmaxFunction;
};

} // namespace

/// In the cache, the other entries of a function have the names of its kernels.
constexpr llvm::StringLiteral kFunctionEntry = "";

int32_t Compilation::readArguments(const char *source, size_t length,
                                   const SoftmaxOptions *given) {
  if (!source)
    return finishCall(SOFTMAX_BAD_ARGUMENT, "source is NULL");
  if (int32_t status = given ? readOptions(*given, options) : SOFTMAX_OK)
    return status;
  pipeline.strict = options.strict != 0;
  if (!options.sourceName)
    options.sourceName = "<source>";
  std::unique_ptr<llvm::MemoryBuffer> copy =
      llvm::MemoryBuffer::getMemBufferCopy({source, length},
                                           options.sourceName);
  if (!copy)
    return finishCall(SOFTMAX_BAD_ARGUMENT, "source: it is too long");
  if (Error error = decodeSource(std::move(copy)).moveInto(copy))
    return finishCall(
        SOFTMAX_COMPILE_ERROR,
        llvm::toString(addContext(options.sourceName, std::move(error))));
  files.AddNewSourceBuffer(std::move(copy), SMLoc());
  function->recovery = options.recover            ? Recovery::Faults
                       : options.catchFatalErrors ? Recovery::FatalErrors
                                                  : Recovery::None;
  return SOFTMAX_OK;
}

/// `step` says why it fails through the context's diagnostics.
int32_t Compilation::run(function_ref<LogicalResult()> step) {
  initializeTargets();
  LogicalResult result = failure();
  Error crash = runCompiler(function->recovery, [&] {
    function->context.printOpOnDiagnostic(false);
    llvm::raw_string_ostream stream(diagnostics);
    SourceMgrDiagnosticHandler handler(files, &function->context, stream);
    result = step();
  });
  if (crash) {
    function->crashed = true;
    return finishCall(SOFTMAX_COMPILE_ERROR, llvm::toString(std::move(crash)));
  }
  return finishCall(succeeded(result) ? int32_t{SOFTMAX_OK}
                                      : SOFTMAX_COMPILE_ERROR,
                    StringRef(diagnostics).rtrim());
}

OwningOpRef<ModuleOp> Compilation::parse() {
  MLIRContext *context = &function->context;
  DialectRegistry registry;
  registerDialects(registry);
  registerStableHLOReader(registry);
  context->appendDialectRegistry(registry);
  context->allowUnregisteredDialects();
  OwningOpRef<ModuleOp> module = parseSourceFile<ModuleOp>(files, context);
  if (!module || failed(checkTensorLimits(*module)) ||
      failed(flattenModules(*module)) ||
      failed(selectEntry(*module, options.entry)) ||
      (options.arch &&
       failed(lookupArch(options.arch, UnknownLoc::get(context)))))
    return nullptr;
  return module;
}

void Compilation::openCache() {
  if (!options.cache)
    return;
  std::unique_ptr<llvm::MemoryBuffer> tuning;
  if (!pipeline.tuning.empty()) {
    auto file = llvm::MemoryBuffer::getFile(pipeline.tuning);
    if (!file)
      return;
    tuning = std::move(*file);
  }
  function->cache =
      Cache(options.cache,
            {std::to_string(options.device), pipeline.arch, pipeline.tuning,
             tuning ? tuning->getBuffer() : "", options.entry,
             options.sourceName, pipeline.strict ? "strict" : "",
             files.getMemoryBuffer(files.getMainFileID())->getBuffer()});
}

/// The cache has the executable's parts, and then the warnings that it gave.
LogicalResult Compilation::load() {
  Cache::Parts parts = function->cache.get(kFunctionEntry);
  if (parts.empty())
    return failure();
  std::string warnings = std::move(parts.back());
  parts.pop_back();
  bool loaded = !llvm::errorToBool(
      Executable::load(std::move(parts), function->context, *function->device)
          .moveInto(function->executable));
  diagnostics = loaded ? warnings : "";
  return success(loaded);
}

LogicalResult Compilation::lower() {
  OwningOpRef<ModuleOp> module = parse();
  if (!module)
    return failure();
  PassManager pm(&function->context, ModuleOp::getOperationName());
  buildSignaturePipeline(pm);
  buildRewritePipeline(pm, pipeline);
  if (options.device == SOFTMAX_DEVICE_CUDA)
    buildGPUPipeline(pm, pipeline);
  else
    buildCPUPipeline(pm);
  if (failed(pm.run(*module)))
    return failure();
  auto executable = Executable::create(*module, *function->device);
  if (failed(executable))
    return failure();
  function->executable = std::move(*executable);

  if (function->cache.isEnabled()) {
    Cache::Parts parts = function->executable->save();
    parts.push_back(diagnostics);
    function->cache.put(kFunctionEntry, parts);
    function->cache.prune();
  }
  return success();
}

int32_t Compilation::verify() {
  return run([&] { return success(static_cast<bool>(parse())); });
}

int32_t Compilation::outline(decltype(buildHostPipeline) buildPipeline,
                             llvm::json::Value (*describe)(ModuleOp)) {
  llvm::json::Value ops = nullptr;
  llvm::json::Array notes;
  int32_t status = run([&] {
    ScopedDiagnosticHandler collect(&function->context, [&](Diagnostic &note) {
      if (note.getSeverity() == DiagnosticSeverity::Error)
        return failure();
      notes.push_back(llvm::json::Object{
          {"warns", note.getSeverity() == DiagnosticSeverity::Warning},
          {"names", listNames(note.getLocation())},
          {"lines", listLines(note.getLocation())},
          {"text", note.str()}});
      return success();
    });
    OwningOpRef<ModuleOp> module = parse();
    PassManager pm(&function->context, ModuleOp::getOperationName());
    buildPipeline(pm, {.remarks = true});
    if (!module || failed(pm.run(*module)))
      return failure();
    ops = describe(*module);
    return success();
  });
  llvm::json::Value listing =
      llvm::json::Object{{"ops", std::move(ops)}, {"notes", std::move(notes)}};
  return status ? status
                : finishCall(SOFTMAX_OK, llvm::formatv("{0}", listing));
}

int32_t Compilation::compile(SoftmaxFunction *&compiled) {
  if (options.device == SOFTMAX_DEVICE_CPU) {
    function->device = openCpuDevice();
  } else if (Error error =
                 openCudaDevice(pipeline.arch).moveInto(function->device)) {
    return finishCall(SOFTMAX_NO_DEVICE, llvm::toString(std::move(error)));
  }
  if (options.arch)
    pipeline.arch = options.arch;
  if (options.tuning)
    pipeline.tuning = options.tuning;
  openCache();
  if (int32_t status =
          run([&] { return succeeded(load()) ? success() : lower(); }))
    return status;
  function->describeOperands();
  function->executable->supplyPtx =
      std::bind_front(&SoftmaxFunction::supplyPtx, function);
  compiled = std::exchange(function, nullptr);
  return SOFTMAX_OK;
}

const char *softmaxGetVersion() { return SOFTMAX_VERSION; }

int32_t softmaxVerify(const char *source, size_t length,
                      const SoftmaxOptions *options) {
  Compilation compilation;
  int32_t status = compilation.readArguments(source, length, options);
  return status ? status : compilation.verify();
}

int32_t softmaxInternalOutline(const char *source, size_t length,
                               const SoftmaxOptions *options) {
  Compilation compilation;
  int32_t status = compilation.readArguments(source, length, options);
  return status ? status : compilation.outline(buildHostPipeline, listHostOps);
}

int32_t softmaxInternalOutlineStableHLO(const char *source, size_t length,
                                        const SoftmaxOptions *options) {
  Compilation compilation;
  int32_t status = compilation.readArguments(source, length, options);
  return status ? status : compilation.outline(buildHostPipeline, takeCallees);
}

int32_t softmaxInternalOutlineSummaries(const char *source, size_t length,
                                        const SoftmaxOptions *options) {
  Compilation compilation;
  int32_t status = compilation.readArguments(source, length, options);
  return status ? status
                : compilation.outline(buildRewritePipeline, takeSummaries);
}

int32_t softmaxInternalCutProgram(const char *source, size_t length,
                                  const SoftmaxOptions *options) {
  Compilation compilation;
  int32_t status = compilation.readArguments(source, length, options);
  auto noPasses = [](OpPassManager &, const PipelineOptions &) {};
  return status ? status : compilation.outline(*+noPasses, cutProgram);
}

int32_t softmaxCompile(const char *source, size_t length,
                       const SoftmaxOptions *options,
                       SoftmaxFunction **function) {
  if (!function)
    return finishCall(SOFTMAX_BAD_ARGUMENT, "function is NULL");
  *function = nullptr;
  Compilation compilation;
  int32_t status = compilation.readArguments(source, length, options);
  return status ? status : compilation.compile(*function);
}
