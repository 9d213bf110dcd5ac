// softmax-compile: from IR to PTX, a cubin, LLVM IR, an object or a shared
// library.

#include "io/Outputs.h"
#include "io/Source.h"
#include "softmax/Support/Modules.h"
#include "softmax/Target/Emit.h"
#include "llvm/Support/FileSystem.h"
#include "llvm/Support/InitLLVM.h"
#include "llvm/Support/Path.h"

using namespace mlir;
using namespace mlir::softmax;
namespace cl = llvm::cl;

namespace {

enum class Format : uint8_t { Ptx, Cubin, LLVM, Object, Shared };
enum class DeviceKind : uint8_t { Cuda, Cpu };

struct Flags : SourceFlags {
  cl::opt<DeviceKind> device{
      "device", cl::init(DeviceKind::Cuda), cl::desc("What to compile for"),
      cl::values(
          clEnumValN(DeviceKind::Cuda, "cuda", "A GPU (default)"),
          clEnumValN(DeviceKind::Cpu, "cpu", "Any CPU of this machine's kind")),
      cl::cat(getFlagCategory())};
  cl::opt<Format> format{
      "emit", cl::Required, cl::desc("What to write"),
      cl::values(
          clEnumValN(Format::Ptx, "ptx", "The kernels, as PTX"),
          clEnumValN(Format::Cubin, "cubin", "The kernels, through ptxas"),
          clEnumValN(Format::LLVM, "llvm", "An object's code, as LLVM IR"),
          clEnumValN(Format::Object, "object",
                     "C functions, to link with libsoftmax_runtime.a"),
          clEnumValN(Format::Shared, "shared",
                     "C functions, in a library that stands alone")),
      cl::cat(getFlagCategory())};
  cl::opt<bool> outlined{
      "outlined",
      cl::desc("Compile the functions that --softmax-outline has made"),
      cl::cat(getFlagCategory())};
  cl::opt<std::string> output{
      "o", cl::Required, cl::value_desc("OUT"),
      cl::desc("The output file, or - for standard output"),
      cl::cat(getFlagCategory())};
  cl::opt<std::string> header{"header", cl::value_desc("OUT.h"),
                              cl::desc("Also write a C header"),
                              cl::cat(getFlagCategory())};
  cl::opt<std::string> prefix{
      "prefix", cl::init("softmax_"), cl::value_desc("TEXT"),
      cl::desc("What C names start with (default: softmax_)"),
      cl::cat(getFlagCategory())};
  cl::opt<bool> printRuntime{
      "print-runtime", cl::ValueDisallowed,
      cl::desc("Print the path of libsoftmax_runtime.a, and exit"),
      cl::cat(getFlagCategory())};
};

} // namespace

/// The runtime lies in `lib`, beside the folder of this program.
static std::string findRuntime(const char *argv0) {
  SmallString<128> path(llvm::sys::fs::getMainExecutable(
      argv0, reinterpret_cast<void *>(&findRuntime)));
  llvm::sys::path::remove_filename(path);
  llvm::sys::path::remove_filename(path);
  llvm::sys::path::append(path, "lib", "libsoftmax_runtime.a");
  return std::string(path);
}

static Expected<std::string> emit(Program &program, const Flags &flags,
                                  const char *argv0) {
  if (flags.format == Format::Ptx)
    return emitPtx(program);
  if (flags.format == Format::Cubin)
    return emitCubin(program);
  if (flags.format == Format::LLVM)
    return emitLLVM(program, flags.prefix);
  if (flags.format == Format::Object)
    return emitObject(program, flags.prefix);
  return emitSharedLibrary(program, flags.prefix, findRuntime(argv0));
}

static Error write(Program &program, const Flags &flags, const char *argv0) {
  std::string code, header;
  if (Error error = emit(program, flags, argv0).moveInto(code))
    return error;
  SmallVector<Output> outputs{
      {flags.output, [&](raw_ostream &os) { os << code; }}};
  if (!flags.header.empty()) {
    if (Error error = emitHeader(program, flags.prefix).moveInto(header))
      return error;
    outputs.push_back({flags.header, [&](raw_ostream &os) { os << header; }});
  }
  return writeOutputs(outputs);
}

int softmaxCompileMain(int argc, char **argv) {
  llvm::InitLLVM init(argc, argv);
  Flags flags;
  // Like --version, it ends the program before the required flags are missed.
  flags.printRuntime.setCallback([&](const bool &) {
    llvm::outs() << findRuntime(argv[0]) << "\n";
    std::exit(0);
  });
  parseFlags(argc, argv, "Compiles softmax IR ahead of time.\n");
  bool onCpu = flags.device == DeviceKind::Cpu;
  if (onCpu && (flags.format == Format::Ptx || flags.format == Format::Cubin))
    return failed(report(makeError(
        "--device=cpu: expected --emit=llvm, --emit=object or --emit=shared")));

  Source source;
  PipelineOptions options = flags.getPipelineOptions("sm_90");
  if (failed(source.checkArch(flags)) || failed(source.load(flags.file)))
    return 1;
  if (flags.outlined)
    keepOutlined(source.getModule());
  if (failed(source.selectEntry(flags.entry, /*needsOne=*/false)) ||
      failed(source.runPasses([&](OpPassManager &pm) {
        buildSignaturePipeline(pm);
        buildRewritePipeline(pm, options);
        if (onCpu)
          buildCPUPipeline(pm);
        else
          buildGPUPipeline(pm, options);
      })))
    return 1;
  llvm::LLVMContext context;
  FailureOr<Program> program = Program::translate(source.getModule(), context);
  return failed(program) || failed(report(write(*program, flags, argv[0])));
}
