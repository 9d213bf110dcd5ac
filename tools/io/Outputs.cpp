#include "io/Outputs.h"

#include "llvm/ADT/ScopeExit.h"
#include "llvm/Support/FileSystem.h"
#include "llvm/Support/Path.h"

using namespace mlir;
using namespace mlir::softmax;
namespace fs = llvm::sys::fs;

static Error cannotWrite(const Output &output, const std::string &reason) {
  return makeError("cannot write '{0}': {1}", output.path, reason);
}

static Error writeTo(llvm::raw_fd_ostream &os, const Output &output) {
  output.write(os);
  os.flush();
  std::error_code code = os.error();
  os.clear_error();
  return code ? cannotWrite(output, code.message()) : Error::success();
}

/// A pipe or a device cannot be replaced, so it is written as it is.
static bool isStream(const Output &output) {
  return output.path == "-" ||
         (fs::exists(output.path) && !fs::is_regular_file(output.path));
}

static Error writeStream(const Output &output) {
  if (output.path == "-")
    return writeTo(llvm::outs(), output);
  std::error_code code;
  llvm::raw_fd_ostream os(output.path, code);
  return code ? cannotWrite(output, code.message()) : writeTo(os, output);
}

/// The file that a link points to is replaced, and the link stays.
static std::string resolve(const std::string &path) {
  SmallString<128> target;
  return fs::real_path(path, target) ? path : std::string(target);
}

Error softmax::writeOutputs(ArrayRef<Output> outputs) {
  std::vector<std::pair<const Output *, fs::TempFile>> pending;
  llvm::scope_exit discard([&] {
    for (auto &[output, file] : pending)
      llvm::consumeError(file.discard());
  });
  for (const Output &output : outputs) {
    if (isStream(output))
      continue;
    std::string target = resolve(output.path);
    for (auto &[earlier, file] : pending)
      if (resolve(earlier->path) == target)
        return cannotWrite(output, "it is named for two outputs");
    StringRef folder = llvm::sys::path::parent_path(target);
    if (!folder.empty() && fs::access(folder, fs::AccessMode::Exist) ==
                               std::errc::no_such_file_or_directory)
      return cannotWrite(output, "there is no folder '" + folder.str() + "'");
    Expected<fs::TempFile> file =
        fs::TempFile::create(target + ".%%%%%%%%.part");
    if (!file)
      return cannotWrite(output, llvm::toString(file.takeError()));
    // Some file systems have no permissions to keep.
    if (llvm::ErrorOr<fs::perms> permissions = fs::getPermissions(target))
      std::ignore = fs::setPermissions(file->FD, *permissions);
    llvm::raw_fd_ostream os(file->FD, /*shouldClose=*/false);
    pending.emplace_back(&output, std::move(*file));
    if (Error error = writeTo(os, output))
      return error;
  }
  for (const Output &output : outputs)
    if (Error error = isStream(output) ? writeStream(output) : Error::success())
      return error;
  while (!pending.empty()) {
    auto [output, file] = std::move(pending.back());
    pending.pop_back();
    if (Error error = file.keep(resolve(output->path)))
      return cannotWrite(*output, llvm::toString(std::move(error)));
  }
  return Error::success();
}
