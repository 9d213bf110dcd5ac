// The outputs that another program makes: ptxas a cubin, and cc a library.

#include "softmax/Target/Emit.h"
#include "llvm/ADT/ScopeExit.h"
#include "llvm/Support/FileSystem.h"
#include "llvm/Support/MemoryBuffer.h"
#include "llvm/Support/Process.h"
#include "llvm/Support/Program.h"

using namespace mlir;
using namespace mlir::softmax;
namespace fs = llvm::sys::fs;

static Expected<std::string> readFile(const std::string &path) {
  auto buffer = llvm::MemoryBuffer::getFile(path);
  if (!buffer)
    return llvm::createFileError(path, buffer.getError());
  return (*buffer)->getBuffer().str();
}

/// Runs `tool INPUT flags... -o OUTPUT` in a scratch folder, and returns
/// OUTPUT.
static Expected<std::string> runTool(StringRef tool, StringRef inputName,
                                     StringRef input,
                                     ArrayRef<StringRef> flags) {
  SmallString<128> folder;
  if (std::error_code code = fs::createUniqueDirectory("softmax", folder))
    return makeError("cannot make a temporary folder: {0}", code.message());
  llvm::scope_exit cleanUp(
      [&] { std::ignore = fs::remove_directories(folder); });
  std::string in = (folder + "/" + inputName).str();
  std::string out = (folder + "/output").str(), log = (folder + "/log").str();
  if (Error error = llvm::writeToOutput(in, [&](raw_ostream &os) {
        os << input;
        return Error::success();
      }))
    return error;

  SmallVector<StringRef> command{tool, in};
  llvm::append_range(command, flags);
  command.append({"-o", out});
  std::string problem;
  if (llvm::sys::ExecuteAndWait(tool, command, std::nullopt,
                                {StringRef(), StringRef(log), StringRef(log)},
                                0, 0, &problem) == 0)
    return readFile(out);
  std::string said = llvm::expectedToOptional(readFile(log)).value_or("");
  return makeError("{0} failed: {1}{2}", tool, problem, StringRef(said).trim());
}

Expected<std::string> softmax::emitCubin(const Program &program) {
  std::string toolkit =
      llvm::sys::Process::GetEnv("CUDA_HOME").value_or("/usr/local/cuda") +
      "/bin";
  llvm::ErrorOr<std::string> ptxas = llvm::sys::findProgramByName("ptxas");
  if (!ptxas)
    ptxas = llvm::sys::findProgramByName("ptxas", {toolkit});
  if (!ptxas)
    return makeError("a cubin needs the CUDA Toolkit's ptxas, which is neither "
                     "on PATH nor in {0}; the other outputs need no toolkit",
                     toolkit);
  Expected<std::string> ptx = emitPtx(program);
  if (!ptx)
    return ptx.takeError();
  return runTool(*ptxas, "kernels.ptx", *ptx, {"--gpu-name", program.chip});
}

Expected<std::string> softmax::emitSharedLibrary(Program &program,
                                                 StringRef prefix,
                                                 StringRef runtime) {
  llvm::ErrorOr<std::string> cc = llvm::sys::findProgramByName("cc");
  if (!cc)
    return makeError(
        "a shared library needs a C compiler, but cc is not on PATH");
  if (!fs::exists(runtime))
    return makeError("a shared library needs the runtime, but {0} is missing",
                     runtime);
  Expected<std::string> object = emitObject(program, prefix);
  if (!object)
    return object.takeError();
  return runTool(
      *cc, "host.o", *object,
      {runtime, "-shared", "-Wl,-z,defs", "-ldl", "-lm", "-pthread"});
}
