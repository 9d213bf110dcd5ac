// What softmax-compile and softmax-run share: their input file and its flags.

#ifndef SOFTMAX_TOOLS_IO_SOURCE_H
#define SOFTMAX_TOOLS_IO_SOURCE_H

#include "mlir/IR/BuiltinOps.h"
#include "softmax/Pipelines/Pipelines.h"
#include "softmax/Support/Error.h"
#include "llvm/Support/CommandLine.h"
#include "llvm/Support/SourceMgr.h"

namespace mlir::softmax {

/// The category of every flag that `--help` shows.
llvm::cl::OptionCategory &getFlagCategory();

enum class Step : uint8_t { Stabilize, FuseOnline };

struct SourceFlags {
  SourceFlags();
  /// `defaultArch` is used unless `--arch` was given.
  PipelineOptions getPipelineOptions(StringRef defaultArch) const;

  llvm::cl::opt<std::string> file, entry, arch, tuning;
  llvm::cl::list<Step> skip;
  llvm::cl::opt<bool> strict;
};

/// Parses the command line, or exits with a message.
void parseFlags(int argc, char **argv, const char *overview);

/// Prints `error`, if it is one, and says whether it was.
LogicalResult report(Error error);

/// A parsed file. While it lives, diagnostics are printed with their lines.
class Source {
public:
  Source();

  LogicalResult load(StringRef path);
  /// Refuses an unknown `--arch`, even on a device that has no use for it.
  LogicalResult checkArch(const SourceFlags &flags);
  ModuleOp getModule() const { return *module; }

  /// Makes all functions private but the one that is named. Without a name it
  /// only checks that there is a public function, or exactly one if `needsOne`.
  LogicalResult selectEntry(StringRef name, bool needsOne);

  /// Runs the passes that `build` adds.
  LogicalResult runPasses(function_ref<void(OpPassManager &)> build);

private:
  llvm::SourceMgr files;
  MLIRContext context;
  SourceMgrDiagnosticHandler printer;
  OwningOpRef<ModuleOp> module;
};

} // namespace mlir::softmax

#endif // SOFTMAX_TOOLS_IO_SOURCE_H
